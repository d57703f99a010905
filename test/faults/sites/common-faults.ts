import { setTimeout as sleep } from 'node:timers/promises';
import { nonSubscribers, type Selector, subscribers } from '../../support/proxy.ts';
import { hasClientClock, isRedis, skewMs } from '../caches.ts';
import type { Faults, Scene } from './site.ts';

/** Shorter and longer than the store's deadline (1 s), a read lease (1 s) and a write lease (2 s). */
const lengthMs = ({ random }: Scene) => random.pick([300, 1200, 2300]);

/** A third of the connections is the worst case: some processes go on while others are cut off. */
function someConnections({ random, setup }: Scene): Selector {
  const third = random.int(0, 2);
  const choices: Selector[] = [() => true, ({ id }) => id % 3 === third];
  return random.pick(isRedis(setup) ? [...choices, subscribers, nonSubscribers] : choices);
}

/** The faults of workers and of the network, which apply to every store. */
export const commonFaults: Faults = {
  async kill({ random, workers, replace }) {
    const worker = random.pick(workers);
    await worker.kill();
    await replace(worker);
  },

  pause: (scene) => scene.random.pick(scene.workers).pause(lengthMs(scene)),

  /** Requests run and lose their replies, the connections are reset, and new ones may be refused a while. */
  async cut(scene) {
    const { proxies, random } = scene;
    const only = someConnections(scene);
    for (const proxy of proxies) proxy.holdReplies(only);
    await sleep(random.int(5, 100));
    for (const proxy of proxies) proxy.reset(only);
    if (random.chance(0.5)) {
      for (const proxy of proxies) proxy.refuse();
      await sleep(lengthMs(scene));
    }
    for (const proxy of proxies) proxy.restore();
  },

  async delay(scene) {
    const { proxies, random } = scene;
    const only = someConnections(scene);
    const ms = random.pick([30, 300, 1100]);
    const direction = random.pick(['requests', 'replies'] as const);
    for (const proxy of proxies) proxy.delay(ms, only, direction);
    await sleep(ms + 800);
    for (const proxy of proxies) proxy.restore();
  },

  /** What was sent meanwhile arrives late, or never. */
  async silence(scene) {
    const { proxies, random } = scene;
    const only = someConnections(scene);
    for (const proxy of proxies) proxy.silence(only);
    await sleep(lengthMs(scene));
    if (random.chance(0.3)) for (const proxy of proxies) proxy.reset(only);
    for (const proxy of proxies) proxy.restore();
  },

  /** One worker's wall clock jumps ahead and another's back, and then both are set right. */
  async skew({ workers, random, setup, atEdge }) {
    const first = random.int(0, workers.length - 1);
    const pair = [workers[first], workers[(first + 1) % workers.length]];
    const setClocks = (ms: number) =>
      Promise.all(pair.map((worker, index) => worker.ask({ type: 'skew', ms: index === 0 ? ms : -ms })));
    const skew = async () => {
      await setClocks(skewMs(setup));
      await sleep(1200);
      await setClocks(0);
    };
    await (hasClientClock(setup) ? atEdge('skew', skew) : skew());
  },
};
