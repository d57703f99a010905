import type { Position } from '../store/contract.ts';

/** What has been invalidated. */
export interface Notice {
  readonly keys?: readonly string[];
  readonly tags?: readonly string[];
  readonly everything?: true;
}

export const EVERYTHING: Notice = { everything: true };

export interface Announcement extends Position {
  readonly notice: Notice;
  /** The announcer, on whose own channel it is acknowledged. Unknown if the message was unreadable. */
  readonly from: string | undefined;
}

/** `member` has applied every announcement of `epoch` up to `sequence`. */
export interface Acknowledgement extends Position {
  readonly member: string;
}

/** As an acknowledgement's epoch: the member has stopped serving, and its id will not be used again. */
export const GONE = 'gone';

export function channelOf(group: string, announcer: string): string {
  return `${group}:to:${announcer}`;
}

/** For acknowledgements that every announcer may be waiting for. */
export function commonChannel(group: string): string {
  return `${group}:to-all`;
}

/** A member sends this to itself on the group's channel, to learn that it can hear. */
export function encodeProbe(member: string): string {
  return `probe ${member}`;
}

export function encodeNotice(notice: Notice, from: string): string {
  return JSON.stringify({ v: 1, from, ...notice });
}

/** `undefined` if it is no announcement. One whose notice cannot be read is taken to be about everything. */
export function decodeAnnouncement(message: string): Announcement | undefined {
  const head = /^(\S+) (\d+) /.exec(message);
  if (!head) return undefined;
  const position = { epoch: head[1] as string, sequence: Number(head[2]) };
  try {
    const { v, from, keys = [], tags = [], everything } = JSON.parse(message.slice(head[0].length));
    const readable = v === 1 && Array.isArray(keys) && Array.isArray(tags) && !everything;
    return {
      ...position,
      notice: readable ? { keys, tags } : EVERYTHING,
      from: typeof from === 'string' ? from : undefined,
    };
  } catch {
    return { ...position, notice: EVERYTHING, from: undefined };
  }
}

export function encodeAcknowledgement({ member, epoch, sequence }: Acknowledgement): string {
  return `${member} ${epoch} ${sequence}`;
}

export function decodeAcknowledgement(message: string): Acknowledgement | undefined {
  const [, member, epoch, sequence] = /^(\S+) (\S+) (\d+)$/.exec(message) ?? [];
  return member && epoch ? { member, epoch, sequence: Number(sequence) } : undefined;
}
