// Runs the example as `npm run shop` does, so it needs dist/ and the example's packages, which `npm test` makes.
// SHOP_SCREENSHOT=docs/shop.png renews the picture in the docs.
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { programPath } from '../scripts/programs.mjs';
import { type Child, startChild } from './support/child.ts';
import { type PostgresAccess, postgresAccess } from './support/postgres-server.ts';
import { until } from './support/until.ts';

const offline = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];
const servers = {};
const pageErrors = [];
let shop: Child;
let database: PostgresAccess;
let browser: Browser;
let page: Page;

beforeAll(async () => {
  shop = startChild(new URL('../examples/shop/start.js', import.meta.url));
  const failed = shop.exited.then(() => Promise.reject(new Error(`The shop ended:\n${shop.output()}`)));
  await Promise.race([failed, until('the shop to open', () => shop.output().includes('psql'), 90_000)]);
  for (const [, name, url, pid] of shop.output().matchAll(/Server (\w) +(\S+) +\(pid (\d+)/g)) {
    servers[name] = { url, pid: Number(pid) };
  }
  database = postgresAccess(Number(/psql \S+:(\d+)/.exec(shop.output())[1]));
  browser = await chromium.launch({ executablePath: programPath('chromium'), args: offline });
  page = await browser.newPage({ viewport: { width: 960, height: 600 }, deviceScaleFactor: 1.5 });
  page.on('pageerror', (error) => pageErrors.push(error));
  await page.goto(servers.A.url);
}, 150_000);
afterAll(() => Promise.all([browser?.close(), shop?.kill()]));

const text = (selector) => page.locator(selector).allTextContents();
const prices = () => text('#A .price, #B .price');
const send = (name, method, path, body) =>
  fetch(servers[name].url + path, {
    method,
    headers: { 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
  });

/** Presses a button and gives the line that it adds to the log. */
async function press(name) {
  const lines = (await text('#log li')).length;
  await page.getByRole('button', { name }).click();
  await page.locator('#log li').nth(lines).waitFor();
  return (await text('#log li'))[0];
}

test('both servers show the price from memory, after one query', async () => {
  await expect.poll(() => text('.source')).toEqual(['memory', 'memory']);
  expect([await prices(), await text('#queries')]).toEqual([['$49.00', '$49.00'], ['1']]);
});

test('a price change through write shows on both servers', async () => {
  expect(await press('Raise the price')).toContain('$54.00');
  await expect.poll(prices).toEqual(['$54.00', '$54.00']);
});

test('a change by plain SQL shows up through the feed', async () => {
  await press('Lower the price');
  await expect.poll(prices).toEqual(['$51.00', '$51.00']);
});

test('an order is counted by the leader', async () => {
  expect(await press('Buy one')).toContain('charged $51.00');
  await expect.poll(() => text('#takings')).toEqual(['1 order, $51.00']);
});

test('a herd on a cold cache makes one query', async () => {
  expect(await press('Send a herd')).toMatch(/^200 requests to both servers made 1 query:/);
  expect(pageErrors).toEqual([]);
  await page.mouse.move(0, 0);
  if (process.env.SHOP_SCREENSHOT)
    await page.screenshot({ path: process.env.SHOP_SCREENSHOT, fullPage: true });
});

test('the page fits a phone', async () => {
  await page.setViewportSize({ width: 360, height: 700 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
});

test('a product page may be kept for the time that its entry has left, and shows its name as text', async () => {
  await database.query("INSERT INTO products VALUES (3, '<i>Tea & cake</i>', 700)");
  const maxAge = async () => {
    const response = await fetch(`${servers.B.url}/products/3`);
    return Number(/^max-age=(\d+)$/.exec(response.headers.get('Cache-Control'))[1]);
  };
  const first = await until('a cached page', maxAge);
  expect(first).toBeLessThanOrEqual(300);
  await page.goto(`${servers.B.url}/products/3`);
  expect(await text('h1, .price')).toEqual(['<i>Tea & cake</i>', '$7.00']);
  await expect.poll(maxAge).toBeLessThan(await until('a cached page', maxAge));
});

test('the other server has a new price as soon as the change returns', async () => {
  for (const cents of [100, 200, 300]) {
    await send('A', 'PUT', '/products/2/price', { cents });
    for (let read = 0; read < 3; read++) {
      expect(await (await fetch(`${servers.B.url}/products/2`)).json()).toMatchObject({ cents });
    }
  }
});

test('checkout charges what the database says, even while the cache is behind', async () => {
  const [{ pid }] = await database.query<{ pid: number }>(
    'SELECT active_pid AS pid FROM pg_replication_slots',
  );
  const view = async () => (await fetch(`${servers.B.url}/products/2`)).json();
  // The process that sends the log to the feed.
  process.kill(pid, 'SIGSTOP');
  onTestFinished(() => void process.kill(pid, 'SIGCONT'));
  await until('the price to be cached', async () => (await view()).source === 'memory');
  await database.query('UPDATE products SET cents = 777 WHERE id = 2');
  expect(await (await send('B', 'POST', '/checkout', { id: 2 })).json()).toMatchObject({ cents: 777 });
});

test.each([
  ['GET', '/products/99', undefined, 404],
  ['GET', '/products/kettle', undefined, 400],
  ['PUT', '/products/1/price', { cents: -5 }, 400],
  ['PUT', '/products/99/price', { cents: 5 }, 404],
  ['POST', '/checkout', { id: 99 }, 404],
])('%s %s %o gives %i', async (method, path, body, status) => {
  expect((await send('A', method, path, body)).status).toBe(status);
});

test('when the leader is killed, the other server takes over the job and the feed', async () => {
  const takings = async () => (await database.query('SELECT server, fence::float8 FROM takings'))[0];
  const before = await takings();
  const survivor = before.server === 'A' ? 'B' : 'A';
  process.kill(servers[before.server].pid, 'SIGKILL');
  await page.goto(servers[survivor].url);
  await database.query('UPDATE products SET cents = 1234 WHERE id = 1');
  await expect.poll(() => text(`#${survivor} .price`)).toEqual(['$12.34']);
  await expect.poll(takings).toMatchObject({ server: survivor });
  expect((await takings()).fence).toBeGreaterThan(before.fence);
  expect(await text(`#${before.server} .source`)).toEqual(['down']);

  process.kill(servers[survivor].pid, 'SIGTERM');
  await expect.poll(() => shop.output()).toContain(`Server ${survivor} has ended`);
});
