import {
  CreateTableCommand,
  DescribeTableCommand,
  type DescribeTableCommandOutput,
  DescribeTimeToLiveCommand,
  type DescribeTimeToLiveCommandOutput,
  type TableDescription,
  UpdateTimeToLiveCommand,
} from '@aws-sdk/client-dynamodb';
import { sleep } from '../../common/runtime.ts';
import { messageOf, OptionError, StoreError } from '../../errors.ts';
import { KEY_ATTRIBUTE, TTL_ATTRIBUTE } from './item.ts';
import { type DynamoClient, type DynamoOptions, Table, WANTED_KEY } from './table.ts';

const READY_WITHIN_MS = 300_000;
const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 2000;

/**
 * Creates an on-demand table unless it exists, waits up to five minutes until it is ready, and turns its TTL
 * on. `ttl` is false if the endpoint has no TTL. Several processes may call this at once.
 */
export async function createTable(client: DynamoClient, options: DynamoOptions): Promise<{ ttl: boolean }> {
  const table = new Table(client, options);
  try {
    if (!(await describeTable(table))) await create(table);
    checkKey(table, await untilReady(table));
    return { ttl: await enableTtl(table) };
  } catch (cause) {
    if (cause instanceof OptionError) throw cause;
    const message = `Could not set up the DynamoDB table ${table.name}: ${messageOf(cause)}`;
    throw new StoreError('STORE_UNAVAILABLE', message, { cause });
  }
}

function ignoring(kind: string): (error: Error) => undefined {
  return (error) => {
    if (error.name !== kind) throw error;
  };
}

async function describeTable(table: Table): Promise<TableDescription | undefined> {
  const reply = await table
    .send<DescribeTableCommandOutput>(new DescribeTableCommand({ TableName: table.name }))
    .catch(ignoring('ResourceNotFoundException'));
  return reply?.Table;
}

async function create(table: Table): Promise<void> {
  const command = new CreateTableCommand({
    TableName: table.name,
    BillingMode: 'PAY_PER_REQUEST',
    KeySchema: [{ AttributeName: KEY_ATTRIBUTE, KeyType: 'HASH' }],
    AttributeDefinitions: [{ AttributeName: KEY_ATTRIBUTE, AttributeType: 'S' }],
  });
  await table.send(command).catch(ignoring('ResourceInUseException'));
}

async function untilReady(table: Table): Promise<TableDescription> {
  const { runtime } = table;
  const deadline = runtime.monotonic() + READY_WITHIN_MS;
  for (let pollMs = FIRST_POLL_MS; runtime.monotonic() < deadline; pollMs *= 2) {
    const description = await describeTable(table);
    if (description?.TableStatus === 'ACTIVE' || description?.TableStatus === 'UPDATING') return description;
    await sleep(runtime, Math.min(pollMs, LONGEST_POLL_MS));
  }
  throw new Error(`it was not ready after ${READY_WITHIN_MS / 1000} s.`);
}

function checkKey(table: Table, { KeySchema = [], AttributeDefinitions = [] }: TableDescription): void {
  const type = AttributeDefinitions.find(
    ({ AttributeName }) => AttributeName === KEY_ATTRIBUTE,
  )?.AttributeType;
  if (KeySchema.length === 1 && KeySchema[0]?.AttributeName === KEY_ATTRIBUTE && type === 'S') return;
  throw new OptionError(
    'table',
    `names ${table.name}, which exists with another key. It needs ${WANTED_KEY}.`,
  );
}

async function hasTtl(table: Table): Promise<boolean> {
  const reply = await table
    .send<DescribeTimeToLiveCommandOutput>(new DescribeTimeToLiveCommand({ TableName: table.name }))
    .catch(ignoring('UnknownOperationException'));
  const { TimeToLiveStatus: status, AttributeName: attribute } = reply?.TimeToLiveDescription ?? {};
  if (status !== 'ENABLED' && status !== 'ENABLING') return false;
  if (attribute === TTL_ATTRIBUTE) return true;
  throw new OptionError(
    'table',
    `names ${table.name}, whose TTL attribute is ${attribute}, not ${TTL_ATTRIBUTE}.`,
  );
}

async function enableTtl(table: Table): Promise<boolean> {
  if (await hasTtl(table)) return true;
  const TimeToLiveSpecification = { AttributeName: TTL_ATTRIBUTE, Enabled: true };
  try {
    await table.send(new UpdateTimeToLiveCommand({ TableName: table.name, TimeToLiveSpecification }));
    return true;
  } catch (error) {
    if ((error as Error).name === 'UnknownOperationException') return false;
    // DynamoDB refuses a second update, so another process may have been first.
    if (await hasTtl(table)) return true;
    throw error;
  }
}
