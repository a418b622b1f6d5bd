import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Claims } from '../../src/core/claims.ts';
import { digestOf } from '../../src/core/json.ts';
import { StateFolder } from '../../src/core/state-folder.ts';
import { startLab } from '../support/lab.ts';
import { filesIn } from '../support/state-files.ts';

const JOBS = { configure: '1ktzdhbbmv', command: 'ddvj4mants', clone: '462jkm15v1', destroy: 'f5yxr2ew9k' };
const CLONE = { vmid: '9000', full: true, name: 'web-b', target: 'elm' };
const DESTROY = { vmid: '130', stop: true };

/** The journal and job records that release 0.1.0 wrote, a day later, and the cluster as its calls left it. */
async function upgraded() {
  const lab = await startLab();
  const { sim, stateDir } = lab;
  const host = `127.0.0.1:${sim.port}`;
  cpSync(join(import.meta.dirname, '../data/format-1'), stateDir, { recursive: true });
  for (const file of filesIn(stateDir))
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll('127.0.0.1:8006', host));
  // A call's claim is named for its hosts, and so for this simulator's port.
  const claims = new Claims(new StateFolder(stateDir), () => true);
  const who = { caller: 'local', login: sim.admin.tokenId, hosts: [host] };
  claims.take(digestOf([who, 'pve_clone', CLONE]), JOBS.clone);
  claims.take(digestOf([who, 'pve_destroy', DESTROY]), JOBS.destroy);

  sim.addGuest({
    vmid: 100,
    name: 'web-b',
    node: 'oak',
    config: { smbios1: 'uuid=dcf02bc9-50c3-4bfe-a76b-b467d63fa748' },
  });
  Object.assign(sim.guest(120).config, { onboot: 1, smbios1: 'uuid=546201ca-8103-496b-aeb8-d28b1a531c42' });
  sim.guest(130).config.smbios1 = 'uuid=3f4ffd26-df27-45e6-af8c-5b6d534151dc';
  sim.guest(130).state = 'stopped';
  await lab.clock.pass(86_400_000);
  return lab;
}

test('a journal of format 1 is listed and undone', async () => {
  const { ok, sim } = await upgraded();
  expect((await ok('pve_list', { kind: 'changes' })).items).toMatchObject([
    { change: JOBS.destroy, outcome: 'unfinished' },
    { change: JOBS.clone, outcome: 'unfinished' },
    { tool: 'pve_power', outcome: 'refused' },
    { change: JOBS.command, outcome: 'done' },
    { change: JOBS.configure, outcome: 'done', undoable: true },
  ]);
  await ok('pve_undo', { change: JOBS.configure });
  expect(sim.guest(120).config.onboot).toBeUndefined();
});

test('job records of format 1 give their results, output and steps', async () => {
  const { ok, writes } = await upgraded();
  expect(await ok('pve_wait', { handle: JOBS.configure })).toMatchObject({ changes: [{ key: 'onboot', after: '1' }] });
  expect(await ok('pve_logs', { handle: JOBS.command })).toMatchObject({ lines: ['kept'] });
  expect(await ok('pve_wait', { handle: JOBS.destroy })).toMatchObject({ steps: ['stopped db-a (130)'] });
  expect(writes()).toEqual([]);
});

test('an unfinished clone of format 1 is resumed, and then undone', async () => {
  const { ok, confirmed, sim } = await upgraded();
  expect(await ok('pve_clone', CLONE)).toMatchObject({ vmid: 100, node: 'elm', change: JOBS.clone });
  await confirmed('pve_undo', { change: JOBS.clone });
  expect(sim.guests.has(100)).toBe(false);
});

test('an unfinished destroy of format 1 is resumed after a new question', async () => {
  const { ok, sim } = await upgraded();
  const { confirm } = await ok('pve_destroy', DESTROY);
  expect(sim.guests.has(130)).toBe(true);
  expect(await ok('pve_destroy', { ...DESTROY, confirm })).toMatchObject({ state: 'destroyed', change: JOBS.destroy });
});
