// Builds dist/ from nothing, so that no file of a deleted module is shipped.
import { chmodSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './programs.mjs';
import { runTool } from './run.mjs';

rmSync(join(root, 'dist'), { recursive: true, force: true });
runTool('tsc', ['-p', 'tsconfig.json']);
const { bin } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
chmodSync(join(root, bin.leasekit), 0o755);
