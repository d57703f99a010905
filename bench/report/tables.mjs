import { median } from '../runner/statistics.mjs';

/** One figure of a row, for each contender that gave it or failed. */
export function cellsOf({ contenders }, { results }, { figure, combine = median }) {
  return contenders.flatMap(({ id, label, kind }) => {
    const { error, rounds = [] } = results.get(id) ?? {};
    if (error) return { id, label, kind, failed: true };
    const values = rounds.flatMap((figures) => figures[figure] ?? []);
    return values.length > 0 ? { id, label, kind, value: combine(values) } : [];
  });
}

export const markdownTable = ([head, ...body]) =>
  [head, head.map(() => '---'), ...body].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

const outcome = ({ met }) => (met === undefined ? '–' : met ? 'met' : '**missed**');

function renderTable(table) {
  const lines = table.rows.flatMap((row) =>
    row.lines.map((line) => {
      const cells = cellsOf(table, row, line);
      const verdicts = (line.targets ?? []).flatMap((target) => target(cells, line.unit) ?? []);
      return { ...line, cells, verdicts };
    }),
  );
  const figureColumn = ({ id, label }) => [
    label,
    ({ cells, unit }) => {
      const cell = cells.find((cell) => cell.id === id);
      return !cell ? '–' : cell.failed ? 'failed' : unit(cell.value);
    },
  ];
  const verdictColumn = ([head, text]) => [head, ({ verdicts }) => verdicts.map(text).join('<br>')];
  const verdictTexts = [
    ['Measured', ({ measured }) => measured],
    ['Target', ({ target }) => target],
    ['Result', outcome],
  ];
  const columns = [
    [table.title, ({ label }) => label],
    ...table.contenders.map(figureColumn),
    ...(lines.some(({ verdicts }) => verdicts.length > 0) ? verdictTexts.map(verdictColumn) : []),
  ];
  const body = lines.map((line) => columns.map(([, text]) => text(line)));
  return markdownTable([columns.map(([head]) => head), ...body]);
}

export const renderTables = (tables) => tables.map(renderTable).join('\n\n');
