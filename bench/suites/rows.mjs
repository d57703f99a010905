// A suite has tables; a table has contenders (its columns) and rows; a row runs one workload and
// shows one line for each figure. A row may also have:
//   settings  for the workload and the contenders; a contender's own `settings` override them
//   quick     settings that replace those under --quick
//   needs     servers besides the contender's
//   rounds    in place of five; or `once`: one run of each contender alone, with no warm-up
import { perSecond } from '../report/units.mjs';

export const line = (figure, label, unit, ...targets) => ({ figure, label, unit, targets });

/** A row that shows operations a second. */
export const rateRow = (id, label, workload, settings, ...targets) => ({
  id,
  workload,
  settings: { keys: 10_000, inFlight: 256, ...settings },
  quick: { keys: Math.min(settings.keys ?? 2000, 2000) },
  lines: [line('rate', label, perSecond, ...targets)],
});
