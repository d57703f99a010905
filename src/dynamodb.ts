export { type FencedWrite, type FenceOptions, withFence } from './fences/dynamodb.ts';
export { createTable } from './stores/dynamodb/create-table.ts';
export { dynamoStore } from './stores/dynamodb/store.ts';
export type { DynamoClient, DynamoOptions } from './stores/dynamodb/table.ts';
