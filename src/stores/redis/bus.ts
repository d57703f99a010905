import { randomToken } from '../../common/token.ts';
import type { Audience, Bus, Position, Subscription } from '../../store/contract.ts';
import { ANNOUNCE, LEAVE, PUBLISH, RENEW } from './bus-scripts.ts';
import type { Driver } from './driver.ts';
import { primaryScript, Script } from './script.ts';
import { Subscriber } from './subscriber.ts';

const leave = new Script(LEAVE);
const publish = new Script(PUBLISH);

/** No client prefixes a channel, so the bus does: users whom `keyPrefix` keeps apart stay apart. */
export class RedisBus implements Bus {
  readonly #driver: Driver;
  readonly #subscriber: Subscriber;
  readonly #renew: Script;
  readonly #announce: Script;

  constructor(driver: Driver, restartProtection: boolean) {
    this.#driver = driver;
    this.#subscriber = new Subscriber(driver);
    this.#renew = primaryScript(RENEW, restartProtection);
    this.#announce = primaryScript(ANNOUNCE, restartProtection);
  }

  async publish(channel: string, message: string): Promise<void> {
    await publish.run(this.#driver, [channel], [this.#driver.keyPrefix + channel, message]);
  }

  subscribe(channel: string, listener: (message: string) => void): Subscription {
    return this.#subscriber.subscribe(this.#driver.keyPrefix + channel, listener);
  }

  reconnect(): void {
    this.#subscriber.reconnect();
  }

  async renew(group: string, member: string, leaseMs: number): Promise<Position> {
    const args = [randomToken(), member, String(Math.ceil(leaseMs * 1000))];
    const [epoch, sequence] = await this.#renew.run<[string, string]>(this.#driver, [group], args);
    return { epoch, sequence: Number(sequence) };
  }

  async announce(group: string, message: string, create: boolean): Promise<Audience | undefined> {
    const args = [create ? randomToken() : '', this.#driver.keyPrefix + group, message];
    const [epoch, sequence, age, ...rest] = await this.#announce.run<string[]>(this.#driver, [group], args);
    if (epoch === undefined) return undefined;
    const members = [];
    for (let at = 0; at < rest.length; at += 2) {
      members.push({ id: rest[at] as string, leftMs: Number(rest[at + 1]) / 1000 });
    }
    return { epoch, sequence: Number(sequence), members, listAgeMs: Number(age) / 1000 };
  }

  async leave(group: string, member: string): Promise<void> {
    await leave.run(this.#driver, [group], [member]);
  }
}
