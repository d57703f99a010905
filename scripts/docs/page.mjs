import { readFileSync } from 'node:fs';
import Slugger from 'github-slugger';
import MarkdownIt from 'markdown-it';

const markdown = new MarkdownIt({ html: true });

function linksIn(token) {
  if (token.type.startsWith('html_')) {
    return [...token.content.matchAll(/\b(?:href|src)="([^"]+)"/g)].map((match) => match[1]);
  }
  const own = token.attrGet('href') ?? token.attrGet('src');
  return own ? [own] : (token.children ?? []).flatMap(linksIn);
}

/** A Markdown file's TypeScript examples, links and heading anchors. Lines count from 1. */
export function readPage(path) {
  const tokens = markdown.parse(readFileSync(path, 'utf8'), {});
  const slugger = new Slugger();
  const page = { path, examples: [], links: [], anchors: new Set() };
  let line = 1;
  for (const [index, token] of tokens.entries()) {
    if (token.map) line = token.map[0] + 1;
    if (token.type === 'fence' && /^(ts|typescript)(\s|$)/.test(token.info.trim())) {
      page.examples.push({ line: line + 1, code: token.content });
    }
    if (token.type === 'heading_open') {
      const parts = tokens[index + 1].children.filter(
        ({ type }) => type === 'text' || type === 'code_inline',
      );
      page.anchors.add(slugger.slug(parts.map((part) => part.content).join('')));
    }
    page.links.push(...linksIn(token).map((target) => ({ line, target })));
  }
  return page;
}
