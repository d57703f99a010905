import { CreateTableCommand, GetItemCommand, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { RUNTIME, systemRuntime } from '../../../src/common/runtime.ts';
import { createTable, dynamoStore } from '../../../src/dynamodb.ts';
import { ABSENT, LeaseCache, UNGUARDED } from '../../../src/index.ts';
import { type DynamoServer, dynamoClient, startDynamo } from '../../support/dynamo-server.ts';
import { startProxy } from '../../support/proxy.ts';
import { cacheOn, testAwkwardKeys, testClocksApart } from '../cache-on-store.ts';
import { skewed } from '../clocks.ts';
import { DAY_MS, draft, HOUR_MS, put, read, swap } from '../records.ts';

const table = 'records';
let server: DynamoServer;
beforeAll(async () => {
  server = await startDynamo({ createTableMs: 50 });
  await createTable(server.client, { table });
});
afterAll(() => server.stop());

const open = (aheadMs = 0) => dynamoStore(server.client, { table, ...skewed(() => aheadMs) });
const plant = (Item) => server.client.send(new PutItemCommand({ TableName: table, Item }));
const itemOf = async (name: string) =>
  (await server.client.send(new GetItemCommand({ TableName: table, Key: { pk: { S: name } } }))).Item;
const kindOf = (command) => command.constructor.name.replace('Command', '');

/** A store whose requests are noted, so that a test can count them or land them again. */
function recorded() {
  const sent = [];
  const send = (command) => {
    sent.push(command);
    return server.client.send(command);
  };
  return { store: dynamoStore({ send }, { table }), sent };
}

testAwkwardKeys(open);
testClocksApart(open, true);

test('long lists keep few requests under way', async () => {
  let [underWay, most] = [0, 0];
  const send = (command) => {
    most = Math.max(most, ++underWay);
    return server.client.send(command).finally(() => underWay--);
  };
  const options = { ttlMs: 60_000, leaseMs: 20_000, storeTimeoutMs: 10_000 };
  const cache = new LeaseCache({ store: dynamoStore({ send }, { table }), prefix: 'long', ...options });
  onTestFinished(() => cache.close());
  const keys = Array.from({ length: 450 }, (_, index) => `k${index}`);
  const slices = [];
  await cache.getMany(keys, (missing) => {
    slices.push(missing.length);
    return new Map();
  });
  expect(slices).toEqual([200, 200, 50]);
  expect(cache.stats().sources.filled).toBe(450);
  await Promise.all(keys.map((key) => cache.invalidate(key)));
  expect((await cache.inspect('k449')).state).toBe('absent');
  expect(most).toBeLessThan(300);
});

describe('the stored format', () => {
  const golden = {
    pk: { S: 'golden' },
    format: { N: '1' },
    writes: { N: '7' },
    token: { S: 'AAAAbbbb0-_9' },
    data: { S: 'é' },
    guarded: { BOOL: true },
    writtenAt: { N: '1800000000000' },
    endsAt: { N: '4000000000000' },
    removeAt: { N: '4000086400' },
  };

  test('a golden item is read, and its successor and tombstone are written like it', async () => {
    await plant(golden);
    const store = open();
    const seen = await swap(store, 'golden', UNGUARDED);
    expect(seen).toMatchObject({
      data: 'é',
      stamp: '7:AAAAbbbb0-_9',
      writtenAt: 1_800_000_000_000,
      wrote: false,
    });

    const { stamp, writtenAt } = await swap(store, 'golden', seen.stamp, draft('é', { guarded: true }));
    expect(await itemOf('golden')).toEqual({
      ...golden,
      writes: { N: '8' },
      token: { S: stamp.slice(2) },
      writtenAt: { N: `${writtenAt}` },
      endsAt: { N: `${writtenAt + 600_000}` },
      removeAt: { N: `${Math.ceil((writtenAt + 600_000 + DAY_MS) / 1000)}` },
    });

    const tombstone = { pk: golden.pk, format: golden.format, deleted: { BOOL: true } };
    const varying = { token: { S: expect.any(String) }, removeAt: { N: expect.stringMatching(/^\d{10}$/) } };
    await swap(store, 'golden', stamp);
    expect(await itemOf('golden')).toEqual({ ...tombstone, ...varying, writes: { N: '9' } });
    await put(store, 'golden', draft('x'));
    await swap(store, 'golden', UNGUARDED);
    expect(await itemOf('golden')).toEqual({ ...tombstone, ...varying, writes: { N: '11' } });
  });

  test.each([
    ['a later format', { ...golden, format: { N: '2' } }],
    ['data of another type', { ...golden, data: { N: '1' } }],
    ['a count that is text', { ...golden, guarded: undefined, writes: { S: 'x' } }],
    ['a bare key', { pk: golden.pk }],
  ])('%s is unreadable, and can be deleted', async (_, item) => {
    await plant(JSON.parse(JSON.stringify(item)));
    expect((await read(open(), 'golden')).data).toBe('');
    expect((await swap(open(), 'golden', UNGUARDED)).wrote).toBe(true);
    expect((await read(open(), 'golden')).data).toBeUndefined();
  });
});

describe('lifetimes', () => {
  test.each([500, 40 * DAY_MS])(
    'the TTL attribute for %i ms is in seconds, and late even by a slow clock',
    async (ttlMs) => {
      const start = Date.now();
      await put(open(-HOUR_MS), 'lifetime', draft('x', { ttlMs }));
      const { removeAt } = await itemOf('lifetime');
      expect(removeAt.N).toMatch(/^\d+$/);
      expect(removeAt.N * 1000).toBeGreaterThan(start + ttlMs);
      expect(removeAt.N * 1000).toBeLessThan(Date.now() + ttlMs + DAY_MS);
    },
  );

  test('an endless record has no TTL attribute, even over one that had', async () => {
    await put(open(), 'endless', draft('x'));
    await put(open(), 'endless', draft('x', { ttlMs: Number.POSITIVE_INFINITY }));
    expect(await itemOf('endless')).not.toHaveProperty('removeAt');
    expect((await read(open(5000 * DAY_MS), 'endless')).data).toBe('x');
  });

  test('an expired item is absent, and taking its place spares a value written meanwhile', async () => {
    await put(open(-HOUR_MS), 'expired', draft('old'));
    const store = open();
    expect(await read(store, 'expired')).toMatchObject({ data: undefined, stamp: ABSENT });
    expect((await itemOf('expired')).data).toEqual({ S: 'old' });
    await put(open(), 'expired', draft('new'));
    expect(await swap(store, 'expired', ABSENT, draft('late'))).toMatchObject({ data: 'new', wrote: false });
  });
});

describe('requests that land twice', () => {
  test.each([
    ['create', ABSENT, 'x'],
    ['delete', UNGUARDED, undefined],
  ])('a %s that the SDK resends after a lost reply knows that it wrote', async (name, expected, data) => {
    const proxy = await startProxy(server);
    const client = dynamoClient(proxy);
    onTestFinished(() => proxy.stop().then(() => client.destroy()));
    const drop = proxy.dropReplies();
    const writing = swap(dynamoStore(client, { table }), name, expected, data && draft(data));
    await drop.reached;
    drop.release();
    proxy.reset();
    expect(await writing).toMatchObject({ data, wrote: true });
    expect((await itemOf(name)).writes).toEqual({ N: '1' });
  });

  test('late copies of earlier writes, in any order, bring no record back', async () => {
    const { store, sent } = recorded();
    await swap(store, 'late', UNGUARDED);
    const created = await read(store, 'late', draft('created'));
    await swap(store, 'late', created.stamp, draft('swapped'));
    await put(store, 'late', draft('set'));
    await swap(store, 'late', UNGUARDED);
    await swap(store, 'late', ABSENT, draft('added'));
    await swap(store, 'late', UNGUARDED);
    const writes = sent.filter((command) => kindOf(command) !== 'BatchGetItem');
    for (const command of writes.flatMap((first) => writes.flatMap((second) => [first, second]))) {
      await server.client.send(command).catch((error) => expect(error.name).toMatch(/^ConditionalCheck/));
      expect(await itemOf('late')).not.toHaveProperty('data');
    }
  });

  test('a delete of an absent name refuses a create that was sent before it', async () => {
    const { store, sent } = recorded();
    await swap(store, 'elsewhere', ABSENT, draft('x'));
    await swap(store, 'overtaken', UNGUARDED);
    const { input } = sent[0];
    const delayed = new PutItemCommand({ ...input, Item: { ...input.Item, pk: { S: 'overtaken' } } });
    await expect(server.client.send(delayed)).rejects.toThrow(/conditional/);
  });
});

describe('requests', () => {
  test('100 hits take one, a miss three and an invalidation one; every read is consistent', async () => {
    const { store, sent } = recorded();
    const cache = cacheOn(store, 'requests', { leaseMs: 20_000 });
    const keys = Array.from({ length: 100 }, (_, index) => `${index}`);
    const kindsIn = async (work) => {
      const from = sent.length;
      await work();
      return sent.slice(from).map(kindOf);
    };
    const getAll = () => Promise.all(keys.map((key) => cache.get(key, () => key)));
    await getAll();
    expect(await kindsIn(getAll)).toEqual(['BatchGetItem']);
    expect(await kindsIn(() => cache.invalidate('0'))).toEqual(['UpdateItem']);
    expect(await kindsIn(() => cache.get('0', () => 0))).toEqual(['BatchGetItem', 'PutItem', 'PutItem']);
    await store.scan('requests', undefined);
    const reads = sent.filter((command) => /Get|Scan/.test(kindOf(command)));
    expect(reads.every(({ input }) => (input.RequestItems?.[table] ?? input).ConsistentRead)).toBe(true);
  });

  test('a refusal that carries the item, as on AWS, needs no read', async () => {
    await put(open(), 'refused', draft('there'));
    const kinds = [];
    const send = (command) => {
      kinds.push(kindOf(command));
      expect(command.input.ReturnValuesOnConditionCheckFailure).toBe('ALL_OLD');
      return server.client.send(command).catch(async (error) => {
        throw Object.assign(error, { Item: await itemOf('refused') });
      });
    };
    const seen = await swap(dynamoStore({ send }, { table }), 'refused', ABSENT, draft('x'));
    expect([seen.data, seen.wrote, kinds]).toEqual(['there', false, ['PutItem']]);
  });

  test('keys that a reply leaves unprocessed are asked for again', async () => {
    const { store, sent } = recorded();
    const names = Array.from({ length: 8 }, (_, index) => `large${index}`);
    for (const name of names) await put(store, name, draft(name.padEnd(390_000)));
    sent.length = 0;
    const results = await store.read([...names, 'none']);
    expect(results.map(({ data }) => data?.trimEnd())).toEqual([...names, undefined]);
    expect(sent.length).toBeGreaterThan(1);
  });

  test('size is limited in bytes, and fails only its own name', async () => {
    const swaps = ['é'.repeat(300_000), 'x'].map((data, index) => {
      return { name: `sized${index}`, expected: ABSENT, draft: draft(data) };
    });
    expect(await open().swap(swaps)).toMatchObject([
      { message: expect.stringContaining('bytes') },
      { wrote: true },
    ]);
  });
});

describe('setting up', () => {
  test('a missing table names createTable, which several processes may call at once', async () => {
    const store = dynamoStore(server.client, { table: 'missing' });
    await expect(read(store, 'key')).rejects.toThrow(/missing does not exist.*createTable/);
    const calls = [1, 2, 3].map(() => createTable(server.client, { table: 'missing' }));
    expect(await Promise.all(calls)).toEqual([{ ttl: false }, { ttl: false }, { ttl: false }]);
    expect((await put(store, 'key', draft('x'))).wrote).toBe(true);
  });

  test('createTable asks for a TTL on removeAt', async () => {
    const updates = [];
    const send = (command) => {
      if (kindOf(command) === 'UpdateTimeToLive') updates.push(command.input.TimeToLiveSpecification);
      return server.client.send(command);
    };
    await createTable({ send }, { table });
    expect(updates).toEqual([{ AttributeName: 'removeAt', Enabled: true }]);
  });

  test('a table with another key is refused', async () => {
    const key = { KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }], BillingMode: 'PAY_PER_REQUEST' };
    const AttributeDefinitions = [{ AttributeName: 'id', AttributeType: 'S' }];
    await server.client.send(new CreateTableCommand({ TableName: 'orders', ...key, AttributeDefinitions }));
    await expect(createTable(server.client, { table: 'orders' })).rejects.toThrow(/another key/);
    const store = dynamoStore(server.client, { table: 'orders' });
    await expect(read(store, 'k')).rejects.toThrow(/orders has another key.*partition key pk/);
  });

  test('bad arguments are named', () => {
    expect(() => dynamoStore({}, { table })).toThrow(/DynamoDBClient/);
    expect(() => dynamoStore(server.client, { table: 'a b' })).toThrow(/Option table/);
    expect(() => dynamoStore(server.client, { tableName: table })).toThrow(/tableName is unknown/);
    expect(() => dynamoStore(server.client)).toThrow(/table/);
  });
});

test("a request that is never answered gives its connection back to the client's pool", async () => {
  const proxy = await startProxy(server);
  const client = dynamoClient(proxy, { requestHandler: { httpAgent: { maxSockets: 1 } } });
  onTestFinished(() => proxy.stop().then(() => client.destroy()));
  const deadlines = [];
  const inBackground = (_ms, callback) => ({ cancel() {}, place: deadlines.push(callback) });
  const store = dynamoStore(client, { table, [RUNTIME]: { ...systemRuntime, inBackground } });

  const silence = proxy.silence(({ id }) => id === 0);
  const unanswered = store.read(['unanswered']).catch((error) => error);
  await silence.reached;
  for (const pass of deadlines) pass();
  expect(await read(store, 'next')).toMatchObject({ data: undefined });
  expect((await unanswered).message).toMatch(/did not answer within 10 s/);
}, 10_000);
