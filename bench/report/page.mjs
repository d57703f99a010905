import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, machine, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { programPath, programs, root } from '../../scripts/programs.mjs';
import { renderTables } from './tables.mjs';

const docs = join(root, 'docs');

function serverVersion(name) {
  const banner = execFileSync(programPath(name), ['--version'], { encoding: 'utf8' });
  return `${programs[name].debian} ${banner.match(/\d+(\.\d+)+/)[0]}`;
}

const packageVersion = (folder) => (name) => {
  const { version } = JSON.parse(
    readFileSync(join(root, folder, 'node_modules', name, 'package.json'), 'utf8'),
  );
  return `${name} ${version}`;
};

function conditions(suite) {
  const model = cpus()[0]?.model ?? 'unknown';
  const cores = `${availableParallelism()} cores${model === 'unknown' ? '' : ` (${model})`}`;
  const hardware = `${type()} ${machine()}, ${cores}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  const { servers, clients, peers = [] } = suite.versions;
  const ours = [
    `Node.js ${process.versions.node}`,
    ...servers.map(serverVersion),
    ...clients.map(packageVersion('.')),
  ];
  const theirs = peers.length > 0 ? ` Peers: ${peers.map(packageVersion('bench')).join(', ')}.` : '';
  return `<sub>\`npm run bench -- ${suite.name}\` on ${hardware}. ${ours.join(', ')}.${theirs}</sub>`;
}

function saveChart({ file, description, draw }, tables) {
  writeFileSync(join(docs, file), draw(tables, description));
  return `![${description}](${file})`;
}

/** Replaces the suite's block in docs/performance.md, and draws its chart. */
export function publish(suite, tables) {
  const path = join(docs, 'performance.md');
  const [open, close] = [`<!-- bench:${suite.name} -->`, `<!-- /bench:${suite.name} -->`];
  const page = readFileSync(path, 'utf8');
  const [start, end] = [page.indexOf(open), page.indexOf(close)];
  if (start < 0 || end < start) throw new Error(`docs/performance.md lacks the markers ${open} and ${close}`);
  const chart = suite.chart ? [saveChart(suite.chart, tables)] : [];
  const block = [open, ...chart, renderTables(tables), conditions(suite), close].join('\n\n');
  writeFileSync(path, page.slice(0, start) + block + page.slice(end + close.length));
  // Biome aligns the tables, and `npm test` checks that it has.
  execFileSync('npx', ['biome', 'format', '--write', path], { cwd: root, stdio: 'ignore' });
}
