import { type Result, type Swap, UNGUARDED } from '../../store/contract.ts';
import type { Driver } from './driver.ts';
import { ENVELOPE_LENGTH, INCARNATION_LENGTH } from './envelope.ts';
import {
  type ReadCall,
  readOrder,
  readResults,
  type Stored,
  swapArguments,
  swapResults,
} from './record-messages.ts';
import { DROP, READ, SWAP } from './record-scripts.ts';
import { primaryScript, type Script } from './script.ts';

/** Reads and swaps of names that one script can reach together. */
export class Records {
  readonly #driver: Driver;
  readonly #read: Script;
  readonly #swap: Script;
  readonly #drop: Script;
  readonly #onOrigin: (origin: string) => void;

  /** `onOrigin` is told what the node says of itself in each reply. */
  constructor(driver: Driver, restartProtection: boolean, onOrigin: (origin: string) => void) {
    this.#onOrigin = onOrigin;
    this.#driver = driver;
    this.#read = primaryScript(READ, restartProtection);
    this.#swap = primaryScript(SWAP, restartProtection);
    this.#drop = primaryScript(DROP, restartProtection);
  }

  read(names: readonly string[], call: ReadCall, acrossSlots = false): Promise<Result[]> {
    const replied = this.#run<Stored[]>(this.#read, names, [readOrder('w', call)], acrossSlots);
    return replied.then((reply) => this.#readResults(reply, call));
  }

  /**
   * Keeps the data out of Lua, which would copy and hash it. The script gives only envelopes, and a plain MGET
   * beside it the records. One of those counts only if it has that envelope, wherever and whenever it was read.
   */
  async readLarge(names: readonly string[], call: ReadCall): Promise<Result[]> {
    if (!this.#driver.getAll) return this.read(names, call);
    const [reply, records] = await Promise.all([
      this.#read.run<Stored[]>(this.#driver, names, [readOrder('e', call)]),
      this.#driver.getAll(names) as Promise<Stored[]>,
    ]);
    const changed: number[] = [];
    records.forEach((record, place) => {
      const envelope = reply[place] as Stored;
      if (envelope === null) return;
      if (envelope.length >= ENVELOPE_LENGTH && record?.startsWith(envelope)) reply[place] = record;
      else changed.push(place);
    });
    const results = this.#readResults(reply, call);
    if (changed.length === 0) return results;
    const again = await this.read(
      changed.map((place) => names[place] as string),
      call,
    );
    for (const [index, place] of changed.entries()) results[place] = again[index] as Result;
    return results;
  }

  /** Of the node that runs a script on these names. */
  async incarnationAt(names: readonly string[]): Promise<string> {
    const reply = await this.#read.run<Stored[]>(this.#driver, names, ['e']);
    return (reply.at(-1) as string).slice(0, INCARNATION_LENGTH);
  }

  swap(swaps: readonly Swap[], token: string, group?: string, acrossSlots = false): Promise<Result[]> {
    const keys = swaps.map((swap) => swap.name);
    if (group !== undefined) keys.push(group);
    const replied = swaps.every(({ expected, draft }) => expected === UNGUARDED && !draft)
      ? this.#run<string[]>(this.#drop, keys, [String(swaps.length)], acrossSlots)
      : this.#run<string[]>(this.#swap, keys, swapArguments(swaps, token), acrossSlots);
    return replied.then((reply) => {
      this.#onOrigin(reply[0] as string);
      return swapResults(reply, swaps, token);
    });
  }

  #readResults(reply: Stored[], call: ReadCall): Result[] {
    this.#onOrigin(reply.at(-1) as string);
    return readResults(reply, call);
  }

  #run<Reply>(script: Script, keys: readonly string[], args: string[], acrossSlots: boolean): Promise<Reply> {
    return acrossSlots
      ? script.runAcrossSlots(this.#driver, keys, args)
      : script.run(this.#driver, keys, args);
  }
}
