import { say } from '../../scripts/run.mjs';
import { createServers } from './servers.mjs';
import { startTeam } from './team.mjs';

const defaultRounds = 5;
const askFirstMember = (team, settings) => team.members[0].call('round', settings);
let entrants = 0;

/** One contender on one row. Its first failure is reported and ends its part; the others go on. */
function enter({ suite, row, servers, options }, contender) {
  const settings = {
    ...row.settings,
    ...contender.settings,
    ...(options.quick && { ...row.quick, ...contender.quick }),
    figures: row.lines.map(({ figure }) => figure),
    prefix: `b${String(entrants++).padStart(3, '0')}`,
  };
  const place = { suite: suite.name, row: row.id, contender: contender.id };
  const result = { name: Object.values(place).join(' '), rounds: [] };
  const team = startTeam(settings.processes ?? 1);
  const conduct = row.workload.conduct ?? askFirstMember;

  const guarded = (step) => async (argument) => {
    if (result.error) return;
    try {
      await step(argument);
    } catch (error) {
      result.error = error;
      say(`${result.name} failed: ${error.message}`);
      await team.stop();
    }
  };
  const setUp = guarded(async () => {
    const addresses = await servers.addresses([...(contender.needs ?? []), ...(row.needs ?? [])]);
    const start = (member, index) => member.call('setUp', place, { ...settings, addresses, member: index });
    await Promise.all(team.members.map(start));
  });
  const warmUp = guarded(() => conduct(team, { ...settings, round: 0, roundMs: 2 * options.roundMs }));
  const runRound = guarded(async (round) => {
    if (options.profiles && round === 1) await team.all('startProfile');
    result.rounds.push(await conduct(team, { ...settings, round, roundMs: options.roundMs }));
  });
  const saveProfiles = guarded(async () => {
    for (const [index, member] of team.members.entries())
      say(await member.call('saveProfile', `${result.name} ${index}`));
  });
  return { id: contender.id, result, setUp, warmUp, runRound, saveProfiles, stop: team.stop };
}

/** Contenders take turns, and each round starts with another of them. */
async function measureTogether(context, contenders) {
  const { row, servers, options } = context;
  const entries = contenders.map((contender) => enter(context, contender));
  const rounds = options.quick || row.once ? 1 : (row.rounds ?? defaultRounds);
  try {
    for (const entry of entries) await entry.setUp();
    if (!row.once) for (const entry of entries) await entry.warmUp();
    for (let round = 1; round <= rounds; round++)
      for (const turn of entries.keys()) await entries[(turn + round) % entries.length].runRound(round);
    if (options.profiles) for (const entry of entries) await entry.saveProfiles();
  } finally {
    await Promise.all(entries.map((entry) => entry.stop()));
    await servers.flushRedis();
  }
  return entries.map(({ id, result }) => [id, result]);
}

async function measureRow(context, contenders) {
  const { row } = context;
  const results = [];
  for (const group of row.once ? contenders.map((contender) => [contender]) : [contenders])
    results.push(...(await measureTogether(context, group)));
  return new Map(results);
}

/** The suite's tables, each row with its `results` by contender. */
export async function measureSuite(suite, options) {
  const servers = createServers();
  const total = suite.tables.flatMap(({ rows }) => rows).length;
  const tables = [];
  let begun = 0;
  try {
    for (const table of suite.tables) {
      const rows = [];
      for (const row of table.rows) {
        say(`${suite.name} ${++begun}/${total}: ${row.id}`);
        rows.push({ ...row, results: await measureRow({ suite, row, servers, options }, table.contenders) });
      }
      tables.push({ ...table, rows });
    }
  } finally {
    await servers.stop();
  }
  return tables;
}
