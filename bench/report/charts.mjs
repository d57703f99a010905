// Charts have no background, and use only mid-tones, which read on a light page and on a dark one.
import { cellsOf } from './tables.mjs';
import { compact, perSecond } from './units.mjs';

const width = 760;
const ink = '#767e89';
const [blue, green, orange, purple] = ['#2f81f7', '#2a9d68', '#d9730d', '#a371f7'];

function element(name, attributes, content = '') {
  const text = (value) => (typeof value === 'number' ? +value.toFixed(1) : value);
  const pairs = Object.entries(attributes).map(([key, value]) => ` ${key}="${text(value)}"`);
  return `<${name}${pairs.join('')}>${content}</${name}>`;
}

const label = (x, y, text, style) => element('text', { x, y, ...style }, text.replaceAll('`', ''));
const bold = { 'font-weight': 600 };
const toTheLeft = { 'text-anchor': 'end' };

function svg(height, description, parts) {
  const frame = { xmlns: 'http://www.w3.org/2000/svg', viewBox: `0 0 ${width} ${height}`, width, height };
  const style = { fill: ink, 'font-family': 'system-ui, sans-serif', 'font-size': 13, role: 'img' };
  const content = ['', element('title', {}, description), ...parts, ''].join('\n');
  return `${element('svg', { ...frame, ...style }, content)}\n`;
}

function barPanel(table, row, left, top) {
  const [line] = row.lines;
  const cells = cellsOf(table, row, line).filter(({ failed }) => !failed);
  const longest = Math.max(...cells.map(({ value }) => value));
  const bars = cells
    .sort((a, b) => b.value - a.value)
    .flatMap(({ label: name, kind, value }, index) => {
      const [x, y, length] = [left + 122, top + 14 + index * 24, (value / longest) * 180];
      const text = kind === 'ours' ? { fill: blue, ...bold } : {};
      const paint = kind === 'ours' ? { fill: blue } : { opacity: 0.5 };
      return [
        label(x - 8, y + 13, name, { ...toTheLeft, ...text }),
        element('rect', { x, y, width: length, height: 17, rx: 3, ...paint }),
        label(x + length + 6, y + 13, perSecond(value), text),
      ];
    });
  return [label(left + 4, top, line.label, { ...bold, 'font-size': 14 }), ...bars];
}

/** A panel of bars for each of the named rows of the first table, two abreast. */
export const barChart = (ids) => (tables, description) => {
  const [table] = tables;
  const panelHeight = table.contenders.length * 24 + 44;
  const panels = table.rows
    .filter(({ id }) => ids.includes(id))
    .map((row, i) => barPanel(table, row, (i % 2) * (width / 2), 20 + Math.floor(i / 2) * panelHeight));
  return svg(Math.ceil(panels.length / 2) * panelHeight, description, panels.flat());
};

/** Each contender's `timeline` in the first row, on a logarithmic scale. */
export function timelineChart([{ contenders, rows }], description) {
  const [left, right, top, bottom] = [48, width - 16, 72, 320];
  const colors = [blue, green, purple, orange];
  const series = contenders.map(({ id, label }, index) => {
    const points = rows[0].results.get(id).rounds[0]?.timeline ?? [];
    return { name: label, points, color: colors[index] };
  });
  const all = series.flatMap(({ points }) => points);
  const lastMs = Math.max(1000, ...all.map(([ms]) => ms));
  const decades = Math.ceil(Math.log10(Math.max(10, ...all.map(([, rate]) => rate))));
  const x = (ms) => left + (ms / lastMs) * (right - left);
  const y = (rate) => bottom - (Math.log10(Math.max(1, rate)) / decades) * (bottom - top);

  const parts = [label(4, 18, `${description} (logarithmic scale)`, { ...bold, 'font-size': 14 })];
  for (let rate = 1; rate <= 10 ** decades; rate *= 10) {
    parts.push(element('path', { d: `M${left} ${y(rate).toFixed(1)}H${right}`, stroke: ink, opacity: 0.3 }));
    parts.push(label(left - 8, y(rate) + 4, compact(rate), toTheLeft));
  }
  for (let ms = 0; ms <= lastMs; ms += 2000)
    parts.push(label(x(ms), bottom + 20, `${ms / 1000} s`, { 'text-anchor': 'middle' }));
  let legendX = left;
  for (const { name, points, color } of series) {
    const path = points.map(([ms, rate]) => `${x(ms).toFixed(1)},${y(rate).toFixed(1)}`).join(' ');
    const stroke = { stroke: color, 'stroke-width': 2.5, 'stroke-linejoin': 'round' };
    parts.push(element('polyline', { points: path, fill: 'none', ...stroke }));
    parts.push(element('path', { d: `M${legendX} 43h16`, ...stroke }));
    parts.push(label(legendX + 22, 47, name, { fill: color }));
    legendX += 46 + name.length * 6.6;
  }
  return svg(bottom + 30, description, parts);
}
