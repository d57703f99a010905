import { fail, say } from '../scripts/run.mjs';
import { publish } from './report/page.mjs';
import { renderTables } from './report/tables.mjs';
import { measureSuite } from './runner/measure.mjs';
import { readOptions } from './runner/options.mjs';
import { select } from './runner/select.mjs';
import { suites } from './suites/index.mjs';

function list(chosen) {
  for (const { name, tables } of chosen) {
    console.log(name);
    for (const { rows, contenders } of tables) {
      console.log(`  contenders: ${contenders.map(({ id }) => id).join(', ')}`);
      for (const { id, lines } of rows)
        console.log(`    ${id}: ${lines.map(({ label }) => label).join('; ')}`);
    }
  }
}

async function measure(chosen, options) {
  const failures = [];
  for (const suite of chosen) {
    const startedAt = performance.now();
    const tables = await measureSuite(suite, options);
    const results = tables.flatMap(({ rows }) => rows.flatMap((row) => [...row.results.values()]));
    failures.push(...results.filter(({ error }) => error).map(({ name }) => name));
    console.log(`\n## ${suite.name}\n\n${renderTables(tables)}\n`);
    if (options.publishes) publish(suite, tables);
    say(`${suite.name} took ${Math.round((performance.now() - startedAt) / 1000)} s`);
  }
  say(options.publishes ? 'Wrote docs/performance.md' : 'A partial run: nothing was written');
  if (failures.length > 0) fail(`Failed:\n  ${failures.join('\n  ')}`);
}

const options = readOptions();
const chosen = select(suites, options);
if (options.list) list(chosen);
else await measure(chosen, options);
