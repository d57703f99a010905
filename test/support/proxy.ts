import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { gate } from './gate.ts';
import { type Address, host, listenOnFreePort } from './ports.ts';
import { type LaneFaults, openLane } from './proxy-lane.ts';

export interface ProxiedConnection {
  /** Counts from 0, in order of arrival. */
  id: number;
  /** Whether the client has sent SUBSCRIBE (of any kind) or LISTEN. */
  subscribed: boolean;
  /** The last 64 KB that the client sent, including the bytes now being judged. */
  sent: string;
}

/** Chooses the connections that a fault applies to. Asked anew for each chunk, so it covers later connections. */
export type Selector = (connection: ProxiedConnection) => boolean;
export const subscribers: Selector = (connection) => connection.subscribed;
export const nonSubscribers: Selector = (connection) => !connection.subscribed;
const all: Selector = () => true;

export interface Fault {
  /** Ends this fault. Bytes that it held go on, in order. */
  release(): void;
}

export interface Hold extends Fault {
  /** Resolves once the fault has caught some bytes. */
  reached: Promise<void>;
}

export interface TcpProxy extends Address {
  /** The open connections. */
  connections(): ProxiedConnection[];
  /** Gathers, from now on, each connection on which a client sends something. */
  watch(only?: Selector): Set<ProxiedConnection>;
  /** Resets open connections once. Clients may reconnect at once. */
  reset(only?: Selector): void;
  /** Resets open connections, and each new one as it arrives. */
  refuse(): Fault;
  /** Accepts and never answers. As in a network partition, bytes arrive late once it ends; `reset` discards them. */
  silence(only?: Selector): Hold;
  holdRequests(only?: Selector): Hold;
  holdReplies(only?: Selector): Hold;
  /** Delays each reply, or each request. */
  delay(ms: number, only?: Selector, direction?: Direction): Fault;
  /** Requests run, and their replies are lost. A client then mismatches later replies, so `reset` afterwards. */
  dropReplies(only?: Selector): Hold;
  /** Ends every fault. */
  restore(): void;
  stop(): Promise<void>;
}

type Direction = 'requests' | 'replies';

interface Rule {
  only: Selector;
  directions: Direction[];
  effect: 'hold' | 'drop' | 'delay' | 'refuse' | 'none';
  delayMs?: number;
  reach(): void;
}

interface Link extends ProxiedConnection {
  flush(): void;
  reset(): void;
}

function laneFaults(rules: Set<Rule>, link: Link, direction: Direction): LaneFaults {
  const active = [...rules].filter((rule) => rule.directions.includes(direction) && rule.only(link));
  const having = (effect: Rule['effect']) => active.filter((rule) => rule.effect === effect);
  return {
    drop: having('drop').length > 0,
    hold: having('hold').length > 0,
    delayMs: Math.max(0, ...active.map((rule) => rule.delayMs ?? 0)),
    onAffected(effect) {
      for (const rule of having(effect)) rule.reach();
    },
  };
}

function openLink(id: number, client: Socket, target: Address, rules: Set<Rule>, links: Set<Link>): void {
  const server = connect({ host: target.host, port: target.port, noDelay: true });
  const link: Link = {
    id,
    subscribed: false,
    sent: '',
    flush() {
      for (const flush of lanes) flush();
    },
    reset() {
      server.destroy();
      if (!client.destroyed) client.resetAndDestroy();
    },
  };
  client.on('data', (chunk: Buffer) => {
    const text = chunk.toString('latin1');
    link.subscribed ||= /\r\n[ps]?subscribe\r\n|\blisten ["\w]/i.test(link.sent.slice(-16) + text);
    link.sent = (link.sent + text).slice(-65_536);
  });
  const lanes = [
    openLane(client, server, () => laneFaults(rules, link, 'requests')),
    openLane(server, client, () => laneFaults(rules, link, 'replies')),
  ];
  links.add(link);
  let openSockets = 2;
  for (const socket of [client, server]) {
    socket.on('error', () => {}).on('close', () => --openSockets === 0 && links.delete(link));
  }
}

/** A loopback TCP proxy in front of a test server. Faults add up, and each lasts until it is released. */
export async function startProxy(target: Address): Promise<TcpProxy> {
  const rules = new Set<Rule>();
  const links = new Set<Link>();
  let nextId = 0;
  const listener = createServer({ noDelay: true }, (client) => {
    if ([...rules].some((rule) => rule.effect === 'refuse')) client.on('error', () => {}).resetAndDestroy();
    else openLink(nextId++, client, target, rules, links);
  });
  const port = await listenOnFreePort(listener);

  function flush() {
    for (const link of links) link.flush();
  }
  function reset(only = all) {
    for (const link of [...links].filter(only)) link.reset();
  }
  function add(effect: Rule['effect'], directions: Direction[], only = all, delayMs?: number): Hold {
    const { wait, reached } = gate();
    const rule = { effect, directions, only, delayMs, reach: wait };
    rules.add(rule);
    return { reached, release: () => void (rules.delete(rule) && flush()) };
  }
  return {
    host,
    port,
    connections: () => [...links],
    watch(only = all) {
      const seen = new Set<ProxiedConnection>();
      add('none', ['requests'], (link) => only(link) && Boolean(seen.add(link)));
      return seen;
    },
    reset,
    refuse() {
      reset();
      return add('refuse', []);
    },
    silence: (only) => add('hold', ['requests', 'replies'], only),
    holdRequests: (only) => add('hold', ['requests'], only),
    holdReplies: (only) => add('hold', ['replies'], only),
    delay: (ms, only, direction = 'replies') => add('delay', [direction], only, ms),
    dropReplies: (only) => add('drop', ['replies'], only),
    restore() {
      rules.clear();
      flush();
    },
    async stop() {
      if (!listener.listening) return;
      const closed = once(listener.close(), 'close');
      reset();
      await closed;
    },
  };
}
