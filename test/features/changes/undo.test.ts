import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

describe.each(VERSIONS)('change, then undo, restores Proxmox VE %i', (version) => {
  test.each([
    ['pve_power', { vmid: 120, action: 'stop' }],
    ['pve_power', { vmid: 120, action: 'suspend' }],
    ['pve_power', { vmid: 300, action: 'start' }],
    ['pve_power', { vmid: 'state:running', action: 'shutdown' }],
    [
      'pve_configure',
      { vmid: 120, set: { net0: 'tag=30,mtu=', cores: 8, onboot: 1, tags: '+x', description: 'a\nb', pool: 'lab' } },
    ],
    ['pve_configure', { vmid: 210, set: { name: 'dns-b', memory: '1G' }, unset: ['swap'] }],
    ['pve_configure', { vmid: 130, set: { ha: true } }],
    ['pve_configure', { vmid: 300, unset: ['scsi0', 'pool'] }],
    ['pve_configure', { vmid: 300, move: { scsi0: 'ceph' } }],
    ['pve_configure', { vmid: 'tag:prod', set: { protection: 1 } }],
    ['pve_clone', { vmid: 9000, target: 'elm', pool: 'lab' }],
    ['pve_clone', { vmid: 9100 }],
  ])('%s %j', async (tool, args) => {
    const { ok, confirmed, connect, sim, clock } = await startLab({ version });
    sim.addGuest({ vmid: 300, name: 'off', node: 'oak', pool: 'lab' });
    const before = sim.state();
    const { change } = await (await connect()).ok(tool, args);
    expect(sim.state()).not.toEqual(before);
    await clock.pass(1);
    const { data, text } = await confirmed('pve_undo', { change });
    expect(data, text).toMatchObject({ status: 'done', not_undone: [] });
    expect(sim.state()).toEqual(before);
    expect((await ok('pve_list', { kind: 'changes' })).items).toMatchObject([{ tool: 'pve_undo' }, { tool }]);
  });
});

test('undoing a creation is destroy: it needs confirmation, and policy can refuse it', async () => {
  const { ok, connect, sim } = await startLab();
  const { change } = await ok('pve_clone', { vmid: 9000 });
  expect(await ok('pve_undo', { change })).toMatchObject({
    status: 'needs_confirmation',
    plan: [{ at_stake: expect.stringContaining('NO backup') }],
  });
  for (const env of [{ PVE_DENY: 'destroy' }, { PVE_PROTECT: 'vmid:100' }]) {
    expect(await (await connect({ env })).error('pve_undo', { change })).toMatch(/^denied:/);
  }
  expect(sim.guests.has(100)).toBe(true);
});

test('refuses when the same thing has changed since, but not for another', async () => {
  const { ok, error, sim, writes } = await startLab();
  const { change } = await ok('pve_configure', { vmid: 120, set: { description: 'ours', onboot: 1 } });
  Object.assign(sim.guest(120).config, { description: 'theirs', tags: 'other' });
  expect(await error('pve_undo', { change })).toMatch(/^conflict: .*description is now "theirs", not "ours"/);
  expect(writes()).toHaveLength(1);
  sim.guest(120).config.description = 'ours';
  await ok('pve_undo', { change });
  expect(sim.guest(120).config).toMatchObject({ tags: 'other' });
  expect(await error('pve_undo', { change })).toMatch(/^conflict:/);
});

test.each([
  ['pve_clone', { vmid: 9000, name: 'same' }, 100],
  ['pve_power', { vmid: 120, action: 'stop' }, 120],
])("does not undo %s on the id's next owner", async (tool, args, vmid) => {
  const { ok, error, sim, writes } = await startLab();
  const { change } = await ok(tool, args);
  sim.removeGuest(vmid);
  sim.addGuest({ vmid, name: 'same', node: 'oak' });
  expect(await error('pve_undo', { change })).toMatch(/^conflict: .*now belongs to another guest/);
  expect(writes()).toHaveLength(1);
});

test.each([
  ['pve_configure', { vmid: 120, resize: { scsi0: '+1G' } }, /cannot shrink/],
  ['pve_configure', { vmid: 300, template: true }, /conversion to a template/],
  ['pve_configure', { vmid: 120, set: { cipassword: 'hunter22' } }, /cipassword, whose value is secret/],
  ['pve_power', { vmid: 120, action: 'reboot' }, /the reboot of web-a/],
  ['pve_agent_exec', { vmid: 120, command: ['id'] }, /the command that was run/],
  ['pve_destroy', { vmid: 300 }, /only a backup/],
  ['pve_api', { method: 'POST', path: '/pools', params: { poolid: 'new' } }, /pve_api left nothing/],
])('says plainly that %s %j cannot be undone', async (tool, args, why) => {
  const { confirmed, error, sim } = await startLab();
  sim.addGuest({ vmid: 300, name: 'off', node: 'oak' });
  const { change } = (await confirmed(tool, args)).data;
  const text = await error('pve_undo', { change });
  expect([text.startsWith(`invalid_input: change ${change} cannot be undone`), text]).toEqual([
    true,
    expect.stringMatching(why),
  ]);
});

test('undoes what it can of a change, even of one that failed halfway', async () => {
  const { ok, error, sim } = await startLab();
  sim.taskFault({ type: 'qmmove', error: 'out of space' });
  const failure = await error('pve_configure', {
    vmid: 120,
    set: { onboot: 1 },
    resize: { scsi0: '+1G' },
    move: { scsi0: 'ceph' },
  });
  expect(await ok('pve_undo', { change: /change (\w{10});/.exec(failure)?.[1] })).toMatchObject({
    not_undone: [expect.stringContaining('resize of scsi0')],
  });
  expect(sim.guest(120).config.onboot).toBeUndefined();
});

test('an undo can be undone', async () => {
  const { ok, sim } = await startLab();
  const first = await ok('pve_power', { vmid: 120, action: 'stop' });
  await ok('pve_undo', { change: (await ok('pve_undo', { change: first.change })).change });
  expect(sim.guest(120).state).toBe('stopped');
});

test("an unknown change, a running one and another login's are refused", async () => {
  const { ok, error, sim, connect } = await startLab();
  expect(await error('pve_undo', { change: 'nope' })).toMatch(/^not_found:/);
  const { handle: change } = await ok('pve_power', { vmid: 120, action: 'shutdown', timeout: 0 });
  expect(await error('pve_undo', { change })).toMatch(/^conflict: .*has not ended/);
  await ok('pve_wait', { handle: change });
  expect(
    await (await connect({ env: tokenEnv(sim, { '/': ['Administrator'] }) })).error('pve_undo', { change }),
  ).toMatch(/^not_found:/);
});

test('a detached disk returns to the boot order, unless it was attached elsewhere since', async () => {
  const { ok, error, sim } = await startLab();
  const guest = sim.addGuest({ vmid: 300, name: 'off', node: 'oak', config: { boot: 'order=scsi0;net0' } });
  const first = await ok('pve_configure', { vmid: 300, unset: ['scsi0'] });
  expect(first.changes).toContainEqual({ key: 'boot', before: 'order=scsi0;net0', after: 'order=net0' });
  const second = await ok('pve_configure', { vmid: 300, set: { virtio1: 'local-lvm:vm-300-disk-0' } });
  expect(await error('pve_undo', { change: first.change })).toMatch(/^conflict: .*has been attached/);
  expect(await ok('pve_undo', { change: second.change })).toMatchObject({ not_undone: [] });
  await ok('pve_undo', { change: first.change });
  expect(guest.config).toMatchObject({ boot: 'order=scsi0;net0', scsi0: 'local-lvm:vm-300-disk-0,size=20G' });
});

test('a disk that is moved back gets its format back', async () => {
  const { ok, sim } = await startLab();
  const guest = sim.addGuest({ vmid: 300, name: 'off', node: 'oak', storage: 'nas' });
  await ok('pve_undo', { change: (await ok('pve_configure', { vmid: 300, move: { scsi0: 'local-lvm' } })).change });
  expect(guest.config.scsi0).toMatch(/^nas:.*\.qcow2/);
});

test('the list calls a change undoable only while pve_undo would take it', async () => {
  const { ok, error, sim, connect } = await startLab();
  const rowOf = async (change: string, list = ok) =>
    (await list('pve_list', { kind: 'changes', where: `change=${change}` })).items[0];
  const { change } = await ok('pve_power', { vmid: 120, action: 'stop' });
  const other = await connect({ env: tokenEnv(sim, { '/': ['Administrator'] }) });
  expect(await rowOf(change, other.ok)).toMatchObject({ undoable: false });
  await ok('pve_undo', { change, dry_run: true });
  sim.taskFault({ type: 'qmstart', error: 'no memory' });
  await error('pve_undo', { change });
  expect(await rowOf(change)).toMatchObject({ undoable: true });

  const undo = await ok('pve_undo', { change });
  expect(await rowOf(change)).toMatchObject({ undoable: false, undone_by: undo.change });
  await ok('pve_undo', { change: undo.change });
  expect(await rowOf(undo.change)).toMatchObject({ undoable: false });
  expect(await rowOf(change)).toMatchObject({ undoable: true });
});
