// Installs what is missing. Each argument is a program or a folder with a package.json:
//   node scripts/install.mjs               every program
//   node scripts/install.mjs . bench redis the npm packages of the root and of bench/, and Redis
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { installPackages, installPrograms } from './missing.mjs';
import { programs, root } from './programs.mjs';
import { fail } from './run.mjs';

const known = Object.keys(programs);
const wanted = process.argv.length > 2 ? process.argv.slice(2) : known;
const folders = wanted.filter((name) => !known.includes(name));
const unknown = folders.find((folder) => !existsSync(resolve(root, folder, 'package.json')));
if (unknown)
  fail(`"${unknown}" is neither a program (${known.join(', ')}) nor a folder with a package.json.`);

for (const folder of folders) installPackages(folder);
installPrograms(wanted.filter((name) => known.includes(name)));
