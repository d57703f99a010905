import assert from 'node:assert/strict';
import { highest, sum } from '../runner/statistics.mjs';
import { drive } from './drive.mjs';

/** Every process counts on one key. The last count must equal the number of calls. */
export const hotCounter = {
  async start({ open, inFlight }) {
    const increment = await open();
    return {
      async run(key, ms) {
        let top = 0;
        function check(count) {
          top = Math.max(top, count);
          return count > 0;
        }
        return { ...(await drive({ call: () => increment(key), check }, { inFlight, ms })), top };
      },
    };
  },
  async conduct(team, { round, roundMs }) {
    const runs = await team.all('run', `hot:${round}`, 2 * roundMs);
    const of = (figure) => runs.map((run) => run[figure]);
    assert.equal(highest(of('top')), sum(of('done')), 'Counts were lost or doubled');
    return { rate: (sum(of('done')) * 1000) / highest(of('elapsedMs')) };
  },
};
