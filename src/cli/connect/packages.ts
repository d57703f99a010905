import { createRequire } from 'node:module';
import { join } from 'node:path';
import { EXIT, Failure } from '../failure.ts';

/**
 * Loads the first of these packages that is installed beside leasekit, or else in the project around the
 * working directory, which is where it is when leasekit runs from npx or a global install.
 */
export function loadClient<Name extends string>(
  what: string,
  names: readonly Name[],
): [name: Name, module: unknown, version: () => string] {
  // The working directory may have been deleted, so it is asked for only if it is needed.
  for (const from of [() => import.meta.url, () => join(process.cwd(), 'package.json')]) {
    const require = createRequire(from());
    const name = names.find((candidate) => isInstalled(require, candidate));
    if (name) return [name, require(name), () => require(`${name}/package.json`).version];
  }
  const [first, ...others] = names;
  const alternatives = others.length > 0 ? ` (or ${others.join(', ')})` : '';
  throw new Failure(
    EXIT.unavailable,
    `No ${what} is installed, beside leasekit or in this project. Run: npm install ${first}${alternatives}`,
  );
}

function isInstalled(require: NodeJS.Require, name: string): boolean {
  try {
    require.resolve(name);
    return true;
  } catch {
    return false;
  }
}
