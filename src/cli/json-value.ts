import { EncodedValue } from '../index.ts';

function tagged($type: string, value?: unknown): unknown {
  return { $type, value };
}

/** A cached value as JSON. What JSON would drop or blur becomes `{ $type, value }`. */
export function toJsonValue(value: unknown): unknown {
  if (value === undefined) return tagged('undefined');
  if (typeof value === 'bigint') return tagged('BigInt', String(value));
  if (Object.is(value, -0)) return tagged('Number', '-0');
  if (typeof value === 'number' && !Number.isFinite(value)) return tagged('Number', String(value));
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return Array.from(value, toJsonValue);
  if (value instanceof EncodedValue) return tagged(value.type, toJsonValue(value.value));
  if (value instanceof Date) return tagged('Date', value.toJSON());
  if (Buffer.isBuffer(value)) return tagged('Buffer', value.toString('base64'));
  if (value instanceof Map || value instanceof Set || ArrayBuffer.isView(value)) {
    return tagged(value.constructor.name, Array.from(value as Iterable<unknown>, toJsonValue));
  }
  const fields = Object.fromEntries(Object.entries(value).map(([name, field]) => [name, toJsonValue(field)]));
  return Object.hasOwn(fields, '$type') ? tagged('Object', fields) : fields;
}
