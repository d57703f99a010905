import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { root } from '../programs.mjs';
import { readPage } from './page.mjs';

function faultOf(page, target) {
  if (URL.canParse(target)) return undefined;
  const [file, anchor] = target.split('#').map(decodeURIComponent);
  const path = file ? join(file.startsWith('/') ? root : dirname(page.path), file) : page.path;
  if (!existsSync(path)) return 'no such file';
  if (anchor && path.endsWith('.md') && !readPage(path).anchors.has(anchor)) return 'no such heading';
  return undefined;
}

/** One message for each relative link that leads nowhere. */
export function linkErrors(page) {
  return page.links.flatMap(({ line, target }) => {
    const fault = faultOf(page, target);
    return fault ? [`${page.path}:${line}: broken link to ${target}: ${fault}`] : [];
  });
}
