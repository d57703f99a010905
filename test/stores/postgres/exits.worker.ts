import pg from 'pg';
import { postgresStore } from '../../../src/postgres.ts';
import { draft, put } from '../records.ts';

const pool = new pg.Pool({ connectionString: process.argv[2], idleTimeoutMillis: 50 });
console.log((await put(postgresStore(pool), 'exits', draft('written'))).data);
