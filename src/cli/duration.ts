import { UsageError } from './failure.ts';

const UNITS = [
  { symbol: 'w', ms: 604_800_000, names: /^(w|weeks?)$/i },
  { symbol: 'd', ms: 86_400_000, names: /^(d|days?)$/i },
  { symbol: 'h', ms: 3_600_000, names: /^(h|hrs?|hours?)$/i },
  { symbol: 'm', ms: 60_000, names: /^(m|mins?|minutes?)$/i },
  { symbol: 's', ms: 1000, names: /^(s|secs?|seconds?)$/i },
  { symbol: 'ms', ms: 1, names: /^(ms|msecs?|millis|milliseconds?)$/i },
] as const;

const PART = /(\d+(?:\.\d+)?|^\.\d+) *([a-z]*) */giy;

/** Reads `30s`, `1h30m`, `1.5h` or `500 ms` as whole milliseconds, from `minMs` to `maxMs`. */
export function parseDuration(option: string, text: string, minMs: number, maxMs: number): number {
  const trimmed = text.trim();
  const parts = [...trimmed.matchAll(PART)];
  const unreadable = new UsageError(
    `${option} takes a duration such as 500ms, 30s, 5m or 1h30m. The units are w, d, h, m, s and ms, largest first.`,
  );
  if (trimmed === '' || parts.map(([part]) => part).join('') !== trimmed) throw unreadable;

  let totalMs = 0;
  let previousUnitMs = Number.POSITIVE_INFINITY;
  for (const [, amount, name = ''] of parts) {
    if (name === '')
      throw new UsageError(`${option} needs a unit after each number, as in 30s, 5m or 1h30m.`);
    const unit = UNITS.find(({ names }) => names.test(name));
    // A capital M often means months.
    if (!unit || name === 'M' || unit.ms >= previousUnitMs) throw unreadable;
    totalMs += Number(amount) * unit.ms;
    previousUnitMs = unit.ms;
  }
  if (totalMs >= minMs && totalMs <= maxMs) return Math.round(totalMs);
  throw new UsageError(`${option} must be from ${formatDuration(minMs)} to ${formatDuration(maxMs)}.`);
}

/** The two largest units of a duration, rounded down: `1h30m`, `9.5s`, `250ms`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.floor(ms))}ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10}s`;
  const [large, small] = UNITS.filter((unit) => unit.ms <= ms && unit.symbol !== 'w');
  if (!large || !small) return `${ms}ms`;
  const rest = Math.floor((ms % large.ms) / small.ms);
  return `${Math.floor(ms / large.ms)}${large.symbol}${rest > 0 ? rest + small.symbol : ''}`;
}
