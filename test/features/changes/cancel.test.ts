// @module-tag slow
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { startSshLab } from '../../support/ssh.ts';

const sent = ({ writes }: Lab) => writes().map(({ method, path }) => `${method} ${path.split('/')[3]}`);

async function slowMigration(lab: Lab, vmid: number) {
  lab.sim.timings.migrate = 600_000;
  const { handle } = await lab.ok('pve_migrate', { vmid, target: 'ash', timeout: 5 });
  return { handle, upid: lab.sim.tasks.at(-1)?.upid };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test.each([120, 210])('another process cancels the migration of %i', async (vmid) => {
    const lab = await startLab({ version });
    const before = lab.sim.state();
    const { handle } = await slowMigration(lab, vmid);
    const other = await lab.connect();
    expect(await other.ok('pve_cancel', { handle })).toMatchObject({ status: 'done', cancelled: true });
    const said = await lab.error('pve_wait', { handle });
    expect(said).toMatch(/^failed: job \w+ was cancelled.*, running/s);
    expect(await other.error('pve_wait', { handle })).toBe(said);
    expect(lab.sim.state()).toEqual(before);
    expect(await other.ok('pve_cancel', { handle })).toMatchObject({
      outcome: expect.stringMatching(/ended: cancelled/),
    });
  });

  test("a UPID: someone else's task needs Sys.Modify, and an ended one is done", async () => {
    const lab = await startLab({ version });
    const { handle: job, upid: handle } = await slowMigration(lab, 120);
    const auditor = await lab.connect({ env: tokenEnv(lab.sim, { '/': ['PVEAuditor'] }) });
    expect(await auditor.error('pve_cancel', { handle })).toMatch(/^forbidden: .*Sys\.Modify on \/nodes\/oak/);
    expect(await auditor.error('pve_cancel', { handle: job })).toMatch(/^not_found/);
    expect(await lab.ok('pve_cancel', { handle, dry_run: true })).toMatchObject({
      plan: [{ action: 'stop task qmigrate 120 on oak' }],
    });
    expect(sent(lab)).toEqual(['POST qemu']);
    const { cancelled, change } = await lab.ok('pve_cancel', { handle });
    expect(cancelled).toBe(true);
    expect(await lab.error('pve_undo', { change })).toMatch(/cannot be undone: the stop of/);
    expect(await lab.ok('pve_cancel', { handle })).toMatchObject({ status: 'done', cancelled: false });
    expect(sent(lab)).toEqual(['POST qemu', 'DELETE tasks']);
  });
});

test('no further write leaves; what was done is told, and can be undone', async () => {
  const lab = await startLab();
  const { ok, error, sim, writes, clock } = lab;
  for (const vmid of [301, 302, 303]) sim.addGuest({ vmid, name: `n-${vmid}`, node: 'oak' });
  const before = sim.state();
  sim.timings.start = 10_000;
  const { handle } = await ok('pve_power', { vmid: 'name:n-*', action: 'start', parallel: 1, timeout: 15 });
  expect(await ok('pve_cancel', { handle })).toMatchObject({ cancelled: true, steps: ['started n-301 (301)'] });
  await clock.pass(60_000);
  expect(writes(/start$/)).toHaveLength(2);
  expect(await error('pve_wait', { handle })).toMatch(/was cancelled.*already done: started n-301 \(301\)$/s);
  await ok('pve_undo', { change: handle });
  expect(sim.state()).toEqual(before);
});

test('a job whose process has died is cancelled, and the same call then starts afresh', async () => {
  const lab = await startLab();
  const { handle } = await slowMigration(lab, 120);
  await lab.stop();
  const { ok, error } = await lab.connect();
  expect(await ok('pve_cancel', { handle })).toMatchObject({ cancelled: true });
  expect(lab.sim.tasks.at(-1)?.exitStatus).toBe('migration aborted');
  lab.sim.timings.migrate = 1000;
  expect(await ok('pve_migrate', { vmid: 120, target: 'ash' })).toMatchObject({ status: 'done', node: 'ash' });
  expect(await error('pve_wait', { handle })).toMatch(/was cancelled/);
});

test('a command cannot be killed, and the result says so', async () => {
  const lab = await startLab();
  const { handle } = await lab.ok('pve_agent_exec', { vmid: 120, command: ['sleep', '900'], timeout: 5 });
  expect((await lab.ok('pve_cancel', { handle })).warnings).toEqual([expect.stringContaining('cannot kill a command')]);
  expect(await lab.error('pve_wait', { handle })).toMatch(/was cancelled.*running the command/);
});

test('a command that waits for the agent never starts', async () => {
  const { ok, sim, clock } = await startLab();
  sim.timings.boot = 100_000;
  await ok('pve_power', { vmid: 120, action: 'reset' });
  const { handle } = await ok('pve_agent_exec', { vmid: 120, command: ['id'], timeout: 5 });
  expect(await ok('pve_cancel', { handle })).not.toHaveProperty('warnings');
  await clock.pass(200_000);
  expect(sim.guest(120).executed).toEqual([]);
});

test('a request that HA has taken is not withdrawn, and the result says so', async () => {
  const lab = await startLab();
  lab.sim.guest(120).ha = true;
  const { handle } = await slowMigration(lab, 120);
  expect((await lab.ok('pve_cancel', { handle })).warnings).toEqual([expect.stringContaining('HA has taken')]);
});

test('a finished job is done, and keeps its result', async () => {
  const { ok, error } = await startLab();
  const { change: handle, ...result } = await ok('pve_power', { vmid: 120, action: 'stop' });
  expect(await ok('pve_cancel', { handle })).toMatchObject({
    status: 'done',
    cancelled: false,
    outcome: expect.stringMatching(/already ended: done/),
  });
  expect(await ok('pve_wait', { handle })).toEqual({ ...result, change: handle });
  expect(await error('pve_cancel', { handle: '../journal' })).toMatch(/^not_found/);
});

test('a lost reply stops once', async () => {
  const lab = await startLab();
  const { upid } = await slowMigration(lab, 120);
  lab.sim.fault({ method: 'DELETE', path: /tasks/, effect: 'drop-reply' });
  expect(await lab.ok('pve_cancel', { handle: upid })).toMatchObject({ cancelled: true });
  expect(sent(lab)).toEqual(['POST qemu', 'DELETE tasks']);
});

test("policy refuses to stop a protected guest's work", async () => {
  const lab = await startLab();
  const { handle, upid } = await slowMigration(lab, 120);
  const { error } = await lab.connect({ env: { PVE_PROTECT: 'tag:prod' } });
  for (const given of [handle, upid])
    expect(await error('pve_cancel', { handle: given })).toMatch(/^denied: .*PVE_PROTECT/);
  expect(await lab.ok('pve_wait', { handle, timeout: 700 })).toMatchObject({ status: 'done', node: 'ash' });
});

test('under a scope, the clone of a template outside it runs on, and its job goes no further', async () => {
  const lab = await startLab({ env: { PVE_SCOPE: 'pool:lab' } });
  lab.sim.timings.fullClone = 100_000;
  const { handle } = await lab.ok('pve_clone', { vmid: 9000, target: 'elm', timeout: 5 });
  expect((await lab.ok('pve_cancel', { handle })).warnings).toEqual([expect.stringContaining('runs to its end')]);
  await lab.clock.pass(200_000);
  expect(sent(lab)).toEqual(['POST qemu']);
});

test('a command over SSH goes on, and the result says so', async () => {
  const { ok, ssh, clock, sim } = await startSshLab();
  const { handle } = await ok('pve_node_ssh', {
    node: 'oak',
    command: `while [ -d '${ssh.here}' -a ! -f '${ssh.here}/go' ]; do sleep 0.1; done`,
    timeout: 0,
  });
  // Lets time pass although ssh is running.
  clock.held = () => sim.held + 1;
  const cancelled = await ok('pve_cancel', { handle }).finally(() => writeFileSync(join(ssh.here, 'go'), ''));
  expect(cancelled.warnings).toContainEqual(expect.stringContaining('over SSH is not killed'));
});
