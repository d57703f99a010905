// Names that the docs' examples may use without declaring them. An example's own declaration wins.
// This is not a .d.ts file, because skipLibCheck would hide a mistake in one.
import type { Redis } from 'ioredis';
import type { LeaseCache, Locks } from 'leasekit';
import type { Pool } from 'pg';

declare global {
  interface User {
    id: number;
    name: string;
    email: string;
  }

  interface Product {
    id: number;
    name: string;
    price: number;
    version: number;
  }

  /** The application's own data access. */
  interface Database {
    findUser(id: number | string): Promise<User>;
    findUsers(ids: readonly (number | string)[]): Promise<User[]>;
    updateUser(id: number | string, changes: Partial<User>): Promise<User>;
    findProduct(id: number | string): Promise<Product>;
    findProducts(ids: readonly (number | string)[]): Promise<Product[]>;
    updateProduct(id: number | string, changes: Partial<Product>): Promise<Product>;
  }

  /** As much of a generated Prisma client as the examples use. */
  namespace Prisma {
    class Decimal {
      constructor(value: string | number);
    }
    type Row = { id: number; price: Decimal };
    interface TransactionClient {
      product: {
        findUnique(query: { where: { id: number } }): Promise<Row | null>;
        update(query: { where: { id: number }; data: { price: Decimal | string } }): Promise<Row>;
      };
      $executeRawUnsafe(query: string, ...values: unknown[]): Promise<number>;
    }
  }
  const prisma: Prisma.TransactionClient & {
    $transaction<T>(work: (tx: Prisma.TransactionClient) => Promise<T>): Promise<T>;
  };

  const cache: LeaseCache;
  const changes: Partial<User>;
  const connection: Redis;
  const db: Database;
  const locks: Locks;
  const pool: Pool;
  const shutdown: AbortSignal;
}
