import {
  BatchGetItemCommand,
  type BatchGetItemCommandOutput,
  type ConditionalCheckFailedException,
  PutItemCommand,
  ScanCommand,
  type ScanCommandOutput,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
import { checkOptionNames, describe } from '../../common/checks.ts';
import { type Runtime, runtimeOf, sleep } from '../../common/runtime.ts';
import { ArgumentError, messageOf, OptionError } from '../../errors.ts';
import type { ScanPage } from '../../store/contract.ts';
import { UNREADABLE } from '../client-clock.ts';
import {
  decodeItem,
  EMPTY,
  FORMAT,
  type Item,
  KEY_ATTRIBUTE,
  removalAfter,
  type Slot,
  TTL_ATTRIBUTE,
} from './item.ts';

/** What the store uses of a `DynamoDBClient` from the AWS SDK v3. */
export interface DynamoClient {
  send(command: never, options: never): Promise<unknown>;
}

export interface DynamoOptions {
  /** The name or ARN of a table that only leasekit uses. */
  table: string;
}

export const WANTED_KEY: string = `the string partition key ${KEY_ATTRIBUTE} and no sort key`;

const MAX_READS_WITHOUT_PROGRESS = 6;
const FIRST_BACKOFF_MS = 10;
const ITEMS_PER_SCAN_PAGE = 1000;
const ABANDON_AFTER_MS = 10_000;

/** One table's requests. Every read is strongly consistent, and every write conditional. */
export class Table {
  readonly name: string;
  readonly runtime: Runtime;
  readonly #client: DynamoClient;

  constructor(client: DynamoClient, options: DynamoOptions) {
    if (typeof client?.send !== 'function') {
      const got = typeof client === 'string' ? 'a string' : describe(client);
      throw new ArgumentError(`The client must be a DynamoDBClient from the AWS SDK v3; got ${got}.`);
    }
    checkOptionNames(options, ['table']);
    if (typeof options.table !== 'string' || !/^(arn:\S+:table\/)?[\w.-]{3,255}$/.test(options.table)) {
      const wanted = "a table's ARN, or its name of 3 to 255 letters, digits, dots, dashes and underscores";
      throw new OptionError('table', `must be ${wanted}; got ${describe(options.table)}.`);
    }
    this.#client = client;
    this.name = options.table;
    this.runtime = runtimeOf(options);
  }

  /** By default the SDK waits for ever, so 50 requests lost on the way would take all its connections. */
  async send<Output>(command: object): Promise<Output> {
    const abandon = new AbortController();
    const timer = this.runtime.inBackground(ABANDON_AFTER_MS, () => abandon.abort());
    try {
      return (await this.#client.send(command as never, { abortSignal: abandon.signal } as never)) as Output;
    } catch (cause) {
      if (!abandon.signal.aborted) throw cause;
      throw new Error(`table ${this.name} did not answer within ${ABANDON_AFTER_MS / 1000} s.`, { cause });
    } finally {
      timer.cancel();
    }
  }

  /** What each name holds, in their order. */
  async look(names: readonly string[]): Promise<Slot[]> {
    const found = new Map<string | undefined, Slot>();
    let keys = names.map((name): Item => ({ [KEY_ATTRIBUTE]: { S: name } }));
    for (let stalls = 0; stalls < MAX_READS_WITHOUT_PROGRESS; ) {
      const { Responses = {}, UnprocessedKeys = {} } = await this.#request<BatchGetItemCommandOutput>(
        new BatchGetItemCommand({ RequestItems: { [this.name]: { Keys: keys, ConsistentRead: true } } }),
      );
      for (const item of Object.values(Responses).flat()) found.set(item[KEY_ATTRIBUTE]?.S, decodeItem(item));
      const left = Object.values(UnprocessedKeys).flatMap(({ Keys = [] }) => Keys);
      if (left.length === 0) return names.map((name) => found.get(name) ?? EMPTY);
      if (left.length === keys.length) stalls++;
      keys = left;
      await sleep(this.runtime, this.runtime.random() * FIRST_BACKOFF_MS * 2 ** stalls);
    }
    throw new Error(`table ${this.name} keeps leaving keys unread. It may be short of read capacity.`);
  }

  /** Writes `item` if the name's item has this stamp (`undefined`: if it has none). Else gives what is there. */
  put(name: string, stamp: string | undefined, item: Item): Promise<Slot | undefined> {
    return this.#write(name, new PutItemCommand({ ...this.#common(), Item: item, ...conditionOn(stamp) }));
  }

  /** Turns an unguarded item, or none, into a tombstone without having read it. Else gives what is there. */
  bury(name: string, token: string): Promise<Slot | undefined> {
    const command = new UpdateItemCommand({
      ...this.#common(),
      Key: { [KEY_ATTRIBUTE]: { S: name } },
      ...expressions(
        {
          UpdateExpression:
            `SET #format = :format, #token = :token, #deleted = :yes, #${TTL_ATTRIBUTE} = :removeAt ` +
            'ADD #writes :one REMOVE #data, #writtenAt, #endsAt',
          ConditionExpression:
            `attribute_not_exists(#${KEY_ATTRIBUTE}) OR (#format = :format AND #token <> :token ` +
            'AND attribute_type(#writes, :number) AND attribute_not_exists(#guarded))',
        },
        {
          ':format': FORMAT,
          ':token': { S: token },
          ':yes': { BOOL: true },
          ':removeAt': removalAfter(this.runtime.wall()),
          ':one': { N: '1' },
          ':number': { S: 'N' },
        },
      ),
    });
    return this.#write(name, command);
  }

  /** Lists records that look expired too, since they may look alive to another client. */
  async scan(prefix: string, cursor: string | undefined): Promise<ScanPage> {
    const { Items = [], LastEvaluatedKey } = await this.#request<ScanCommandOutput>(
      new ScanCommand({
        TableName: this.name,
        ConsistentRead: true,
        Limit: ITEMS_PER_SCAN_PAGE,
        ExclusiveStartKey: cursor === undefined ? undefined : { [KEY_ATTRIBUTE]: { S: cursor } },
        ...expressions(
          {
            ProjectionExpression: `#${KEY_ATTRIBUTE}`,
            FilterExpression: `attribute_not_exists(#deleted)${prefix && ` AND begins_with(#${KEY_ATTRIBUTE}, :prefix)`}`,
          },
          prefix ? { ':prefix': { S: prefix } } : undefined,
        ),
      }),
    );
    return {
      names: Items.map((item) => item[KEY_ATTRIBUTE]?.S as string),
      cursor: LastEvaluatedKey?.[KEY_ATTRIBUTE]?.S,
    };
  }

  #common(): { TableName: string; ReturnValuesOnConditionCheckFailure: 'ALL_OLD' } {
    return { TableName: this.name, ReturnValuesOnConditionCheckFailure: 'ALL_OLD' };
  }

  async #write(name: string, command: object): Promise<Slot | undefined> {
    try {
      await this.#request(command);
      return undefined;
    } catch (error) {
      const { name: kind, Item: item } = error as ConditionalCheckFailedException;
      if (kind !== 'ConditionalCheckFailedException') throw error;
      // No item on the error proves nothing: some endpoints never send one.
      return item ? decodeItem(item) : (await this.look([name]))[0];
    }
  }

  async #request<Output>(command: object): Promise<Output> {
    try {
      return await this.send<Output>(command);
    } catch (cause) {
      if (
        (cause as Error).name === 'ValidationException' &&
        /key.*schema|mismatch for key/i.test(messageOf(cause))
      )
        throw new Error(`table ${this.name} has another key. It needs ${WANTED_KEY}.`, { cause });
      if ((cause as Error).name !== 'ResourceNotFoundException') throw cause;
      const advice = 'Call createTable(client, { table }) from leasekit/dynamodb once.';
      throw new Error(`table ${this.name} does not exist or is not ready. ${advice}`, { cause });
    }
  }
}

interface Placeholders {
  ExpressionAttributeNames: Record<string, string>;
  ExpressionAttributeValues: Item | undefined;
}

/** Declares each `#name` that the expressions use. DynamoDB reserves many words, and refuses unused names. */
function expressions<Texts extends Record<string, string>>(
  texts: Texts,
  values?: Item,
): Texts & Placeholders {
  const used = Object.values(texts).join(' ').match(/#\w+/g) ?? [];
  const names = Object.fromEntries(used.map((placeholder) => [placeholder, placeholder.slice(1)]));
  return { ...texts, ExpressionAttributeNames: names, ExpressionAttributeValues: values };
}

function conditionOn(stamp: string | undefined): { ConditionExpression: string } & Placeholders {
  if (stamp === undefined)
    return expressions({ ConditionExpression: `attribute_not_exists(#${KEY_ATTRIBUTE})` });
  if (stamp === UNREADABLE) {
    const hasStamp = 'attribute_type(#writes, :number) AND attribute_type(#token, :text)';
    return expressions(
      { ConditionExpression: `attribute_exists(#${KEY_ATTRIBUTE}) AND NOT (${hasStamp})` },
      { ':number': { S: 'N' }, ':text': { S: 'S' } },
    );
  }
  const colon = stamp.indexOf(':');
  return expressions(
    { ConditionExpression: '#writes = :writes AND #token = :token' },
    { ':writes': { N: stamp.slice(0, colon) }, ':token': { S: stamp.slice(colon + 1) } },
  );
}
