import { expect, test } from 'vitest';
import { judge } from './soak/flatness.ts';
import { allowances } from './soak/gauges.ts';

const isFlat = (level: (sample: number) => number) =>
  judge(
    Array.from({ length: 60 }, (_, sample) => level(sample)),
    allowances['heap MiB'],
  ).flat;

test('a slow leak is not flat', () => {
  expect(isFlat((sample) => 45 + sample / 10)).toBe(false);
});

test('a sawtooth and a last burst are flat', () => {
  expect(isFlat((sample) => 45 + (sample % 5))).toBe(true);
  expect(isFlat((sample) => (sample > 56 ? 90 : 45))).toBe(true);
});
