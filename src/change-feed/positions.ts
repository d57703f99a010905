// Places in PostgreSQL's log, and in its order of transactions.

/** Reads a log position such as `16/B374D848`. */
export function parseLsn(text: string): bigint {
  const [high, low] = text.split('/');
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

/**
 * Which of `xids` a snapshot (`xmin:xmax:running,...`) does not show as ended. The log gives only the low 32
 * bits of an id and a snapshot all 64, so they are compared on a circle, as PostgreSQL itself does.
 */
export function stillRunning(xids: Iterable<number>, snapshot: string): number[] {
  const lowBits = (text: string): number => Number(BigInt.asIntN(32, BigInt(text)));
  const [, xmax = '', list = ''] = snapshot.split(':');
  const horizon = lowBits(xmax);
  const running = new Set(list === '' ? [] : list.split(',').map(lowBits));
  return [...xids].filter((xid) => ((xid - horizon) | 0) >= 0 || running.has(xid | 0));
}
