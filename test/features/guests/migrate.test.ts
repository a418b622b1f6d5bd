import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const GIB = 2 ** 30;

function useMemory({ sim }: Lab, gibByNode: Record<string, number>) {
  for (const [node, gib] of Object.entries(gibByNode)) sim.node(node).memoryUsed = gib * GIB;
  sim.refreshResources();
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a VM moves live with its disks, and a container by a restart', async () => {
    const { call, sim, writes } = await startLab({ version });
    const { data, text } = await call('pve_migrate', { vmid: 'vmid:120,210', target: 'ash' });
    expect(data.results).toMatchObject([
      { vmid: 120, node: 'ash', from: 'oak', mode: 'live', state: 'running' },
      { vmid: 210, node: 'ash', from: 'elm', mode: 'restart', state: 'running' },
    ]);
    expect(text).toContain('dns-a (210) was restarted');
    expect(writes(/120/).map(({ params }) => Object.keys(params))).toEqual([
      ['target', 'online', 'with-local-disks', ...(version === 9 ? ['with-conntrack-state'] : [])],
    ]);
    expect(writes(/210/).map(({ params }) => Object.keys(params))).toEqual([['target', 'restart']]);
    expect([sim.guest(120).node, sim.guest(210).node]).toEqual(['ash', 'ash']);
  });

  test.each([
    { vmid: 120, target: 'elm', storage: 'local-zfs' },
    { vmid: 130, target: 'oak' },
    { vmid: 210, target: 'oak' },
    { vmid: 9000, target: 'ash' },
  ])('undo reverts %o', async (args) => {
    const { ok, sim } = await startLab({ version });
    const before = sim.state();
    const { change } = await ok('pve_migrate', args);
    expect(sim.guest(args.vmid).node).toBe(args.target);
    expect(JSON.stringify(sim.guest(args.vmid).config)).toContain(args.storage ?? ':');
    await ok('pve_undo', { change });
    expect(sim.state()).toEqual(before);
  });

  test.each([130, 210])(
    'a token with only VM.Migrate moves %i under HA, and says what it could not check',
    async (vmid) => {
      const { sim, connect, writes } = await startLab({ version });
      sim.guest(vmid).ha = true;
      const auditor = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) });
      expect(await auditor.error('pve_migrate', { vmid })).toMatch(/^forbidden: .*VM\.Migrate/);
      expect(writes()).toEqual([]);
      const { ok } = await connect({ env: tokenEnv(sim, { '/vms': ['VM.Audit', 'VM.Migrate'] }) });
      const { node, warnings } = await ok('pve_migrate', { vmid });
      expect(sim.guest(vmid)).toMatchObject({ node, state: 'running' });
      expect(node).not.toBe(vmid === 130 ? 'ash' : 'elm');
      expect(warnings.join()).toMatch(/Datastore\.Audit.*Sys\.Audit/);
    },
  );
});

test('without a target, guests spread over the nodes with the most free memory', async () => {
  const lab = await startLab();
  useMemory(lab, { elm: 10, ash: 11 });
  lab.sim.addGuest({ vmid: 121, name: 'web-b', node: 'oak', state: 'running' });
  const { results } = await lab.ok('pve_migrate', { vmid: 'name:web-*' });
  expect(results.map(({ node }: { node: string }) => node).sort()).toEqual(['ash', 'elm']);
});

test('a node that is offline or short of room is passed over, unless it is asked for', async () => {
  const lab = await startLab();
  const { ok, error, sim } = lab;
  useMemory(lab, { elm: 1, ash: 20 });
  sim.storage('local-lvm').usedBytesOn.elm = sim.storage('local-lvm').totalBytes - GIB;
  expect((await ok('pve_migrate', { vmid: 120, dry_run: true })).plan).toMatchObject([{ after: 'ash' }]);
  sim.setNodeOnline('ash', false);
  sim.refreshResources();
  expect(await error('pve_migrate', { vmid: 120 })).toMatch(/^conflict: no node.*ash.*offline.*elm: it needs 20G/s);
  expect(await error('pve_migrate', { vmid: 120, target: 'ash' })).toMatch(/^unreachable: .*offline/);
  expect((await ok('pve_migrate', { vmid: 120, target: 'elm' })).warnings).toEqual([
    expect.stringContaining('may not fit'),
  ]);
});

test('a guest that is on the target already is done', async () => {
  const { ok, writes } = await startLab();
  expect(await ok('pve_migrate', { vmid: 120, target: 'oak' })).toMatchObject({ status: 'done', already: true });
  expect(writes()).toEqual([]);
});

test.each([
  [{ storage: 'local-zfs' }, { target: 'ash' }, /local-zfs cannot take its disks on ash; move them/],
  [{ storage: 'local-zfs', state: 'running' }, { target: 'ash' }, /give storage as one of: ceph, local-lvm, nas/],
  [{ storage: 'local-zfs' }, { storage: 'local-lvm' }, /cannot copy .* from local-zfs \(zfspool\) to local-lvm/],
  [{ kind: 'lxc', state: 'running' }, { storage: 'local-zfs' }, /cannot copy .* to local-zfs/],
  [{ config: { scsi0: 'local-zfs:base-9000-disk-0/vm-300-disk-0,size=1G' } }, {}, /linked clone on local storage/],
  [{ config: { ide2: 'local:iso/a.iso,media=cdrom', usb0: 'host=1-2' } }, {}, /ide2 .*usb0 exists only on oak/],
  [{ kind: 'lxc', config: { mp0: '/srv,mp=/srv' } }, {}, /mp0 \(\/srv\) exists only on oak/],
  [{ name: 'snapped' }, {}, /snapshots \(mon\) cannot leave local-lvm/],
  [{ name: 'snapped', storage: 'local-zfs', state: 'running' }, {}, /cannot move live.*offline to elm: shut it down/],
  [{ config: { lock: 'backup' } }, {}, /locked \(backup\)/],
  [{ ha: true }, { storage: 'ceph' }, /HA manages .* would ignore storage/],
  [{}, { target: 'elk' }, /Did you mean elm/],
] as const)('refuses to move %o with %o before any write', async (spec, args, message) => {
  const { error, sim, writes } = await startLab();
  if (sim.addGuest({ vmid: 300, name: 'stuck', node: 'oak', ...spec }).config.name === 'snapped')
    sim.addSnapshot(300, 'mon');
  expect(await error('pve_migrate', { vmid: 300, target: 'elm', ...args })).toMatch(message);
  expect(writes()).toEqual([]);
});

test.each([false, true])('a failure quotes the ERROR lines and says where the guest is (HA: %s)', async (ha) => {
  const { error, sim } = await startLab();
  sim.guest(120).ha = ha;
  sim.taskFault({ type: 'qmigrate', error: 'migration aborted', log: ['ERROR: ssh failed'] });
  expect(await error('pve_migrate', { vmid: 120, target: 'elm' })).toMatch(
    /^failed: .*ERROR: ssh failed.*is on oak, running/s,
  );
});

test.each(['running', 'stopped'] as const)('after migration problems the guest has moved, and is %s', async (state) => {
  const { call, sim } = await startLab();
  sim.taskFault({ type: 'qmigrate', error: 'migration problems', log: ['ERROR: cleanup failed'] });
  sim.fault({ path: /tasks\/.*\/status$/, before: () => void Object.assign(sim.guest(130), { node: 'elm', state }) });
  const { text } = await call('pve_migrate', { vmid: 130, target: 'elm' });
  expect(text).toMatch(
    state === 'running' ? /^done: .*on elm.*ERROR: cleanup failed/s : /^failed: .*is on elm, stopped/s,
  );
});

test.each(['qmigrate', 'hamigrate'])('a %s task that ends OK without effect is not done', async (type) => {
  const { error, sim } = await startLab();
  sim.guest(130).ha = type === 'hamigrate';
  sim.taskFault({ type, noEffect: true });
  expect(await error('pve_migrate', { vmid: 130, target: 'elm', timeout: 300 })).toMatch(
    /^failed: .*(is on ash|has not moved)/,
  );
});

test('a lost reply migrates once', async () => {
  const { ok, sim, writes } = await startLab();
  sim.fault({ method: 'POST', path: /migrate$/, effect: 'drop-reply' });
  expect(await ok('pve_migrate', { vmid: 'web-a', target: 'elm' })).toMatchObject({ status: 'done', node: 'elm' });
  expect(writes()).toHaveLength(1);
});

test.each([{ PVE_PROTECT: 'tag:web' }, { PVE_SCOPE: 'name:dns-*' }])('%o refuses the whole selection', async (env) => {
  const { error, writes } = await startLab({ env });
  expect(await error('pve_migrate', { vmid: 'vmid:120,210', target: 'ash' })).toMatch(/^denied: web-a/);
  expect(writes()).toEqual([]);
});
