import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const CLONE = /\/clone$/;

describe.each(VERSIONS)('pve_clone on Proxmox VE %i', (version) => {
  test('links to a VM template, picking the id and the name', async () => {
    const { ok, sim, writes } = await startLab({ version });
    expect(await ok('pve_clone', { vmid: 'tpl-deb' })).toEqual({
      status: 'done',
      vmid: 100,
      name: 'tpl-deb-100',
      node: 'oak',
      type: 'vm',
      state: 'stopped',
      linked: true,
      change: expect.any(String),
    });
    expect(sim.guest(100).config).toMatchObject({ name: 'tpl-deb-100' });
    expect(writes()).toMatchObject([{ path: '/nodes/oak/qemu/9000/clone', params: { newid: 100, full: 0 } }]);
  });

  test('takes every parameter, for a container', async () => {
    const { ok, sim } = await startLab({ version });
    sim.addSnapshot(210, 'good');
    const args = {
      vmid: 'dns-a',
      newid: 555,
      name: 'dns-b',
      target: 'ash',
      storage: 'ceph',
      full: true,
      snapname: 'good',
      pool: 'lab',
    };
    expect(await ok('pve_clone', args)).toMatchObject({
      vmid: 555,
      name: 'dns-b',
      node: 'ash',
      type: 'container',
      linked: false,
    });
    expect(sim.guest(555)).toMatchObject({
      node: 'ash',
      pool: 'lab',
      config: { hostname: 'dns-b', rootfs: expect.stringMatching(/^ceph:/) },
    });
  });

  test.each([
    ['tpl-deb', 'qemu'],
    ['tpl-ct', 'lxc'],
  ])('clones %s from local storage to another node by migrating, and says so', async (vmid, kind) => {
    const { ok, sim, writes } = await startLab({ version });
    const result = await ok('pve_clone', { vmid, target: 'elm', full: true });
    expect(result).toMatchObject({
      status: 'done',
      node: 'elm',
      linked: false,
      warnings: [expect.stringMatching(/on oak and then migrated to elm/)],
    });
    expect(sim.guest(result.vmid).node).toBe('elm');
    expect(writes().map(({ path }) => path)).toEqual([expect.stringMatching(CLONE), `/nodes/oak/${kind}/100/migrate`]);
  });

  test('a token that may allocate only in a pool', async () => {
    const { sim, connect, writes } = await startLab({ version });
    const acl = {
      '/vms/9000': ['PVETemplateUser'],
      '/pool/lab': ['PVEVMAdmin', 'PVEPoolUser'],
      '/storage/local-lvm': ['PVEDatastoreUser'],
    };
    const noBridge = await connect({ env: tokenEnv(sim, acl) });
    expect(await noBridge.error('pve_clone', { vmid: 9000, pool: 'lab' })).toMatch(
      /^forbidden: .*SDN\.Use on \/sdn\/zones\/localnetwork\/vmbr0.*pveum acl modify \/sdn\/zones\/localnetwork\/vmbr0 --tokens 'ops@pve!limited' --roles PVESDNUser/,
    );
    const { ok, error } = await connect({ env: tokenEnv(sim, { ...acl, '/sdn/zones/localnetwork': ['PVESDNUser'] }) });
    expect(await error('pve_clone', { vmid: 9000 })).toMatch(/^forbidden: .*give pool.*VM\.Allocate/);
    expect(await ok('pve_clone', { vmid: 9000, pool: 'lab' })).toMatchObject({ status: 'done', vmid: 100 });
    expect(writes().at(-1)?.params).toMatchObject({ pool: 'lab' });
    expect(sim.guest(100).pool).toBe('lab');
  });
});

describe('the route', () => {
  test.each([
    [{ vmid: 'web-a' }, /web-a \(120\) is not a template/],
    [{ vmid: 'tpl-deb', storage: 'ceph' }, /cannot move to storage ceph/],
    [{ vmid: 'thick' }, /san cannot hold linked clones/],
  ])('%o is full, and says why', async (args, why) => {
    const { ok, sim } = await startLab();
    sim.addStorage({ id: 'san', type: 'lvm' });
    sim.addGuest({ vmid: 9001, name: 'thick', node: 'oak', template: true, storage: 'san' });
    expect(await ok('pve_clone', args)).toMatchObject({ linked: false, warnings: [expect.stringMatching(why)] });
  });

  test("naming the template's own storage still links", async () => {
    const { ok } = await startLab();
    expect(await ok('pve_clone', { vmid: 'tpl-deb', storage: 'local-lvm' })).toMatchObject({ linked: true });
  });

  test('goes straight to another node from shared storage', async () => {
    const { ok, sim, writes } = await startLab();
    sim.addGuest({ vmid: 9001, name: 'shared', node: 'oak', template: true, storage: 'ceph' });
    expect(await ok('pve_clone', { vmid: 'shared', target: 'ash' })).toMatchObject({ node: 'ash', linked: true });
    expect(writes()).toHaveLength(1);
  });

  test('reaches a storage that only the target has', async () => {
    const { ok, sim } = await startLab();
    sim.addStorage({ id: 'fast', type: 'lvmthin', nodes: ['ash'] });
    await ok('pve_clone', { vmid: 'tpl-deb', target: 'ash', storage: 'fast' });
    expect(sim.guest(100)).toMatchObject({ node: 'ash', config: { scsi0: expect.stringMatching(/^fast:/) } });
  });

  test('warns of a copied static address', async () => {
    const { ok, sim } = await startLab();
    sim.guest(9000).config.ipconfig0 = 'ip=192.0.2.60/24,gw=192.0.2.1';
    expect((await ok('pve_clone', { vmid: 9000 })).warnings).toEqual([expect.stringContaining('192.0.2.60/24')]);
  });

  test('a dry run shows both steps and only reads', async () => {
    const { ok, writes } = await startLab();
    const { status, plan } = await ok('pve_clone', { vmid: 9000, name: 'web-b', target: 'elm', dry_run: true });
    expect(status).toBe('planned');
    expect(plan).toEqual([
      {
        vmid: 100,
        action: 'make a full clone of tpl-deb (9000)',
        before: 'absent',
        after: expect.stringContaining('web-b (100) on oak'),
      },
      { vmid: 100, action: 'migrate web-b (100)', before: 'oak', after: 'elm' },
    ]);
    expect(writes()).toEqual([]);
  });
});

test.each([
  [{ vmid: 'web-a', full: false }, /^invalid_input: .*not a template.*Omit full/],
  [{ vmid: 9000, full: false, storage: 'ceph' }, /^invalid_input: .*Omit full/],
  [{ vmid: 9000, full: false, target: 'elm' }, /^invalid_input: .*local storage local-lvm.*Omit full/],
  [{ vmid: 9000, name: 'web_b' }, /^invalid_input: .*DNS name.*web-b/],
  [{ vmid: 9000, name: 'WEB-A' }, /^conflict: .*in use by guest 120.*newid/],
  [{ vmid: 9000, name: '120' }, /^invalid_input: .*taken for an id/],
  [{ vmid: 9000, pool: 'nope' }, /^not_found: there is no pool/],
  [{ vmid: 9000, newid: 210 }, /^conflict: the id 210 is taken/],
  [{ vmid: 9000, newid: 7 }, /^invalid_input: newid must be at least 100/],
  [{ vmid: 9000, target: 'elk' }, /^not_found: .*Did you mean elm/],
  [{ vmid: 9000, target: '../oak' }, /^invalid_input: target must be a name/],
  [{ vmid: 9000, storage: 'nope' }, /^invalid_input: .*one of: ceph, local-lvm, local-zfs, nas/],
  [{ vmid: 9000, storage: 'local' }, /^invalid_input: .*does not take vm disks/],
  [{ vmid: 'on-zfs', target: 'ash' }, /^invalid_input: .*"local-zfs" is not available on ash. Give storage/],
  [
    { vmid: 'on-zfs', target: 'ash', storage: 'fast' },
    /^invalid_input: .*from local-zfs to fast.*both nodes have: ceph/,
  ],
  [{ vmid: 'on-zfs', snapname: 'mon' }, /^invalid_input: .*cannot copy a snapshot. Omit snapname/],
  [{ vmid: 'on-zfs', snapname: 'tue' }, /^not_found: .*It has mon/],
  [{ vmid: 'dns-a' }, /^conflict: .*running container.*snapname/],
  [{ vmid: 'with-tpm' }, /^conflict: .*TPM.*snapname/],
  [{ vmid: 'with-iso', target: 'elm' }, /^invalid_input: .*ide2 \(local:iso\/a.iso\), serial0.*Omit target/],
  [{ vmid: 'with-bind' }, /^invalid_input: .*mp0/],
  [{ vmid: 'locked' }, /^conflict: .*locked \(backup\)/],
  [{ vmid: 9000, storage: 'tiny' }, /^conflict: .*needs 20G.*1G free/],
  [{ vmid: 'tag:web' }, /^invalid_input: .*one id or name/],
])('refuses %o before any write', async (args, message) => {
  const { error, sim, writes } = await startLab();
  sim.addStorage({ id: 'fast', type: 'lvmthin', nodes: ['ash'] });
  sim.addStorage({ id: 'tiny', type: 'lvm', totalBytes: 2 ** 30, usedBytes: 0 });
  sim.addGuest({ vmid: 301, name: 'on-zfs', node: 'oak', storage: 'local-zfs' });
  sim.addSnapshot(301, 'mon');
  sim.addGuest({
    vmid: 302,
    name: 'with-tpm',
    node: 'oak',
    state: 'running',
    config: { tpmstate0: 'local-lvm:vm-302-disk-1,size=4M' },
  });
  sim.addGuest({
    vmid: 303,
    name: 'with-iso',
    node: 'oak',
    config: { ide2: 'local:iso/a.iso,media=cdrom', serial0: '/dev/ttyS0' },
  });
  sim.addGuest({ vmid: 304, name: 'with-bind', node: 'oak', kind: 'lxc', config: { mp0: '/srv,mp=/srv' } });
  sim.addGuest({ vmid: 305, name: 'locked', node: 'oak', config: { lock: 'backup' } });
  expect(await error('pve_clone', args)).toMatch(message);
  expect(writes()).toEqual([]);
});

test('refuses before cloning when it could not migrate afterwards', async () => {
  const { sim, connect, writes } = await startLab();
  const { error } = await connect({
    env: tokenEnv(sim, { '/': ['PVEAuditor', 'VM.Clone', 'VM.Allocate', 'Datastore.AllocateSpace', 'SDN.Use'] }),
  });
  expect(await error('pve_clone', { vmid: 9000, target: 'elm' })).toMatch(/^forbidden: .*VM\.Migrate/);
  expect(writes()).toEqual([]);
});

describe('races', () => {
  test.each([
    ['tpl-deb', 'qemu', 'oak'],
    ['tpl-deb', 'qemu', 'elm'],
    ['tpl-deb', 'lxc', 'oak'],
    ['tpl-ct', 'qemu', 'elm'],
    ['tpl-ct', 'lxc', 'oak'],
  ] as const)('cloning %s, it loses the id to a %s guest on %s and takes the next', async (vmid, kind, node) => {
    const { ok, sim } = await startLab();
    sim.fault({ path: CLONE, before: () => sim.addGuest({ vmid: 100, name: 'rival', node, kind }) });
    expect(await ok('pve_clone', { vmid })).toMatchObject({ vmid: 101, name: `${vmid}-101` });
    expect(sim.guest(100)).toMatchObject({ kind, node });
  });

  test('a rival who is still copying holds the lock of the id', async () => {
    const { ok, sim } = await startLab();
    sim.holdLock({ guest: 100 }, 600_000);
    expect(await ok('pve_clone', { vmid: 9000 })).toMatchObject({ status: 'done', vmid: 101 });
  });

  test('a given newid that is lost is a conflict', async () => {
    const { error, sim, writes } = await startLab();
    sim.fault({ path: CLONE, before: () => sim.addGuest({ vmid: 400, name: 'rival', node: 'elm' }) });
    expect(await error('pve_clone', { vmid: 9000, newid: 400 })).toMatch(/^conflict: the id 400 is taken/);
    expect(writes()).toHaveLength(1);
  });

  test.each(['tpl-ct', 'web-a'])('parallel clones of %s take turns at its lock', { tags: 'slow' }, async (vmid) => {
    const { ok, sim } = await startLab();
    const before = sim.guests.size;
    const clones = await Promise.all(
      Array.from({ length: 8 }, () => ok('pve_clone', { vmid, full: true, timeout: 3600 })),
    );
    expect(new Set(clones.map((clone) => clone.vmid)).size).toBe(8);
    expect(sim.guests.size).toBe(before + 8);
  });

  test.each(['local-lvm', 'ceph'])('waits out the lock of storage %s', async (storage) => {
    const { ok, sim, writes } = await startLab();
    sim.holdLock({ storage, node: 'oak' }, 25_000);
    expect(await ok('pve_clone', { vmid: 9000, storage, full: true, timeout: 120 })).toMatchObject({
      status: 'done',
      vmid: 100,
    });
    expect(writes().length).toBeGreaterThan(1);
    expect(sim.guests.has(101)).toBe(false);
  });

  test('a stale lock on a container is reported, not cleared', async () => {
    const { error, sim } = await startLab();
    sim.guest(9100).config.lock = 'disk';
    expect(await error('pve_clone', { vmid: 9100, timeout: 600 })).toMatch(
      /^conflict: .*CT is locked \(disk\).*pct unlock/,
    );
    expect(sim.guest(9100).config.lock).toBe('disk');
  });

  test('of two different calls for one name, one wins', async () => {
    const { call, connect, sim } = await startLab();
    const other = await connect();
    const replies = await Promise.all([
      call('pve_clone', { vmid: 9000, name: 'one' }),
      other.call('pve_clone', { vmid: 9100, name: 'one' }),
    ]);
    expect(replies.map(({ text }) => text.split(':')[0]).sort()).toEqual(['conflict', 'done']);
    expect([...sim.guests.values()].filter(({ config }) => (config.name ?? config.hostname) === 'one')).toHaveLength(1);
  });

  test('a name made a moment ago is in use, unless newid is given', async () => {
    const { ok, error } = await startLab();
    await ok('pve_clone', { vmid: 9000, name: 'twin' });
    expect(await error('pve_clone', { vmid: 9000, name: 'twin' })).toMatch(/^conflict:/);
    await ok('pve_clone', { vmid: 9000, name: 'twin', newid: 700 });
    expect(await error('pve_guest', { vmid: 'twin' })).toMatch(/^ambiguous: .*100 \(vm on oak.*700 \(vm on oak/);
  });
});

describe('when things go wrong', () => {
  test.each([
    'drop-reply',
    'cut-body',
    'stall-reply',
    { status: 596, reason: 'Connection timed out', applied: true },
  ] as const)('a lost reply (%o) gives one clone', async (effect) => {
    const { ok, sim, writes } = await startLab();
    sim.fault({ path: CLONE, effect });
    expect(await ok('pve_clone', { vmid: 9000, timeout: 120 })).toMatchObject({ status: 'done', vmid: 100 });
    expect(writes()).toHaveLength(1);
  });

  test("a request that vanished is not taken for a neighbour's clone, nor sent again", async () => {
    const { call, sim, writes } = await startLab();
    sim.fault({ path: CLONE, effect: 'drop-request' });
    const replies = await Promise.all(['a', 'b'].map((name) => call('pve_clone', { vmid: 9000, name, full: true })));
    expect(replies.map(({ text }) => text.split(':')[0]).sort()).toEqual(['done', 'outcome_unknown']);
    expect(writes()).toHaveLength(2);
  });

  test('a failed task gives its log, the guest and the change', async () => {
    const { error, sim } = await startLab();
    sim.taskFault({ type: 'qmclone', error: 'clone failed: no space left', log: ['thin pool is full'] });
    expect(await error('pve_clone', { vmid: 9000 })).toMatch(
      /^failed: cloning .*tpl-deb-100 \(100\).*no space left.*thin pool is full.*change \w{10}/s,
    );
  });

  test('a failed migration says where the clone is', async () => {
    const { error, sim } = await startLab();
    sim.taskFault({ type: 'qmigrate', error: 'migration aborted', log: ['ERROR: ssh failed'] });
    expect(await error('pve_clone', { vmid: 9000, target: 'elm' })).toMatch(
      /ERROR: ssh failed.*already done: made tpl-deb-100 \(100\) on oak/s,
    );
    expect(sim.guest(100).node).toBe('oak');
  });

  test.each(['qmclone', 'qmigrate'])('a %s task that ends OK without effect is not done', async (type) => {
    const { error, sim } = await startLab();
    sim.taskFault({ type, noEffect: true });
    expect(await error('pve_clone', { vmid: 9000, target: type === 'qmigrate' ? 'elm' : 'oak' })).toMatch(
      /^failed: .*cannot be confirmed/,
    );
  });
});
