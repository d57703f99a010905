import { checkBoolean, checkOptionNames, describe } from '../common/checks.ts';
import { ArgumentError, OptionError } from '../errors.ts';
import { checkFenceValue } from './fence.ts';

const PLACEHOLDER = 'leasekitFence';
// SET is a reserved word, so on its own it can only start the clause.
const SET_CLAUSE = /(?<![\w#:.])SET(?!\w)/i;

export interface FenceOptions {
  /** The item's attribute that holds the highest fence seen. Default `fence`. */
  attribute?: string;
  /** Set it for a `DynamoDBDocumentClient`, which takes plain numbers. */
  document?: boolean;
}

/** The input of a put, update or delete, or of one part of a transaction. */
export interface FencedWrite {
  TableName: string | undefined;
  Item?: Record<string, unknown> | undefined;
  Key?: Record<string, unknown> | undefined;
  UpdateExpression?: string | undefined;
  ConditionExpression?: string | undefined;
  ReturnValues?: string | undefined;
  ExpressionAttributeNames?: Record<string, string> | undefined;
  ExpressionAttributeValues?: Record<string, unknown> | undefined;
}

/**
 * A copy of `input` that DynamoDB refuses, with a `ConditionalCheckFailedException`, if the item has seen a
 * higher fence. A put or an update also records this fence in the item. Your own condition still applies,
 * and so does an earlier fence on another attribute.
 */
export function withFence<Input extends FencedWrite>(
  input: Input,
  fence: number,
  options: FenceOptions = {},
): Input & { ConditionExpression: string } {
  if (!input?.Item && !input?.Key) {
    const wanted = 'the input of a put, update or delete, with an Item or a Key';
    throw new ArgumentError(`withFence needs ${wanted}; got ${describe(input)}.`);
  }
  checkFenceValue(fence);
  checkOptionNames(options, ['attribute', 'document']);
  const { attribute = 'fence', document = false } = options;
  if (typeof attribute !== 'string' || attribute === '') {
    throw new OptionError('attribute', `must be a non-empty string; got ${describe(attribute)}.`);
  }
  checkBoolean('document', document);
  // A document client would store the other form as a map, which no later fence can be compared with.
  if (!document && Object.values(input.Item ?? input.Key ?? {}).some(isPlainKey)) {
    throw new OptionError('document', 'must be true for the input of a DynamoDBDocumentClient, as this is.');
  }
  const value = document ? fence : { N: String(fence) };
  const { Item, UpdateExpression, ConditionExpression } = input;
  const id = freePlaceholder(input);
  const condition = `attribute_not_exists(#${id}) OR #${id} <= :${id}`;
  return {
    ...input,
    // An update without an expression looks just like a delete. Both get one, and the SDK sends none with a delete.
    ...(Item
      ? { Item: { ...Item, [attribute]: value } }
      : { UpdateExpression: settingFence(id, UpdateExpression) }),
    ConditionExpression: ConditionExpression
      ? `(${condition}) AND ${grouped(ConditionExpression)}`
      : condition,
    ExpressionAttributeNames: { ...input.ExpressionAttributeNames, [`#${id}`]: attribute },
    ExpressionAttributeValues: { ...input.ExpressionAttributeValues, [`:${id}`]: value },
  };
}

function isPlainKey(value: unknown): boolean {
  return ['string', 'number', 'bigint'].includes(typeof value) || ArrayBuffer.isView(value);
}

/** Reusing the placeholder of an earlier fence would replace its check. */
function freePlaceholder({ ExpressionAttributeNames: names }: FencedWrite): string {
  let id = PLACEHOLDER;
  for (let count = 2; names?.[`#${id}`] !== undefined; count++) id = `${PLACEHOLDER}${count}`;
  return id;
}

function settingFence(id: string, update = ''): string {
  const set = `SET #${id} = :${id}`;
  return SET_CLAUSE.test(update) ? update.replace(SET_CLAUSE, `${set}, `) : `${set} ${update}`.trimEnd();
}

/** DynamoDB refuses redundant parentheses, so only an OR outside all of them gets a pair. */
function grouped(condition: string): string {
  let depth = 0;
  for (const [token] of condition.matchAll(/[()]|[\w#:.]+/g)) {
    if (token === '(') depth++;
    else if (token === ')') depth--;
    else if (depth === 0 && token.toUpperCase() === 'OR') return `(${condition})`;
  }
  return condition;
}
