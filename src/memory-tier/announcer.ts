import { Deferred } from '../common/deferred.ts';
import type { Reporter } from '../common/reporter.ts';
import { MismatchError } from '../errors.ts';
import type { Audience, Bus } from '../store/contract.ts';
import type { Gateway } from '../store/gateway.ts';
import { Acknowledgements } from './acknowledgements.ts';
import { EVERYTHING, encodeNotice, type Notice } from './messages.ts';
import { waitAfter } from './read-lease-rules.ts';
import type { MemoryTier } from './tier.ts';

/** The size at which an announcement is sent and the next one begun. */
const MESSAGE_CHARACTERS = 32_768;
/** An announcer whose waits ran out in silence this often in a row suspects its own connection. */
const MAX_SILENT_WAITS = 3;

export interface AnnouncerParts {
  readonly gateway: Gateway;
  readonly group: string;
  readonly reporter: Reporter;
  /** This cache's own tier, which needs no message. */
  readonly tier: MemoryTier | undefined;
  readonly usesMemory: boolean;
}

/** The notices of one tick, which go out as one announcement. */
interface Bundle {
  readonly keys: string[];
  readonly tags: string[];
  characters: number;
  readonly done: Deferred<void>;
}

/** Tells every memory tier of invalidations, and waits until none of them can serve the old values. */
export class Announcer {
  readonly #parts: AnnouncerParts;
  readonly #acknowledgements: Acknowledgements;
  #open: Bundle | undefined;
  #underWay = 0;
  #silentWaits = 0;
  #closed = false;

  constructor(parts: AnnouncerParts) {
    this.#parts = parts;
    this.#acknowledgements = new Acknowledgements(parts.gateway, parts.group);
  }

  /** Call it after the records have changed. Takes at most about one read lease; rejects with a `StoreError`. */
  announce(notice: Notice): Promise<unknown> | undefined {
    if (!this.#parts.gateway.store.bus) return undefined;
    this.#parts.tier?.drop(notice);
    if (notice.everything) return this.#send(EVERYTHING);
    const bundles = new Set<Promise<void>>();
    for (const kind of ['keys', 'tags'] as const) {
      for (const name of notice[kind] ?? []) bundles.add(this.#add(kind, name));
    }
    return bundles.size === 1 ? bundles.values().next().value : Promise.all(bundles);
  }

  /** Announcements that are under way still finish. */
  async close(): Promise<void> {
    this.#closed = true;
    if (this.#underWay === 0) await this.#acknowledgements.stopListening();
  }

  #add(kind: 'keys' | 'tags', name: string): Promise<void> {
    if (!this.#open || this.#open.characters >= MESSAGE_CHARACTERS) {
      const bundle: Bundle = { keys: [], tags: [], characters: 0, done: new Deferred() };
      this.#open = bundle;
      this.#parts.gateway.runtime.endOfTick(() => {
        if (this.#open === bundle) this.#open = undefined;
        bundle.done.resolve(this.#send({ keys: bundle.keys, tags: bundle.tags }));
      });
    }
    this.#open[kind].push(name);
    this.#open.characters += name.length + 3;
    return this.#open.done.promise;
  }

  async #send(notice: Notice): Promise<void> {
    const { reporter, usesMemory } = this.#parts;
    const acknowledgements = this.#acknowledgements;
    const wasListening = acknowledgements.listening;
    this.#underWay++;
    try {
      const audience = await this.#publish(notice);
      if (!audience) return;
      const others = audience.members.length > 0;
      if (others && !usesMemory) {
        reporter.report(new MismatchError('memory', 'This one waits for the memory tiers that it finds.'));
      }
      const waited = this.#await(audience);
      // The acknowledgements went by unheard, so those of a repeat stand in for them: they count upwards.
      if (others && !wasListening) {
        acknowledgements
          .listen()
          .then(() => (acknowledgements.listening ? this.#publish({}) : undefined))
          .catch((error) => reporter.report(error));
      }
      await waited;
    } finally {
      if (--this.#underWay === 0 && this.#closed) await acknowledgements.stopListening();
    }
  }

  /** The audience leaves out this cache's own member. */
  async #publish(notice: Notice): Promise<Audience | undefined> {
    const { gateway, group, tier, usesMemory } = this.#parts;
    const bus = gateway.store.bus as Bus;
    const message = encodeNotice(notice, this.#acknowledgements.id);
    const audience = await gateway.call(group, () => bus.announce(group, message, usesMemory));
    return audience && { ...audience, members: audience.members.filter(({ id }) => id !== tier?.memberId) };
  }

  async #await(audience: Audience): Promise<void> {
    const { gateway, usesMemory } = this.#parts;
    const acknowledgementOf = (member: string): ReturnType<Acknowledgements['of']> =>
      this.#acknowledgements.of(member);
    const waitMs = (): number => waitAfter(audience, acknowledgementOf, usesMemory);
    const mustWait = waitMs() > 0;
    if (!mustWait) return;
    const startedAt = this.#silentWaits;
    const heard = await this.#acknowledgements.wait(audience, waitMs);
    if (heard || audience.members.length === 0) this.#silentWaits = 0;
    // Waits that overlap count once.
    else if (this.#silentWaits === startedAt && ++this.#silentWaits % MAX_SILENT_WAITS === 0)
      gateway.store.bus?.reconnect();
  }
}
