import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const names = ({ sim }: Lab, vmid: number) => sim.guest(vmid).snapshots.map(({ name }) => name);

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test.each([120, 210])('a restricted token snapshots %i, rolls it back running, and deletes', async (vmid) => {
    const lab = await startLab({ version });
    const { sim } = lab;
    const { ok, confirmed } = await lab.connect({
      env: tokenEnv(sim, { [`/vms/${vmid}`]: ['VM.Audit', 'VM.Snapshot', 'VM.PowerMgmt'] }),
    });
    const description = 'Grüße & a=b\nline';
    expect(await ok('pve_snapshot', { vmid, action: 'create', name: 'mon', description })).toMatchObject({
      status: 'done',
      vmid,
      snapshot: 'mon',
    });
    expect(sim.guest(vmid).snapshots).toMatchObject([{ name: 'mon', description }]);
    await ok('pve_snapshot', { vmid, action: 'create', name: 'tue' });
    sim.guest(vmid).files.set('/later', Buffer.from('x'));

    expect((await ok('pve_snapshot', { vmid, action: 'rollback', name: 'mon' })).status).toBe('needs_confirmation');
    const { data } = await confirmed('pve_snapshot', { vmid, action: 'rollback', name: 'mon' });
    expect(data).toMatchObject({ status: 'done', state: 'running' });
    expect([sim.guest(vmid).state, sim.guest(vmid).files.has('/later')]).toEqual(['running', false]);

    expect((await confirmed('pve_snapshot', { vmid, action: 'delete', name: 'mon, tue' })).text).toContain(
      'deleted snapshot mon,tue',
    );
    expect(names(lab, vmid)).toEqual([]);
  });

  test('undo removes the snapshots of a selector', async () => {
    const { ok, confirmed, sim } = await startLab({ version });
    const before = sim.state();
    const made = await ok('pve_snapshot', { vmid: 'vmid:120,210', action: 'create', name: 'pre', vmstate: true });
    expect(made).toMatchObject({
      counts: { done: 2 },
      warnings: [expect.stringContaining('dns-a (210) holds no memory')],
    });
    expect(sim.guest(120).snapshots).toMatchObject([{ vmstate: true }]);
    expect((await confirmed('pve_undo', { change: made.change })).data.status).toBe('done');
    expect(sim.state()).toEqual(before);
  });
});

test('a newer ZFS snapshot is named as the obstacle, also where the storage is hidden', async () => {
  const lab = await startLab();
  const { sim, error, writes } = lab;
  sim.guest(120).config.scsi0 = 'local-zfs:vm-120-disk-0,size=20G';
  for (const name of ['mon', 'tue']) sim.addSnapshot(120, name);
  const args = { vmid: 120, action: 'rollback', name: 'mon' };
  expect(await error('pve_snapshot', args)).toMatch(/^conflict: .*after mon came tue/);
  expect(writes()).toEqual([]);
  const blind = await lab.connect({ env: tokenEnv(sim, { '/vms': ['PVEVMAdmin'] }) });
  expect((await blind.confirmed('pve_snapshot', args)).text).toMatch(/^conflict: .*after mon came tue/);
  expect([names(lab, 120), sim.guest(120).state]).toEqual([['mon', 'tue'], 'running']);
});

test('a rollback leaves a stopped guest stopped, and cannot be undone', async () => {
  const { confirmed, error, sim } = await startLab();
  sim.guest(120).state = 'stopped';
  sim.addSnapshot(120, 'mon');
  const { data } = await confirmed('pve_snapshot', { vmid: 120, action: 'rollback', name: 'mon' });
  expect(data).toMatchObject({ status: 'done', state: 'stopped' });
  expect(await error('pve_undo', { change: data.change })).toMatch(/cannot be undone: the rollback of web-a/);
});

test('a start that fails after the rollback is reported', async () => {
  const { confirmed, sim } = await startLab();
  sim.addSnapshot(120, 'mon');
  sim.taskFault({ type: 'qmstart', error: 'no memory left' });
  expect((await confirmed('pve_snapshot', { vmid: 120, action: 'rollback', name: 'mon' })).text).toMatch(
    /^failed: .*is rolled back to mon, but starting it again failed: no memory left/,
  );
});

test.each([
  [{ action: 'create', name: '1st' }, /^invalid_input: .*starting with a letter/],
  [{ action: 'create', name: 'a1,b1' }, /^invalid_input: .*Only delete/],
  [{ action: 'create', name: 'current' }, /^invalid_input: .*reserves/],
  [{ action: 'create', name: 'mon' }, /^conflict: .*already has/],
  [{ action: 'create', name: 'x1', vmid: 9000 }, /^invalid_input: .*template/],
  [{ action: 'create', name: 'x1', vmid: 130 }, /^failed: snapshot feature is not available.*nas:130/],
  [{ action: 'create', name: 'x1', vmid: 210 }, /^conflict: .*locked \(backup\)/],
  [{ action: 'rollback', name: 'wed' }, /^not_found: .*It has mon/],
  [{ action: 'rollback', name: 'mon', vmstate: true }, /^invalid_input: .*belong to action create/],
  [{ action: 'delete', name: 'mon,wed' }, /^not_found: .*wed/],
])('%o is refused before any write', async (args, reason) => {
  const { error, sim, writes } = await startLab();
  sim.addSnapshot(120, 'mon');
  sim.guest(130).config.scsi0 = 'nas:130/vm-130-disk-0.raw,size=20G';
  sim.guest(210).config.lock = 'backup';
  expect(await error('pve_snapshot', { vmid: 120, ...args })).toMatch(reason);
  expect(writes()).toEqual([]);
});

test('policy and privileges refuse before any write', async () => {
  const { connect, sim, writes } = await startLab();
  const args = { vmid: 'tag:prod', action: 'create', name: 'pre' };
  for (const env of [{ PVE_PROTECT: 'tag:db' }, { PVE_SCOPE: 'tag:web' }])
    expect(await (await connect({ env })).error('pve_snapshot', args)).toMatch(/^denied: db-a/);
  const auditor = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) });
  expect(await auditor.error('pve_snapshot', args)).toMatch(/^forbidden: .*VM\.Snapshot/s);
  expect(writes()).toEqual([]);
});

test.each([
  ['create', 'tue'],
  ['rollback', 'mon'],
  ['delete', 'mon'],
])('a lost reply to %s is traced', async (action, name) => {
  const { confirmed, sim, writes } = await startLab();
  sim.addSnapshot(120, 'mon');
  sim.fault({ method: action === 'delete' ? 'DELETE' : 'POST', path: /snapshot/, effect: 'drop-reply' });
  expect((await confirmed('pve_snapshot', { vmid: 120, action, name })).data.status).toBe('done');
  expect(writes()).toHaveLength(1);
});

test('a task that says OK without a snapshot is a failure', async () => {
  const { error, sim } = await startLab();
  sim.taskFault({ type: 'qmsnapshot', noEffect: true });
  expect(await error('pve_snapshot', { vmid: 120, action: 'create', name: 'mon' })).toMatch(
    /^failed: .*has no snapshot mon/,
  );
});
