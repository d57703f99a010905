// Runs one set-up in a process of its own, so that two can use two cores.
import { runSetup } from './run.ts';

const outcome = await runSetup(JSON.parse(process.argv[2]), (soFar) => process.send({ outcome: soFar }));
process.send({ outcome, done: true }, () => process.exit());
