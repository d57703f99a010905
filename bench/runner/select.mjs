import { fail } from '../../scripts/run.mjs';

function matcher(patterns = '*') {
  const choices = patterns.split(',').map((pattern) => pattern.trim().replace(/[^\w*]/g, '\\$&'));
  const expression = new RegExp(`^(${choices.join('|').replaceAll('*', '.*')})$`, 'i');
  return (id) => expression.test(id);
}

/** The suites, cut down to the rows and contenders that were asked for. A row's figure also selects it. */
export function select(suites, { names, row, only }) {
  const known = suites.map(({ name }) => name);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown) fail(`There is no suite "${unknown}". Choose from: ${known.join(', ')}`);

  const [wantsRow, wantsContender] = [matcher(row), matcher(only)];
  const narrowRow = (row) => ({
    ...row,
    lines: row.lines.filter(({ figure }) => wantsRow(row.id) || wantsRow(figure)),
  });
  const narrowTable = (table) => ({
    ...table,
    contenders: table.contenders.filter(({ id }) => wantsContender(id)),
    rows: table.rows.map(narrowRow).filter(({ lines }) => lines.length > 0),
  });
  const hasWork = ({ rows, contenders }) => rows.length > 0 && contenders.length > 0;
  const chosen = suites
    .filter(({ name }) => names.length === 0 || names.includes(name))
    .map((suite) => ({ ...suite, tables: suite.tables.map(narrowTable).filter(hasWork) }))
    .filter(({ tables }) => tables.length > 0);
  if (chosen.length === 0) fail('No row and contender match. --list names them.');
  return chosen;
}
