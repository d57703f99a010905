import { randomToken } from '../../common/token.ts';
import { type Draft, type Result, type Seen, type Swap, UNGUARDED } from '../../store/contract.ts';
import type { Driver } from './driver.ts';
import { ENVELOPE_LENGTH, envelopeStart, ORIGIN_LENGTH, Reading, UNKNOWN_INCARNATION } from './envelope.ts';
import { Outcome, READ, SWAP } from './record-scripts.ts';
import { INFO_DENIED, primaryScript, type Script } from './script.ts';

const FULL = 'it is full (OOM) and may not evict. Raise maxmemory, or choose another maxmemory-policy.';
/** Lua hashes every string that it builds, so a large record gets its envelope after it has been stored. */
const PADDED_FROM_LENGTH = 1024;
const PADDING = ' '.repeat(ENVELOPE_LENGTH);

/** Reads and swaps of names that one script can reach together. */
export class Records {
  readonly #driver: Driver;
  readonly #read: Script;
  readonly #swap: Script;

  constructor(driver: Driver, restartProtection: boolean) {
    this.#driver = driver;
    this.#read = primaryScript(READ, restartProtection);
    this.#swap = primaryScript(SWAP, restartProtection);
  }

  async read(names: readonly string[], create: Draft | undefined): Promise<Result[]> {
    const token = create && randomToken();
    const args = create ? creationArguments(create, token as string) : [];
    const reply = await this.#read.run<(string | null)[]>(this.#driver, names, args);
    const reading = new Reading(reply.pop() as string, token);
    const refused = create && !create.durable && reading.incarnation === UNKNOWN_INCARNATION;
    const refusal = refused ? new Error(INFO_DENIED) : undefined;
    return reply.map((stored) => (stored === null && refusal ? refusal : reading.found(stored)));
  }

  async swap(swaps: readonly Swap[], group: string | undefined): Promise<Result[]> {
    const token = randomToken();
    const keys = swaps.map((swap) => swap.name);
    if (group !== undefined) keys.push(group);
    const reply = await this.#swap.run<string[]>(this.#driver, keys, swapArguments(swaps, token));
    const summary = reply[0] as string;
    const reading = new Reading(summary.slice(0, ORIGIN_LENGTH), token, summary[ORIGIN_LENGTH] === '1');
    let deleted: Seen | undefined;
    let next = 1;
    return swaps.map(({ draft }, index) => {
      switch (summary[ORIGIN_LENGTH + 1 + index]) {
        case Outcome.done:
          if (draft) return reading.written(draft);
          deleted ??= reading.deleted();
          return deleted;
        case Outcome.found:
          return reading.found(reply[next++] as string);
        case Outcome.absent:
          return reading.found(null);
        case Outcome.full:
          return new Error(FULL);
        default:
          return new Error(INFO_DENIED);
      }
    });
  }
}

function creationArguments(draft: Draft, token: string): string[] {
  return [envelopeStart(draft, token), draft.data, String(draft.ttlMs), draft.durable ? 'd' : '-'];
}

function swapArguments(swaps: readonly Swap[], token: string): string[] {
  const args = [token, String(swaps.length)];
  if (swaps.every(({ expected, draft }) => expected === UNGUARDED && !draft)) return args;
  for (const { expected, draft } of swaps) {
    if (!draft) args.push(expected, '', '');
    else if (draft.data.length < PADDED_FROM_LENGTH) args.push(expected, modeOf(draft, '-'), draft.data);
    else args.push(expected, modeOf(draft, 'p'), PADDING + draft.data);
  }
  return args;
}

function modeOf({ guarded, durable, ttlMs }: Draft, padding: 'p' | '-'): string {
  return `${guarded ? 'g' : 'u'}${durable ? 'd' : '-'}${padding}${ttlMs}`;
}
