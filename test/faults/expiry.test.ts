// @module-tag slow
import * as fs from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Claims } from '../../src/core/claims.ts';
import { StateFolder } from '../../src/core/state-folder.ts';
import { Sweeper } from '../../src/jobs/expiry.ts';
import { scratchFolder, startLab } from '../support/lab.ts';
import { allStored, filesIn } from '../support/state-files.ts';

const MINUTE = 60_000;
const DAY = 86_400_000;

/** Backdates every file and folder, since their ages are measured in real time. */
function age(folder: string, ms: number) {
  for (const name of fs.readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    const then = new Date(fs.statSync(join(folder, name)).mtimeMs - ms);
    fs.utimesSync(join(folder, name), then, then);
  }
}

function put(folder: string, path: string, ageMs = 0) {
  const file = join(folder, path);
  const then = new Date(Date.now() - ageMs);
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, '');
  fs.utimesSync(file, then, then);
  return file;
}

async function sweep(folder: string) {
  const sweeper = new Sweeper(new StateFolder(folder));
  sweeper.sweepIfDue();
  await sweeper.finish();
}

const jobsIn = (folder: string) => fs.readdirSync(join(folder, 'jobs')).sort();
const jobId = (number: number) => String(number).padStart(10, '0');

test('months of work leave a folder that has stopped growing, but for the whole journal', async () => {
  const { ok, error, stateDir } = await startLab();
  const outsideJournal = () => filesIn(stateDir).filter((file) => !file.includes('journal')).length;
  const [sizes, changes]: [number[], string[]] = [[], []];
  for (let day = 0; day < 90; day += 5) {
    changes.push((await ok('pve_agent_exec', { vmid: 120, command: ['uname'] })).change);
    await ok('pve_destroy', { vmid: 130, stop: true });
    // These are the files that a kill or a power cut leaves behind.
    for (const left of ['processes/', 'claims/', 'claims/.draft-', 'recent/.draft-', '.draft-', 'schema/.draft-'])
      put(stateDir, `${left}${day}`);
    fs.mkdirSync(join(stateDir, 'jobs', jobId(day)));
    sizes.push(outsideJournal() + jobsIn(stateDir).length);
    age(stateDir, 5 * DAY);
  }
  // The server's own heartbeat file may or may not have been removed as too old.
  expect(Math.max(...sizes)).toBeLessThanOrEqual((sizes[1] ?? 0) + 1);
  expect(await error('pve_wait', { handle: changes[0] })).toMatch(/^not_found: .*kept for up to a week/);
  expect(await ok('pve_wait', { handle: changes.at(-2) })).toMatchObject({ stdout: 'Linux\n' });
  const journal = allStored(join(stateDir, 'journal'));
  expect(changes.filter((change) => !journal.includes(change))).toEqual([]);
});

test('the journal, the pause file and what is known of hosts outlast any age', async () => {
  const folder = scratchFolder();
  const kept = ['hosts/a', 'journal/.draft-a', 'journal/a.jsonl', 'pause'];
  for (const path of [...kept, 'schema/a', 'recent/a', 'confirmations/a.spent']) put(folder, path, 3650 * DAY);
  await sweep(folder);
  expect(
    filesIn(folder)
      .map((file) => relative(folder, file))
      .sort(),
  ).toEqual([...kept, 'swept']);
});

test('a job that runs for more than a week keeps its record and its claims', async () => {
  const { ok, error, sim, stateDir, connect, writes } = await startLab();
  sim.timings.fullClone = 240_000;
  const clone = { vmid: 9000, full: true, name: 'web-b', timeout: 1 };
  const { handle } = await ok('pve_clone', clone);
  for (const folder of ['jobs', 'claims']) age(join(stateDir, folder), 8 * DAY);
  fs.rmSync(join(stateDir, 'swept'));
  await sweep(stateDir);
  expect(await (await connect()).ok('pve_clone', clone)).toMatchObject({ handle });
  expect(await error('pve_clone', { vmid: 9100, name: 'web-b' })).toMatch(/^conflict:/);
  expect(await ok('pve_wait', { handle, timeout: 600 })).toMatchObject({ status: 'done' });
  expect(writes()).toHaveLength(1);
});

test("a claim that was taken over keeps its dead holder's link", async () => {
  const folder = scratchFolder();
  put(folder, `jobs/${jobId(2)}/record.jsonl`);
  const claims = new Claims(new StateFolder(folder), (holder) => holder === jobId(2));
  claims.take('name', jobId(1));
  age(join(folder, 'claims'), DAY);
  claims.take('name', jobId(2));
  await sweep(folder);
  expect(claims.holder('name')).toBe(jobId(2));
});

test('beyond 1 GiB the oldest finished jobs go, but none of the last 15 minutes', async () => {
  const folder = scratchFolder();
  const addJob = (number: number, minutes: number, file = 'ending.json') => {
    // The file is sparse, so that it takes no disk space.
    fs.truncateSync(put(folder, `jobs/${jobId(number)}/${file}`), 300 * 1024 ** 2);
    age(join(folder, 'jobs', jobId(number)), minutes * MINUTE);
  };
  const sweepAgain = async () => {
    put(folder, 'swept', 11 * MINUTE);
    await sweep(folder);
    return jobsIn(folder).map(Number);
  };
  for (const number of [1, 2, 3, 4, 5]) addJob(number, 20 * number);
  addJob(6, 200, 'record.jsonl');
  expect(await sweepAgain()).toEqual([1, 2, 3, 6]);
  for (const number of [7, 8, 9, 10]) addJob(number, 0);
  expect(await sweepAgain()).toEqual([6, 7, 8, 9, 10]);
});

test('beyond 10,000 jobs the oldest go, a few in each turn of the event loop', { tags: 'slow' }, async () => {
  const folder = scratchFolder();
  for (let number = 0; number < 10_400; number++)
    put(folder, `jobs/${jobId(number)}/ending.json`, (number < 400 ? 60 : 30) * MINUTE);
  const oldOnes = () => Array.from({ length: 400 }, (_, number) => join(folder, 'jobs', jobId(number)));
  const sweeping = sweep(folder).then(() => 'over');
  const left = [400];
  while ((await Promise.race([sweeping, nextTurn()])) !== 'over') left.push(oldOnes().filter(fs.existsSync).length);
  expect(left.length).toBeGreaterThan(200);
  expect(Math.max(...left.map((count, turn) => (left[turn - 1] ?? count) - count))).toBeLessThanOrEqual(50);
  const jobs = jobsIn(folder);
  expect([jobs.length, jobs[0]]).toEqual([10_000, jobId(400)]);
});

test.each([
  ['a sweep a minute ago puts the next off', MINUTE, true],
  ['a sweep dated tomorrow does not', -DAY, false],
])('%s', async (_, ageMs, stays) => {
  const folder = scratchFolder();
  put(folder, 'swept', ageMs);
  const old = put(folder, 'recent/a', DAY);
  await sweep(folder);
  expect(fs.existsSync(old)).toBe(stays);
});
