import {
  CreateTableCommand,
  DeleteItemCommand,
  GetItemCommand,
  PutItemCommand,
  TransactWriteItemsCommand,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { withFence } from '../../src/dynamodb.ts';
import { checkFence, createTables } from '../../src/postgres.ts';
import { type DynamoServer, dynamoClient, startDynamo } from '../support/dynamo-server.ts';
import { type PostgresServer, startPostgres } from '../support/postgres-server.ts';
import { uniquePrefix } from '../support/stores.ts';
import { until } from '../support/until.ts';

const HIGH = Number.MAX_SAFE_INTEGER;

describe('checkFence', () => {
  let server: PostgresServer;
  let pool: pg.Pool;
  beforeAll(async () => {
    server = await startPostgres();
    pool = new pg.Pool(server.config);
    await createTables(pool);
  });
  afterAll(() => pool?.end().then(server.stop));

  async function begin() {
    const client = await pool.connect();
    onTestFinished(() => client.release(true));
    await client.query('BEGIN');
    return client;
  }

  async function commitFence(resource: string, fence: number) {
    const client = await pool.connect();
    await client.query('BEGIN');
    await checkFence(client, resource, fence).finally(() =>
      client.query('COMMIT').then(() => client.release()),
    );
  }

  test('takes an equal or higher fence, and refuses a lower one', async () => {
    for (const resource of ['r', "'; DROP TABLE x; --", 'nul\0', '\ud800', '\ud801', 'é'.repeat(9000)]) {
      for (const fence of [5, 5, HIGH]) await commitFence(resource, fence);
      const stale = { code: 'STALE_FENCE', key: resource, fence: HIGH - 1, highestFence: HIGH };
      await expect(commitFence(resource, HIGH - 1)).rejects.toMatchObject(stale);
    }
  });

  test('a refusal aborts the transaction, and a rollback records nothing', async () => {
    const [resource, client] = [uniquePrefix(), await begin()];
    await checkFence(client, resource, 9);
    await expect(checkFence(client, resource, 8)).rejects.toMatchObject({ name: 'StaleFenceError' });
    expect((await client.query('COMMIT')).command).toBe('ROLLBACK');
    await commitFence(resource, 1);
  });

  test('waits for a transaction that has checked the same resource', async () => {
    const [resource, newer, older] = [uniquePrefix(), await begin(), await begin()];
    await checkFence(newer, resource, 2);
    const checking = checkFence(older, resource, 1).catch((error) => error.code);
    await until(
      'it to wait',
      async () => (await pool.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount,
    );
    await newer.query('COMMIT');
    expect(await checking).toBe('STALE_FENCE');
  });

  test('works through a function that drops the rows and wraps errors', async () => {
    const [resource, client] = [uniquePrefix(), await begin()];
    const tx = (text, params) =>
      client.query(text, params).then(
        () => 1,
        (cause) => Promise.reject(new Error(`Failed query: ${text}`, { cause })),
      );
    await checkFence(tx, resource, 2);
    await expect(checkFence(tx, resource, 1)).rejects.toMatchObject({ highestFence: 2 });
    await expect(checkFence(tx, resource, 3)).rejects.toThrow('Failed query');
  });

  test('works through a function that knows parameters only by their order, as Knex does', async () => {
    const [resource, client] = [uniquePrefix(), await begin()];
    const tx = (text, params) => {
      let place = 0;
      return client.query(
        text.replace(/\$\d+/g, '?').replaceAll('?', () => `$${++place}`),
        params,
      );
    };
    await checkFence(tx, resource, 2);
    await expect(checkFence(tx, resource, 1)).rejects.toMatchObject({ highestFence: 2 });
  });

  test('refuses a use that would protect nothing', async () => {
    const client = await begin();
    await expect(checkFence(pool, 'r', 1)).rejects.toThrow('not a pool');
    await expect(checkFence(() => {}, 'r', 1)).rejects.toThrow("must return the query's promise");
    await expect(checkFence(undefined, 'r', 1)).rejects.toThrow('needs a pg client');
    await expect(checkFence(client, '', 1)).rejects.toThrow('resource must be');
    for (const fence of [undefined, '5', 0, 1.5, Number.NaN, 2 ** 53]) {
      await expect(checkFence(client, 'r', fence)).rejects.toThrow('positive safe integer');
    }
    await client.query('COMMIT');
    await expect(checkFence(client, uniquePrefix(), 1)).rejects.toThrow('outside a transaction');
  });

  // Query builders prepare every statement, and some give the error's code only in their message.
  const prepared = (on) => (text, values) => on.query({ text, values, queryMode: 'extended' });
  const reworded = (on) => (text, values) =>
    on.query(text, values).catch(({ code }) => Promise.reject(new Error(`Raw query failed. Code: ${code}`)));
  const withoutStatus = (on) => ({ query: (text, values) => on.query(text, values) });
  const throughDrizzle = (on) => (text, params) => {
    const parts = text
      .split(/\$(\d+)/)
      .map((part, i) => (i % 2 ? sql.param(params[part - 1]) : sql.raw(part)));
    return drizzle({ client: on }).execute(sql.join(parts));
  };

  test.each(Object.entries({ prepared, reworded, withoutStatus, throughDrizzle }))(
    '%s: only the server knows of the transaction, and a call outside one is refused',
    async (_, over) => {
      const [resource, client] = [uniquePrefix(), await begin()];
      await checkFence(over(client), resource, 1);
      await client.query('COMMIT');
      for (const outside of [client, pool])
        await expect(checkFence(over(outside), resource, 9)).rejects.toThrow('outside a transaction');
    },
  );

  test('a resource that looks like an error code is text, also where errors quote it', async () => {
    const resource = `${uniquePrefix()}:25P01`;
    await commitFence(resource, 5);
    await expect(checkFence(throughDrizzle(await begin()), resource, 4)).rejects.toThrow('is stale');
  });

  describe.each([
    ['a pipelined client', (client) => client],
    ['a function over a pipelined client', prepared],
  ])('%s', (_, over) => {
    /** Sends the steps together, and lets the client see no reply before it has that of the last. */
    async function together(steps: (client: pg.Client) => Promise<unknown>[]) {
      const client = new pg.Client({ ...server.config, pipeline: true });
      await client.connect();
      onTestFinished(() => client.end());
      const { stream } = client.connection;
      const [parse] = stream.listeners('data');
      let held = Buffer.alloc(0);
      stream.removeAllListeners('data').on('data', function hold(chunk) {
        held = Buffer.concat([held, chunk]);
        if (!held.includes('the_end')) return;
        stream.off('data', hold).on('data', parse);
        parse(held);
      });
      const outcomes = await Promise.allSettled([...steps(client), client.query('SELECT 1 AS the_end')]);
      return outcomes.map(({ value, reason }) => value?.command ?? reason?.name);
    }

    test.each([
      [5, undefined, 'COMMIT'],
      [4, 'StaleFenceError', 'ROLLBACK'],
    ])('checks fence %i against 5 in a transaction that is sent all at once', async (fence, error, end) => {
      const resource = uniquePrefix();
      await commitFence(resource, 5);
      const outcomes = await together((client) => [
        client.query('BEGIN'),
        checkFence(over(client), resource, fence),
        client.query('COMMIT'),
      ]);
      expect(outcomes).toEqual(['BEGIN', error, end, 'SELECT']);
    });

    test('is refused if BEGIN comes only after the check', async () => {
      const outcomes = await together((client) => [
        checkFence(over(client), uniquePrefix(), 1),
        client.query('BEGIN'),
      ]);
      expect(outcomes).toEqual(['ArgumentError', 'BEGIN', 'SELECT']);
    });
  });
});

describe('withFence', () => {
  const TableName = 'things';
  const refused = { name: 'ConditionalCheckFailedException' };
  let server: DynamoServer;
  beforeAll(async () => {
    server = await startDynamo();
    const table = {
      TableName,
      KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }],
      AttributeDefinitions: [{ AttributeName: 'id', AttributeType: 'S' }],
      BillingMode: 'PAY_PER_REQUEST',
    };
    await server.client.send(new CreateTableCommand(table));
    await until('the table', () =>
      server.client.send(new GetItemCommand({ TableName, Key: { id: { S: '-' } } })),
    );
  });
  afterAll(() => server?.stop());

  function item() {
    const Key = { id: { S: uniquePrefix() } };
    const send = (Command, input, fence) =>
      server.client.send(new Command(withFence({ TableName, ...input }, fence)));
    return {
      put: (fence: number) => send(PutItemCommand, { Item: Key }, fence),
      update: (fence: number, input) => send(UpdateItemCommand, { Key, ...input }, fence),
      delete: (fence: number) => send(DeleteItemCommand, { Key }, fence),
      read: async () => (await server.client.send(new GetItemCommand({ TableName, Key }))).Item,
    };
  }

  test('guards puts and deletes', async () => {
    const thing = item();
    for (const fence of [5, 5, HIGH]) await thing.put(fence);
    await expect(thing.put(HIGH - 1)).rejects.toMatchObject(refused);
    await expect(thing.delete(HIGH - 1)).rejects.toMatchObject(refused);
    await thing.delete(HIGH);
    expect(await thing.read()).toBeUndefined();
  });

  test.each(['SET #set = :set', 'REMOVE unset set #set=:set', 'ADD #set :set'])(
    'guards %s',
    async (expression) => {
      const thing = item();
      const input = Object.freeze({
        UpdateExpression: expression,
        ExpressionAttributeNames: { '#set': 'n' },
        ExpressionAttributeValues: { ':set': { N: '7' } },
      });
      await thing.update(2, input);
      await expect(thing.update(1, input)).rejects.toMatchObject(refused);
      expect(await thing.read()).toMatchObject({ n: { N: '7' }, fence: { N: '2' } });
    },
  );

  test('an update that only reads still shuts out older holders', async () => {
    const thing = item();
    await thing.put(1);
    expect((await thing.update(2, { ReturnValues: 'ALL_NEW' })).Attributes.fence).toEqual({ N: '2' });
    await expect(thing.put(1)).rejects.toMatchObject(refused);
  });

  test.each([
    'attribute_exists(a) OR attribute_exists(id)',
    '(attribute_exists(a) or attribute_exists(id))',
    '(attribute_exists(a))OR(attribute_exists(id))',
    'attribute_exists(id)',
  ])('keeps the condition %s, which cannot override it', async (ConditionExpression) => {
    const thing = item();
    const input = { UpdateExpression: 'REMOVE b', ConditionExpression };
    await expect(thing.update(2, input)).rejects.toMatchObject(refused);
    await thing.put(2);
    await expect(thing.update(1, input)).rejects.toMatchObject(refused);
    await thing.update(3, input);
  });

  test.each([undefined, 'NONE', 'ALL_OLD', 'UPDATED_OLD', 'UPDATED_NEW'])(
    'an update without an expression records its fence, with ReturnValues %s',
    async (ReturnValues) => {
      const thing = item();
      await thing.update(2, { ReturnValues });
      await expect(thing.put(1)).rejects.toMatchObject(refused);
    },
  );

  test('no update expression is sent with a delete or a check, alone or in a transaction', async () => {
    const client = dynamoClient(server);
    onTestFinished(() => client.destroy());
    const textOf = (body) => (typeof body === 'string' ? body : new TextDecoder().decode(body));
    const bodyOf = ({ request }) => Promise.reject(new Error(textOf(request.body)));
    client.middlewareStack.add(() => bodyOf, { step: 'build' });
    const input = withFence({ TableName, Key: { id: { S: 'a' } } }, 1);
    const TransactItems = [{ Delete: input }, { ConditionCheck: input }];
    for (const command of [new DeleteItemCommand(input), new TransactWriteItemsCommand({ TransactItems })]) {
      const { message: body } = await client.send(command).catch((error) => error);
      expect(body).toContain('ConditionExpression');
      expect(body).not.toContain('UpdateExpression');
    }
  });

  test.each([
    ['put', PutItemCommand, 'Item', {}],
    ['update', UpdateItemCommand, 'Key', { UpdateExpression: 'REMOVE b' }],
    ['delete', DeleteItemCommand, 'Key', {}],
  ])('two fences on one %s both hold', async (kind, Command, field, rest) => {
    const Key = { id: { S: uniquePrefix() } };
    const both = (input, a: number, b: number) =>
      withFence(withFence({ TableName, ...input }, a, { attribute: 'fa' }), b, { attribute: 'fb' });
    const send = (a: number, b: number) =>
      server.client.send(new Command(both({ [field]: Key, ...rest }, a, b)));
    await server.client.send(new PutItemCommand(both({ Item: Key }, 10, 20)));
    await expect(send(9, 20)).rejects.toMatchObject(refused);
    await expect(send(10, 19)).rejects.toMatchObject(refused);
    await send(11, 21);
    const { Item } = await server.client.send(new GetItemCommand({ TableName, Key }));
    expect(Item).toEqual(kind === 'delete' ? undefined : { ...Key, fa: { N: '11' }, fb: { N: '21' } });
  });

  test('takes another attribute and plain numbers, and refuses bad input', () => {
    const input = { TableName, Item: { id: 'a' } };
    expect(withFence(input, 3, { attribute: 'f', document: true })).toMatchObject({
      Item: { id: 'a', f: 3 },
      ExpressionAttributeNames: { '#leasekitFence': 'f' },
      ExpressionAttributeValues: { ':leasekitFence': 3 },
    });
    expect(() => withFence(new PutItemCommand(input), 3)).toThrow('with an Item or a Key');
    for (const plain of [input, { TableName, Key: { id: 7 } }, { TableName, Key: { id: Buffer.of(1) } }])
      expect(() => withFence(plain, 3)).toThrow('document must be true');
    expect(() => withFence(input, '3')).toThrow('Convert it with Number()');
    expect(() => withFence(input, 3, { attribute: '' })).toThrow('attribute must be');
  });
});
