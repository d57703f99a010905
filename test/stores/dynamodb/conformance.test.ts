import { PutItemCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, test } from 'vitest';
import { createTable, dynamoStore } from '../../../src/dynamodb.ts';
import { storeChecks } from '../../../src/testing.ts';
import { type DynamoServer, startDynamo } from '../../support/dynamo-server.ts';
import { movableClock } from '../clocks.ts';

const table = 'conformance';
const { options, withClockAhead } = movableClock();
let server: DynamoServer;

beforeAll(async () => {
  server = await startDynamo();
  await createTable(server.client, { table });
});
afterAll(() => server.stop());

const resending = {
  async send(command) {
    await server.client.send(command).catch(() => {});
    return server.client.send(command);
  },
};

const checks = storeChecks({
  open: () => dynamoStore(server.client, { table, ...options }),
  openResending: () => dynamoStore(resending, { table, ...options }),
  scan: true,
  async plantForeign(name) {
    const Item = { pk: { S: name }, data: { N: '1' }, writes: { S: 'many' } };
    await server.client.send(new PutItemCommand({ TableName: table, Item }));
  },
  withClockAhead,
});
for (const { name, run } of checks) test(name, run, 90_000);
