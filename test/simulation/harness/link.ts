import type { Subscription } from '../../../src/store/contract.ts';
import type { SimulatedProcess } from './process.ts';
import type { World } from './world.ts';

/** How the network behaves. A scenario may change `world.network` at any time. */
export interface Network {
  /** Each one-way trip takes up to this long, so requests overtake each other. */
  latencyMs: number;
  /** The longest delay of a slow trip, a resend or a late duplicate. */
  slowMs: number;
  /** The rest are probabilities. */
  slow: number;
  /** The request is lost, and the call never settles or rejects. */
  loseRequest: number;
  /** The request is carried out, and the call never settles or rejects. */
  loseReply: number;
  /** The reply is lost, and the client sends the request again. */
  resend: number;
  /** The request is carried out again later, and nobody hears the reply. */
  duplicate: number;
  /** One name of a batch fails, before or after its step. */
  failName: number;
  loseMessage: number;
  /** A message overtakes earlier ones. */
  reorderMessage: number;
}

export const healthyNetwork: Readonly<Network> = {
  latencyMs: 2,
  slowMs: 0,
  slow: 0,
  loseRequest: 0,
  loseReply: 0,
  resend: 0,
  duplicate: 0,
  failName: 0,
  loseMessage: 0,
  reorderMessage: 0,
};

/** `refuse` rejects at once, `drop` never answers, and `queue` sends everything when the cut ends. */
export type CutMode = 'refuse' | 'drop' | 'queue';

/** Runs on the server when a request arrives, and calls `answer` once. */
export type Work<T> = (answer: (reply: T) => void) => void;

/** One process's connections to the server. */
export class Link {
  /** Extra delay for the reply to each request, to force a race. Given the request's description. */
  holdReplyMs: ((what: string) => number) | undefined;
  /** The same on the way to the server. */
  holdRequestMs: ((what: string) => number) | undefined;
  openSubscriptions = 0;
  readonly #world: World;
  readonly #process: SimulatedProcess;
  readonly #inbox: (() => void)[] = [];
  #cut = { until: 0, mode: 'drop' as CutMode };
  #deafUntil = 0;

  constructor(world: World, process: SimulatedProcess) {
    this.#world = world;
    this.#process = process;
  }

  cut(ms: number, mode: CutMode): void {
    this.#cut = { until: Math.max(this.#cut.until, this.#world.now + ms), mode };
  }

  /** Messages stop without an error, for `ms` or until the process reconnects. */
  deafen(ms: number): void {
    this.#deafUntil = this.#world.now + ms;
  }

  /** A new subscriber connection: what is published until it stands is lost. */
  resubscribe(): void {
    this.deafen(this.#tripMs() + this.#tripMs());
  }

  request<T>(describe: () => string, work: Work<T>): Promise<T> {
    const world = this.#world;
    const { scheduler } = world;
    return new Promise((resolve, reject) => {
      const back = (settle: () => void, heldMs = 0) =>
        scheduler.after(this.#tripMs() + heldMs, () => this.#process.deliver(settle));
      const refuse = () => back(() => reject(new Error('connection lost')));
      const lose = () => world.random.chance(0.5) && refuse();
      const answer = (reply: T) => {
        if (world.tracing) world.trace(this.#process.name, describe(), '->', reply);
        if (this.#happens('resend')) scheduler.after(this.#lateMs(), () => this.#process.deliver(send));
        else if (this.#happens('loseReply')) lose();
        else back(() => resolve(reply), this.holdReplyMs?.(describe()));
      };
      const repeat = () =>
        work((reply) => world.tracing && world.trace(this.#process.name, 'again', describe(), '->', reply));
      const arrive = () => {
        const { until, mode } = this.#cut;
        if (world.now < until) {
          if (mode === 'queue') scheduler.after(until - world.now + this.#tripMs(), arrive);
          else if (mode === 'refuse') refuse();
        } else if (this.#happens('loseRequest')) lose();
        else {
          if (this.#happens('duplicate')) scheduler.after(this.#lateMs(), repeat);
          work(answer);
        }
      };
      const send = () => scheduler.after(this.#tripMs() + (this.holdRequestMs?.(describe()) ?? 0), arrive);
      if (!this.#process.crashed) send();
    });
  }

  subscribe(channel: string, listener: (message: string) => void): Subscription {
    const { subscribers } = this.#world.server;
    const senders = subscribers.get(channel) ?? new Set();
    subscribers.set(channel, senders);
    let open = true;
    this.openSubscriptions++;
    const send = (message: string) => this.#push(() => open && listener(message));
    const register: Work<void> = (answer) => {
      if (open) senders.add(send);
      answer();
    };
    return {
      ready: this.request(() => `subscribe ${channel}`, register),
      close: async () => {
        if (open) this.openSubscriptions--;
        open = false;
        senders.delete(send);
      },
    };
  }

  #push(receive: () => void): void {
    const { now, scheduler } = this.#world;
    if (now < this.#deafUntil || now < this.#cut.until || this.#happens('loseMessage')) return;
    if (this.#process.crashed) return;
    if (this.#happens('reorderMessage')) this.#inbox.unshift(receive);
    else this.#inbox.push(receive);
    scheduler.after(this.#tripMs(), () => this.#process.deliver(() => this.#inbox.shift()?.()));
  }

  #happens(mishap: keyof Network): boolean {
    const probability = this.#world.network[mishap];
    return probability > 0 && this.#world.random.chance(probability);
  }

  #tripMs(): number {
    const { network, random } = this.#world;
    return network.latencyMs * (0.05 + 0.95 * random.next()) + (this.#happens('slow') ? this.#lateMs() : 0);
  }

  #lateMs(): number {
    return this.#world.network.slowMs * this.#world.random.next() ** 3;
  }
}
