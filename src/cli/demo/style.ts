import { styleText } from 'node:util';
import { hasColor, print } from '../output.ts';

export type Color = 'bold' | 'dim' | 'red' | 'green' | 'cyan';

export function paint(color: Color, text: string): string {
  return hasColor() ? styleText(color, text, { validateStream: false }) : text;
}

export function printHeading(title: string, ...story: string[]): void {
  print(`\n${paint('bold', paint('cyan', title))}`);
  for (const line of story) print(`   ${line}`);
}

/** Green or red by what was measured, whichever cache it was. */
export function judged(isGood: boolean, text: string): string {
  return paint(isGood ? 'green' : 'red', text);
}

export function count(amount: number): string {
  return Math.round(amount).toLocaleString('en-US');
}

export function milliseconds(ms: number): string {
  if (ms < 0.1) return '<0.1 ms';
  return `${ms < 10 ? ms.toFixed(1) : count(ms)} ms`;
}

/** Anything above zero shows. */
export function bar(share: number, width: number): string {
  return ('█'.repeat(Math.round(share * width)) || (share > 0 ? '▏' : '')).padEnd(width);
}
