export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** By nearest rank. */
export function percentile(numbers, percent) {
  return Float64Array.from(numbers).sort()[Math.ceil((numbers.length * percent) / 100) - 1];
}

export const median = (numbers) => percentile(numbers, 50);
export const highest = (numbers) => percentile(numbers, 100);

/** Events a second in a sliding window, as [the window's end in ms, rate]. The times count from 0. */
export function rateOverTime(times, { untilMs, windowMs, stepMs }) {
  const points = [];
  for (let end = windowMs; end <= untilMs; end += stepMs) {
    const count = times.filter((time) => time >= end - windowMs && time < end).length;
    points.push([end, (count * 1000) / windowMs]);
  }
  return points;
}
