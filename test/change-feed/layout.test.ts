// Which releases share a follower, judged by what their keys and tags make of a made-up row.
import { expect, test } from 'vitest';
import { parseCoverage } from '../../src/change-feed/coverage.ts';
import { digest } from '../../src/common/digest.ts';
import { byId, openWorld, useServers } from './world.ts';

const servers = useServers();

async function openPosts() {
  const world = await openWorld(servers);
  await world.sql(`
    CREATE TABLE posts (id int PRIMARY KEY, title text, topics text[], days timestamptz[], doc jsonb, notes json[],
      starts date, ends date);
    ALTER TABLE posts REPLICA IDENTITY FULL;
    INSERT INTO posts VALUES (1, 'old', '{js}', '{epoch}',
      '{"author": {"id": "js"}, "topics": ["js"], "name": "JS", "link": "js", "keys": ["js"]}', ARRAY['{"on": "js"}'::json])`);
  const release = (keys) => world.follow({ tables: { posts: { cache: world.cache, keys } } });
  return { ...world, release };
}

async function expectBothServed(oldKeys, newKeys, key) {
  const { release, cache, sql, errors } = await openPosts();
  await release(oldKeys);
  const next = await release(newKeys);
  await cache.get(key, () => 'old');
  await sql("UPDATE posts SET title = 'new'");
  await next.caughtUp();
  expect(await cache.get(key, () => 'new')).toBe('new');
  expect((await (await release(newKeys)).status()).role).toBe('standing-by');
  expect(errors).toEqual([]);
}

// Both releases have the same source text here, as they do when the prefix is a constant beside the function.
test.each([
  ['an array', (v) => (row) => row.topics.map((topic) => `${v}:${topic}`), 'js'],
  ['an array beside the id', (v) => (row) => [`${row.id}`, ...row.topics.map((t) => `${v}:${t}`)], 'js'],
  [
    'the id, beside an array whose made-up element throws',
    (v) => (row) => [`${v}:${row.id}`, ...row.topics.map((topic) => topic.match(/[a-z]+/)[0])],
    '1',
  ],
  ['an array of dates', (v) => (row) => row.days.map((day) => `${v}:${day.getTime()}`), '0'],
  ['an array of JSON', (v) => (row) => row.notes.map((note) => `${v}:${note.on.trim()}`), 'js'],
  ['nested JSON', (v) => (row) => [`${v}:${row.doc.author.id}`], 'js'],
  ['an array in JSON', (v) => (row) => row.doc.topics.map((topic) => `${v}:${topic}`), 'js'],
  ['text in JSON', (v) => (row) => [`${v}:${row.doc.name.toLowerCase()}`], 'js'],
])('a release with a new prefix for keys from %s is served', (_name, keysOf, suffix) =>
  expectBothServed(keysOf('v1'), keysOf('v2'), `v2:${suffix}`),
);

test.each([
  ['read another field', (field) => (row) => [row.doc[field]]],
  ['read another field into a template', (field) => (row) => [`${row.doc[field]}`]],
])('a release whose keys %s of JSON has its own follower', async (_name, keysOf) => {
  const { release } = await openPosts();
  await release(keysOf('name'));
  expect((await (await release(keysOf('slug'))).status()).role).toBe('following');
});

test.each([
  ['give no name for', (row) => (row.id === 1 ? ['v1:a'] : []), (row) => (row.id === 1 ? ['v2:a'] : [])],
  ['throw on', (row) => [`v1:${['', 'a'][row.id].trim()}`], (row) => [`v2:${['', 'a'][row.id].trim()}`]],
])('a release with other keys that %s the made-up row is served', (_name, oldKeys, newKeys) =>
  expectBothServed(oldKeys, newKeys, 'v2:a'),
);

test.each(['topics', 'keys'])('keys may be the list in the JSON field %s', (field) =>
  expectBothServed(byId, (row) => row.doc[field], 'js'),
);

test("a release that adds a key from a JSON field with a method's name is served", () =>
  expectBothServed(byId, (row) => [...byId(row), row.doc.link], 'js'));

test('a release whose keys read another date has its own follower', async () => {
  const { release } = await openPosts();
  const keysOf = (column) => (row) => [`day:${row[column]}`];
  await release(keysOf('starts'));
  expect((await (await release(keysOf('ends'))).status()).role).toBe('following');
});

test('keys that walk JSON to its end come to an end', async () => {
  const { release } = await openPosts();
  let longest = 0;
  await release((row) => {
    const keys = [];
    for (let node = row.doc; node && keys.length < 1000; node = node.parent) keys.push(`${node.id}`);
    for (let at = 0; row.doc[at] && keys.length < 1000; at++) keys.push(`${row.doc[at]}`);
    longest = Math.max(longest, keys.length);
    return keys;
  });
  expect(longest).toBeLessThan(1000);
});

test('keys from plain columns keep the layout that 0.1.0 wrote, whatever their source text', async () => {
  const { release, sql, name } = await openPosts();
  await release(byId);
  const [{ comment }] = await sql(
    "SELECT obj_description(oid, 'pg_publication') AS comment FROM pg_publication",
  );
  const id = Number.parseInt(digest('id').slice(0, 3), 16);
  const behaviour = digest(['posts', 'public.posts', name, undefined, [['keys', [`item:${id}`]]]]);
  expect(parseCoverage(comment).layout).toBe(digest(['', [behaviour]]));
  expect((await (await release(({ id }) => [`item:${id}`])).status()).role).toBe('standing-by');
});
