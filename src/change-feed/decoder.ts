// Turns the log's bytes into messages, and says when a row's values cannot be trusted. No I/O.
import type { Pgoutput } from 'pg-logical-replication';
import { messageOf } from '../errors.ts';

/** Gives the function that turns a type's text into a value. */
export type Parsers = (type: number) => (text: string) => unknown;

/** Gives the type that queries report for a column's type, if the catalogue listed it when it was last read. */
export type BaseTypes = (type: number) => number | undefined;

export interface Decoded {
  readonly message: Pgoutput.Message;
  /** Why keys that are made from this message's rows could be wrong. */
  readonly doubt: string | undefined;
}

const TEXT_VALUE = 't'.charCodeAt(0);
const BYTE_ORDER_MARK = Buffer.from('\uFEFF');
const MARK_DROPPED = 'a value starts with a byte order mark, which the decoder drops';

/** The decoder drops the mark from the start of a value, which would give another row's key. */
function hasMarkedValue(data: Buffer): boolean {
  for (let at = data.indexOf(BYTE_ORDER_MARK); at >= 0; at = data.indexOf(BYTE_ORDER_MARK, at + 1)) {
    if (data[at - 5] === TEXT_VALUE) return true;
  }
  return false;
}

/** Decodes one stream. The plugin knows only pg's global parsers, so it is given those of the connection. */
export function decoderOver(
  plugin: { parse(data: Buffer): Pgoutput.Message },
  parsers: Parsers,
  baseTypeOf: BaseTypes,
): (data: Buffer) => Decoded {
  let doubt: string | undefined;

  // A parser that threw would end the stream, and again at each new start.
  function guardedParser({ name, typeOid, typeSchema }: Pgoutput.RelationColumn): (text: string) => unknown {
    return (text) => {
      // The log may describe a column before the catalogue is read again, so this is asked for each value.
      const base = baseTypeOf(typeOid >>> 0);
      // The log gives an empty schema to a domain over a built-in type.
      if (base === undefined && typeSchema === '') doubt = `the domain of the column ${name} is not known`;
      try {
        return parsers(base ?? typeOid)(text);
      } catch (error) {
        doubt = `the type parser of the column ${name} threw "${messageOf(error)}"`;
        return text;
      }
    };
  }

  return (data) => {
    doubt = hasMarkedValue(data) ? MARK_DROPPED : undefined;
    const message = plugin.parse(data);
    if (message.tag === 'relation') {
      // Only the replica identity reaches `keys` and `tags`.
      for (const column of message.columns) {
        column.parser = message.keyColumns.includes(column.name) ? guardedParser(column) : String;
      }
    }
    return { message, doubt };
  };
}
