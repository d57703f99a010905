import { UsageError } from '../failure.ts';

export interface Server {
  readonly host: string;
  readonly port: number;
}

/** Where a store is, and how to log in. */
export interface Address {
  readonly kind: 'redis' | 'postgres' | 'memcached';
  /** Scheme, hosts and ports: the only part that may be printed. */
  readonly label: string;
  readonly url: string;
  /** Only Memcached has more than one. */
  readonly servers: readonly [Server, ...Server[]];
  readonly tls: boolean;
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** The number of a Redis database. */
  readonly database: number;
  /** The `keyPrefix` of the application's Redis client. */
  readonly keyPrefix: string | undefined;
  readonly restartProtection: boolean;
}

const SCHEMES = new Map<string, Address['kind']>([
  ['redis', 'redis'],
  ['rediss', 'redis'],
  ['valkey', 'redis'],
  ['valkeys', 'redis'],
  ['postgres', 'postgres'],
  ['postgresql', 'postgres'],
  ['memcached', 'memcached'],
]);
const USUAL_PORTS = { redis: 6379, postgres: 5432, memcached: 11211 };

const ENCODING_ADVICE = 'In a password, write / ? # @ % as %2F %3F %23 %40 %25.';

/** `source` names the option or variable. No error quotes any part of `text`. */
export function parseAddress(source: string, text: string): Address {
  const [, written = '', remainder = ''] = /^([a-z]+):\/\/(.*)$/i.exec(text.trim()) ?? [];
  const scheme = written.toLowerCase();
  const kind = SCHEMES.get(scheme);
  if (!kind) {
    throw new UsageError(
      `${source} must start with redis://, rediss://, valkey://, postgres:// or memcached://.`,
    );
  }
  if (kind === 'memcached' && /[@?]|\/./.test(remainder)) {
    throw new UsageError(
      `${source} must be memcached://HOST:PORT[,HOST:PORT...], with no login, path or query.`,
    );
  }
  const parts = kind === 'memcached' ? remainder.split(',') : [remainder];
  const urls = parts.map((part) => parseUrl(source, `${scheme}://${part}`));
  const url = urls[0] as URL;
  const servers = urls.map((each) => serverOf(source, each, kind)) as [Server, ...Server[]];
  if (kind === 'redis') checkRedisSettings(source, url);
  return {
    kind,
    label: `${scheme}://${servers.map(hostAndPort).join(',')}`,
    url: url.href,
    servers,
    tls: scheme === 'rediss' || scheme === 'valkeys',
    username: decode(source, url.username),
    password: url.searchParams.get('password') || decode(source, url.password),
    database: kind === 'redis' ? Number(url.pathname.slice(1)) : 0,
    keyPrefix: url.searchParams.get('keyPrefix') || undefined,
    restartProtection: url.searchParams.get('restartProtection') !== 'false',
  };
}

export function hostAndPort({ host, port }: Server): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

function parseUrl(source: string, text: string): URL {
  const url = URL.parse(text);
  // A bare / ? or # in a password ends the login early, and what came before it reads as host and port.
  if (url && !text.includes('#') && !(url.pathname + url.search).includes('@')) return url;
  throw new UsageError(`${source} is not a well-formed URL. ${ENCODING_ADVICE}`);
}

/** A setting that was passed over could point the command at other keys than the application's. */
function checkRedisSettings(source: string, { pathname, search }: URL): void {
  // People mean a plus, and ioredis reads a space.
  if (search.includes('+'))
    throw new UsageError(`${source} has a + after its ?. Write %2B for a plus, or %20 for a space.`);
  if (
    /^\/?\d{0,9}$/.test(pathname) &&
    /^([?&](keyPrefix=[^&]*|restartProtection=(true|false)))*$/.test(search)
  )
    return;
  throw new UsageError(
    `${source} takes, after the port, only a database's number (/2), ?keyPrefix=PREFIX and ?restartProtection=false.`,
  );
}

function serverOf(source: string, url: URL, kind: Address['kind']): Server {
  // PostgreSQL's URLs can name a socket's directory as ?host=/run/postgresql.
  const host = url.searchParams.get('host') || decode(source, url.hostname.replace(/^\[(.*)\]$/, '$1'));
  const port = Number(url.searchParams.get('port') || url.port || USUAL_PORTS[kind]);
  if (host && /^([\w./-]+|[\da-f:.]+)$/i.test(host) && Number.isInteger(port) && port > 0 && port < 65_536) {
    return { host, port };
  }
  throw new UsageError(`${source} must name a host, and a port from 1 to 65535 if it has one.`);
}

function decode(source: string, text: string): string | undefined {
  try {
    return decodeURIComponent(text) || undefined;
  } catch {
    throw new UsageError(`${source} has a stray %. ${ENCODING_ADVICE}`);
  }
}
