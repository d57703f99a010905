// Optional peers, loaded on first use so that `leasekit/postgres` works without them. Bundlers let a package
// be missing only if its `import()` stands right inside a `try`.
import type { Client } from 'pg';
import type { PgoutputPlugin } from 'pg-logical-replication';
import { UnsupportedError } from '../errors.ts';

export async function loadClient(): Promise<typeof Client> {
  try {
    return (await import('pg')).Client;
  } catch (cause) {
    throw explained('pg', cause);
  }
}

export async function loadDecoder(): Promise<typeof PgoutputPlugin> {
  try {
    return (await import('pg-logical-replication')).PgoutputPlugin;
  } catch (cause) {
    throw explained('pg-logical-replication', cause);
  }
}

function explained(name: string, cause: unknown): unknown {
  if (!/MODULE_NOT_FOUND$/.test(String((cause as NodeJS.ErrnoException).code))) return cause;
  return new UnsupportedError(`The change feed needs the package ${name}. Run: npm install ${name}`, {
    cause,
  });
}
