export interface Verdict {
  early: number;
  late: number;
  flat: boolean;
}

/** How far a gauge may rise: a share of its early level, plus a fixed amount. */
export interface Allowance {
  share: number;
  plus: number;
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** Compares the medians of the first and last third, which a burst or a sawtooth does not move. */
export function judge(samples: number[], { share, plus }: Allowance): Verdict {
  const third = Math.ceil(samples.length / 3);
  const [early, late] = [median(samples.slice(0, third)), median(samples.slice(-third))];
  return { early, late, flat: late <= early * (1 + share) + plus };
}
