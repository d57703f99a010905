import type { Client, Connection } from 'pg';
import type { Pgoutput } from 'pg-logical-replication';
import { connect } from './connection.ts';
import { type BaseTypes, type Decoded, decoderOver } from './decoder.ts';
import type { Settings } from './options.ts';
import { loadDecoder } from './peers.ts';

export interface Listener {
  readonly baseTypeOf: BaseTypes;
  accept(message: Pgoutput.Message, doubt: string | undefined): void;
  heartbeat(position: bigint): void;
}

const [DATA, HEARTBEAT, STATUS] = Buffer.from('wkr');
const DATA_HEADER_BYTES = 25;
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);
const ACKNOWLEDGE_EVERY_MS = 10;
const BEATS_PER_TIMEOUT = 4;
/** A server that is decoding a large transaction answers only every half time-out. */
const MAX_SILENT_BEATS = 2 * BEATS_PER_TIMEOUT;

/**
 * One replication connection. pg-logical-replication decodes the messages, but its service is not used: in
 * 2.5 it acknowledges one byte too many, which loses an adjacent transaction, and it lets heartbeats
 * overtake the changes that it has queued.
 */
export class Stream {
  readonly #client: Client;
  readonly #wire: Connection & { sendCopyFromChunk(chunk: Buffer): void };
  readonly #settings: Settings;
  readonly #life: AbortController;
  /** Zero tells the server nothing. */
  #acknowledged = 0n;
  #sending: NodeJS.Timeout | undefined;
  #silentBeats = 0;

  private constructor(client: Client, settings: Settings, life: AbortController) {
    this.#client = client;
    this.#wire = client.connection as never;
    this.#settings = settings;
    this.#life = life;
  }

  /** The connection lasts until `life` is aborted, and aborts `life` if it fails. */
  static async open(settings: Settings, life: AbortController): Promise<Stream> {
    const client = await connect(settings, {
      timeoutMs: settings.takeoverMs,
      lockWaitMs: settings.waitMs,
      config: { replication: 'database', query_timeout: 0 },
      signal: life.signal,
      onLost: (error) => life.abort(error),
    });
    // SQL_ASCII is never converted, only checked, and one byte that is not UTF-8 would end the stream.
    await client.query(
      `SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE getdatabaseencoding() = 'SQL_ASCII'`,
    );
    return new Stream(client, settings, life);
  }

  /** Parses a type's text as the application's own connections do. */
  parserOf(type: number): (text: string) => unknown {
    return this.#client.getTypeParser(type >>> 0);
  }

  /** Waits for the transactions that are open. The slot goes when this connection does. */
  async createTemporarySlot(slot: string): Promise<void> {
    await this.#client.query(
      `CREATE_REPLICATION_SLOT "${slot}" TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT`,
    );
  }

  /** Resolves once the server is sending, from where the slot was last acknowledged. */
  async start(slot: string, listener: Listener): Promise<void> {
    const publicationNames = [this.#settings.name];
    const plugin = new (await loadDecoder())({ protoVersion: 1, publicationNames, messages: true });
    const decode = decoderOver(plugin, (type) => this.parserOf(type), listener.baseTypeOf);
    const { signal } = this.#life;
    this.#wire.on('copyData', ({ chunk }: { chunk: Buffer }) => {
      try {
        if (!signal.aborted) this.#receive(chunk, decode, listener);
      } catch (error) {
        this.#life.abort(error);
      }
    });
    await new Promise((resolve) => {
      this.#wire.once('replicationStart', resolve);
      plugin
        .start(this.#client, slot, '0/0')
        .then(() => new Error('the server ended the stream'))
        .catch((error) => error)
        .then((reason) => resolve(this.#life.abort(reason)));
    });
    signal.throwIfAborted();
    const beats = setInterval(() => this.#beat(), this.#settings.takeoverMs / BEATS_PER_TIMEOUT);
    signal.addEventListener('abort', () => clearInterval(beats), { once: true });
  }

  /** Lets the server forget every transaction that committed before `position`. */
  acknowledge(position: bigint): void {
    if (position <= this.#acknowledged) return;
    this.#acknowledged = position;
    this.#sending ??= setTimeout(() => {
      this.#sending = undefined;
      this.#sendStatus(false);
    }, ACKNOWLEDGE_EVERY_MS).unref();
  }

  pause(): void {
    this.#wire.stream.pause();
  }

  resume(): void {
    this.#wire.stream.resume();
  }

  #receive(chunk: Buffer, decode: (data: Buffer) => Decoded, listener: Listener): void {
    this.#silentBeats = 0;
    if (chunk[0] === HEARTBEAT) {
      listener.heartbeat(chunk.readBigUInt64BE(1));
      if (chunk[17]) this.#sendStatus(false);
    } else if (chunk[0] === DATA) {
      const { message, doubt } = decode(chunk.subarray(DATA_HEADER_BYTES));
      listener.accept(message, doubt);
    }
  }

  /** Runs on a timer, since the server's own requests go unread while reading is paused. */
  #beat(): void {
    if (!this.#wire.stream.isPaused() && ++this.#silentBeats > MAX_SILENT_BEATS) {
      this.#life.abort(new Error('the replication connection has gone silent'));
    }
    this.#sendStatus(true);
  }

  #sendStatus(wantsReply: boolean): void {
    if (this.#life.signal.aborted) return;
    const status = Buffer.alloc(34, STATUS);
    // Written, flushed and applied.
    for (const offset of [1, 9, 17]) status.writeBigUInt64BE(this.#acknowledged, offset);
    status.writeBigInt64BE(BigInt(Date.now() - POSTGRES_EPOCH_MS) * 1000n, 25);
    status.writeUInt8(Number(wantsReply), 33);
    this.#wire.sendCopyFromChunk(status);
  }
}
