/** What V8 spends on a record besides its characters: the object, its times, its stamp and its table slots. */
const OVERHEAD_BYTES = 300;
const WIDE = /[\u0100-\uffff]/;

/**
 * V8 keeps text at one byte a character, or at two if any is outside Latin-1. Until something searches it,
 * joined text is a tree of its pieces, which is far larger and holds whatever they were cut from. This
 * search makes it one piece.
 */
const bytesOf = (text: string): number => (WIDE.test(text) ? 2 * text.length : text.length);

/** The heap that a record takes. Measuring it also compacts its text, so measure whatever is kept. */
export function footprint(name: string, data: string): number {
  return bytesOf(name) + bytesOf(data) + OVERHEAD_BYTES;
}
