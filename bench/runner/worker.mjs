// One process of a team. `setUp` starts a workload, whose methods the runner then calls by name.
import { mkdirSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { join } from 'node:path';
import { root } from '../../scripts/programs.mjs';
import { suites } from '../suites/index.mjs';

// tsx turns source maps on, which would slow every library that creates errors.
process.setSourceMapsEnabled(false);
const inspector = new Session();

const methods = {
  async setUp(place, settings) {
    const { tables } = suites.find(({ name }) => name === place.suite);
    const hasId = (id) => (item) => item.id === id;
    const { rows, contenders } = tables.find(({ rows }) => rows.some(hasId(place.row)));
    const contender = contenders.find(hasId(place.contender));
    const open = (changes) => contender.open({ ...settings, ...changes });
    Object.assign(methods, await rows.find(hasId(place.row)).workload.start({ ...settings, open }));
  },
  async startProfile() {
    inspector.connect();
    await inspector.post('Profiler.enable');
    await inspector.post('Profiler.start');
  },
  async saveProfile(name) {
    const { profile } = await inspector.post('Profiler.stop');
    const dir = join(root, '.cache', 'profiles');
    const path = join(dir, `${name.replaceAll(' ', '.')}.cpuprofile`);
    mkdirSync(dir, { recursive: true });
    writeFileSync(path, JSON.stringify(profile));
    return path;
  },
};

process.on('message', async ({ method, args }) => {
  try {
    process.send({ result: await methods[method](...args) });
  } catch (error) {
    process.send({ error: error?.stack ?? String(error) });
  }
});
