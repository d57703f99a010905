// A target takes a line's cells, each { id, kind, value, failed }, and its unit. It gives the texts
// { measured, target } and whether it is `met`, or nothing if its contenders did not run.
import { plain } from './units.mjs';

export const bestLibrary = { label: 'best library', includes: ({ kind }) => kind === 'library' };
export const bareClient = { label: 'bare client', includes: ({ kind }) => kind === 'bare' };
export const rival = (id, label) => ({ label, includes: (cell) => cell.id === id });

function compare({ of, rivals, best, target, isMet }) {
  return (cells) => {
    const ours = cells.find(({ id }) => id === of);
    const theirs = cells.filter(rivals.includes);
    if (!ours || theirs.length === 0) return undefined;
    // The rival that failed might have been the best.
    if ([ours, ...theirs].some(({ failed }) => failed)) return { measured: 'unknown', target };
    const ratio = ours.value / best(...theirs.map(({ value }) => value));
    const size = ratio < 0.5 && best === Math.min ? `1/${plain(1 / ratio)} of` : `${plain(ratio)}×`;
    return { measured: `${size} ${rivals.label}`, target, met: isMet?.(ratio) };
  };
}

export function atLeast(times, rivals, of = 'leasekit') {
  return compare({ of, rivals, best: Math.max, target: `≥ ${times}×`, isMet: (ratio) => ratio >= times });
}

/** For figures where lower is better. */
export function atMost(times, rivals, of = 'leasekit') {
  const target = times < 0.5 ? `≤ 1/${plain(1 / times)}` : `≤ ${times}×`;
  return compare({ of, rivals, best: Math.min, target, isMet: (ratio) => ratio <= times });
}

/** A ratio with no target. */
export const versus = (rivals, of = 'leasekit') => compare({ of, rivals, best: Math.max, target: '–' });

/** A limit on the figure itself. */
export function noMoreThan(limit, of = 'leasekit') {
  return (cells, unit) => {
    const ours = cells.find(({ id }) => id === of);
    const target = limit === 0 ? unit(0) : `≤ ${unit(limit)}`;
    if (ours?.failed) return { measured: 'unknown', target };
    return ours && { measured: unit(ours.value), target, met: ours.value <= limit };
  };
}
