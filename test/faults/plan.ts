import { type ClientName, clientNames } from '../support/redis-clients.ts';

export const CHOICES = {
  stores: ['redis', 'valkey', 'memcached', 'dynamodb', 'postgres'],
  topologies: ['single', 'sentinel', 'cluster'],
  clients: clientNames,
  faults: [
    'kill',
    'pause',
    'cut',
    'delay',
    'silence',
    'skew',
    'failover',
    'restart',
    'reshard',
    'script-flush',
    'evict',
    'full',
    'acl',
  ],
  controls: ['cache-aside', 'bentocache', 'unprotected'],
} as const;

type Choices = { readonly [Name in keyof typeof CHOICES]: readonly (typeof CHOICES)[Name][number][] };
export type FaultName = Choices['faults'][number];

export interface Options extends Choices {
  /** The least number of operations and of faults, over all set-ups. */
  readonly operations: number;
  readonly faultCount: number;
  /** A set-up gets no new fault after this long, whatever its size. */
  readonly maxSeconds: number;
  readonly seed: number;
  /** Leave the clients' reconnect settings alone. */
  readonly clientDefaults: boolean;
  /** Each fault gets a second one beside it. */
  readonly overlap: boolean;
}

export interface Setup extends Omit<Options, 'stores' | 'topologies' | 'clients' | 'controls'> {
  readonly name: string;
  /** Anything but leasekit is a control, which the checker must catch. */
  readonly subject: 'leasekit' | Choices['controls'][number];
  readonly store: Choices['stores'][number];
  readonly topology?: Choices['topologies'][number];
  readonly client?: ClientName;
  /** The calls that each worker tries to start in a second. */
  readonly rate: number;
}

/** Faults of one group would undo each other, or need a server that the other has stopped. */
const RIVALS: FaultName[][] = [
  ['kill', 'pause', 'skew'],
  ['cut', 'delay', 'silence'],
  ['evict', 'full'],
  ...(['reshard', 'script-flush', 'evict', 'full', 'acl'] as const).map((fault): FaultName[] => [
    'failover',
    'restart',
    fault,
  ]),
];

export function canOverlap({ client, topology }: Setup, one: FaultName, other: FaultName): boolean {
  // This client times its search for a new primary by the wall clock, and so waits out a step backwards.
  const rivals =
    client === 'node-redis' && topology === 'cluster' ? [...RIVALS, ['failover', 'skew']] : RIVALS;
  return !rivals.some((group) => group.includes(one) && group.includes(other));
}

/** What one core bears with room to spare. A set-up's share of the operations goes by it. */
const RATES = { single: 5000, sentinel: 4500, cluster: 1300, memcached: 2000, postgres: 700, dynamodb: 80 };

export function planSetups({ stores, topologies, clients, controls, ...size }: Options): Setup[] {
  const places = stores.flatMap((store): Pick<Setup, 'store' | 'topology' | 'client'>[] => {
    if (store !== 'redis' && store !== 'valkey') return [{ store }];
    return topologies
      .flatMap((topology) => clients.map((client) => ({ store, topology, client })))
      .filter(({ topology, client }) => !(topology === 'sentinel' && client === 'glide'));
  });
  const rateOf = ({ store, topology }: (typeof places)[number]) => RATES[topology ?? store];
  const totalRate = places.reduce((sum, place) => sum + rateOf(place), 0);
  const setups = places.map((place): Setup => {
    const name = Object.values(place).join(' ');
    return {
      ...size,
      ...place,
      name,
      subject: 'leasekit',
      rate: rateOf(place),
      // By name, so that a set-up gets the same faults when it is run alone.
      seed: [...name].reduce((hash, letter) => (Math.imul(hash, 31) + letter.charCodeAt(0)) >>> 0, size.seed),
      operations: Math.ceil((size.operations * rateOf(place)) / totalRate),
      faultCount: Math.ceil(size.faultCount / places.length),
    };
  });
  return [...setups, ...controls.map((subject) => planControl(subject, size))];
}

/** The peers meet no fault at all. leasekit without `restartProtection` meets the one that it needs that for. */
function planControl(subject: Setup['subject'], size): Setup {
  return {
    ...size,
    name: subject,
    subject,
    store: 'redis',
    topology: 'single',
    client: 'ioredis',
    rate: RATES.single,
    faults: subject === 'unprotected' ? ['restart'] : [],
    faultCount: 3,
    operations: Math.min(size.operations, 100_000),
  };
}
