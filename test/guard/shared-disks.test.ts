import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv } from '../support/lab.ts';

const DISK = 'ceph:vm-140-disk-0';
const SPARE = 'ceph:vm-140-disk-1';
const LOOSE = 'ceph:vm-140-disk-7';

/** Guest 140 on oak has disks on shared storage, which 130 on ash can reach. */
async function labWithOwner(kind: 'qemu' | 'lxc' = 'qemu') {
  const lab = await startLab();
  lab.sim.addGuest({ vmid: 140, name: 'owner', node: 'oak', kind, storage: 'ceph', config: { unused0: SPARE } });
  lab.sim.addBackup({ vmid: 140, storage: 'nas' });
  lab.sim.addVolume({ volid: LOOSE });
  return lab;
}

const HOLDS: [string, (lab: Lab, volume: string) => unknown, string][] = [
  ['its config', ({ sim }, volume) => (sim.guest(130).config.scsi1 = volume), 'scsi1'],
  ['a pending change', ({ sim }, volume) => (sim.guest(130).pending.scsi1 = volume), 'pending scsi1'],
  ['a snapshot', ({ sim }, volume) => (sim.addSnapshot(130, 'old').config.scsi1 = volume), 'snapshot old'],
  ["a snapshot's memory", ({ sim }, volume) => (sim.addSnapshot(130, 'old').config.vmstate = volume), 'snapshot old'],
  [
    'a path of the host',
    ({ sim }, volume) => (sim.guest(130).config.scsi1 = `/dev/rbd/ceph/${volume.slice(5)}`),
    'scsi1',
  ],
];

const api = (method: string, path: string, params = {}) => ({ method, path: `/nodes/oak${path}`, params });
const DELETIONS: [string, string, Record<string, unknown>, string][] = [
  ['a destroy', 'pve_destroy', { vmid: 140 }, DISK],
  ['an overwriting restore', 'pve_restore', { vmid: 140, overwrite: true }, DISK],
  ['unsetting an unused disk', 'pve_configure', { vmid: 140, unset: ['unused0'] }, SPARE],
  ['a forced unlink', 'pve_api', api('PUT', '/qemu/140/unlink', { idlist: 'scsi0', force: 1 }), DISK],
  ['a move', 'pve_api', api('POST', '/qemu/140/move_disk', { disk: 'scsi0', storage: 'nas', delete: 1 }), DISK],
  ['destroying unreferenced disks', 'pve_api', api('DELETE', '/qemu/140', { 'destroy-unreferenced-disks': 1 }), LOOSE],
  ['deleting the volume', 'pve_api', api('DELETE', `/storage/ceph/content/${LOOSE}`), LOOSE],
];

describe.each(HOLDS)('a disk that another guest holds in %s', (_, hold, use) => {
  test(
    'is deleted by no call',
    { tags: 'slow' },
    async () => {
      for (const [what, tool, args, volume] of DELETIONS) {
        const lab = await labWithOwner();
        expect((await lab.ok(tool, { ...args, dry_run: true })).warnings ?? [], what).not.toContainEqual(
          expect.stringContaining('may use'),
        );
        hold(lab, volume);
        expect((await lab.confirmed(tool, args)).text, what).toMatch(/^conflict: .*guest 130 has/);
        expect(lab.writes()).toEqual([]);
      }
    },
    120_000,
  );

  test('is no orphan', async () => {
    const lab = await labWithOwner();
    const row = async () => (await lab.ok('pve_list', { kind: 'disks', where: `volid=${LOOSE}` })).items[0];
    expect(await row()).toMatchObject({ orphan: true });
    hold(lab, LOOSE);
    expect(await row()).toMatchObject({ orphan: false, vmid: 130, use });
  });
});

const BLIND: [string, (lab: Lab) => Promise<Pick<Lab, 'ok' | 'call'>> | Lab, RegExp][] = [
  ...['config', 'snapshot'].map((part): (typeof BLIND)[number] => [
    `its ${part} cannot be read`,
    (lab) => {
      lab.sim.fault({
        path: new RegExp(`/130/${part}$`),
        times: Infinity,
        effect: { status: 500, reason: 'I/O error' },
      });
      return lab;
    },
    /Guest 130 on ash could not be read/,
  ]),
  [
    'its node is offline',
    (lab) => {
      lab.sim.setNodeOnline('ash', false);
      return lab;
    },
    /Guest 130 on ash could not be read/,
  ],
  [
    'the token sees only some guests',
    (lab) => lab.connect({ env: tokenEnv(lab.sim, { '/vms/140': ['PVEVMAdmin'], '/storage': ['PVEDatastoreAdmin'] }) }),
    /hidden from this login may use/,
  ],
  [
    'the token is denied that guest',
    (lab) => lab.connect({ env: tokenEnv(lab.sim, { '/': ['Administrator'], '/vms/130': ['NoAccess'] }) }),
    /hidden from this login may use/,
  ],
];

test.each(BLIND)('a guest may hold a disk when %s', async (_, blind, words) => {
  const { ok, call } = await blind(await labWithOwner());
  expect((await call('pve_destroy', { vmid: 140 })).text).toMatch(words);
  const { items } = await ok('pve_list', { kind: 'disks', where: `volid=${LOOSE}` });
  expect(items.map(({ orphan }: { orphan?: boolean }) => orphan)).toEqual([undefined]);
});

test.each(['local-lvm', 'ceph'])('a dead node that cannot reach %s raises no doubt', async (storage) => {
  const { sim, call, ok } = await startLab();
  sim.storage('ceph').nodes = ['oak', 'elm'];
  sim.addGuest({ vmid: 140, name: 'owner', node: 'oak', storage });
  sim.addVolume({ volid: `${storage}:vm-999-disk-0` });
  sim.setNodeOnline('ash', false);
  expect((await call('pve_destroy', { vmid: 140 })).text).not.toMatch(/may use/);
  expect((await ok('pve_list', { kind: 'disks', where: 'orphan=true' })).items).toMatchObject([{ vmid: 999 }]);
});

test("a container's volumes are all at stake in an overwrite, but a VM's only if the backup replaces them", async () => {
  for (const [kind, status] of [
    ['lxc', /^conflict/],
    ['qemu', /^planned/],
  ] as const) {
    const { sim, call } = await labWithOwner(kind);
    sim.guest(130).config.scsi1 = SPARE;
    expect((await call('pve_restore', { vmid: 140, overwrite: true, dry_run: true })).text).toMatch(status);
  }
});

test('guests that share a disk can be destroyed together', async () => {
  const { sim, confirmed } = await labWithOwner();
  sim.guest(130).config.scsi1 = DISK;
  await confirmed('pve_destroy', { vmid: 'vmid:130,140', stop: true });
  expect([130, 140].filter((vmid) => sim.guests.has(vmid))).toEqual([]);
});

test('undoing a clone spares a disk that another guest has been given since', async () => {
  const { sim, ok, confirmed } = await startLab();
  const { vmid, change } = await ok('pve_clone', { vmid: 9000, name: 'fresh', full: true });
  sim.guest(120).pending.scsi1 = String(sim.guest(vmid).config.scsi0);
  expect((await confirmed('pve_undo', { change })).text).toMatch(/^conflict: .*guest 120 has as scsi1/);
  expect(sim.guests.has(vmid)).toBe(true);
});

test("a job still removes what it has just made while a possible holder's node is offline", async () => {
  const { sim, error } = await startLab();
  sim.setNodeOnline('ash', false);
  sim.taskFault({ type: 'qmrestore', error: 'checksum error' });
  expect(await error('pve_restore', { vmid: 120, storage: 'ceph' })).toContain('was removed');
  expect(sim.guests.has(100)).toBe(false);
});

test('a storage that is defined twice holds the same disks under both names', async () => {
  const { sim, ok, error } = await startLab();
  sim.addStorage({ id: 'twin', type: 'lvmthin', backing: 'pve' });
  sim.addVolume({ volid: 'twin:vm-120-disk-0' });
  expect((await ok('pve_list', { kind: 'disks', storage: 'twin' })).items).toMatchObject([
    { orphan: false, use: 'scsi0' },
  ]);
  expect(await error('pve_api', api('DELETE', '/storage/twin/content/twin:vm-120-disk-0'))).toMatch(/guest 120 has it/);
});

test('a rollback does not rewrite a disk that another guest has', async () => {
  const { sim, error, writes } = await labWithOwner();
  sim.addSnapshot(140, 'base');
  sim.guest(130).config.scsi1 = DISK;
  expect(await error('pve_snapshot', { vmid: 140, action: 'rollback', name: 'base' })).toMatch(
    /^conflict: this would roll back ceph:vm-140-disk-0 .*guest 130 has as scsi1/,
  );
  expect(writes()).toEqual([]);
});

test('a migration takes no local disk from under another guest, and a shared one stays', async () => {
  const { sim, ok, error } = await labWithOwner();
  sim.guest(140).config.scsi1 = 'local-lvm:vm-120-disk-0';
  expect(await error('pve_migrate', { vmid: 120, target: 'elm' })).toMatch(
    /^conflict: this would take away .*guest 140/,
  );
  delete sim.guest(140).config.scsi1;
  sim.guest(130).config.scsi1 = DISK;
  expect(await ok('pve_migrate', { vmid: 140, target: 'elm' })).toMatchObject({ node: 'elm' });
});

test.each([LOOSE, `ceph:0,import-from=${LOOSE}`])(
  "a protected guest's disk is not attached as %s, though it is named after another guest",
  async (scsi1) => {
    const { sim, connect, writes } = await labWithOwner();
    sim.guest(130).config.scsi1 = LOOSE;
    const { error } = await connect({ env: { PVE_PROTECT: 'tag:db' } });
    expect(await error('pve_configure', { vmid: 120, set: { scsi1 } })).toMatch(/^denied: db-a \(130\) is protected/);
    expect(writes()).toEqual([]);
  },
);

test.each([
  ['pve_configure', { vmid: 140, template: true }],
  ['pve_api', api('POST', '/qemu/140/move_disk', { disk: 'scsi0', 'target-vmid': 120, 'target-disk': 'scsi1' })],
])('%s %j does not rename a disk that another guest has', async (tool, args) => {
  const { sim, error, writes } = await labWithOwner();
  sim.guest(130).config.scsi1 = DISK;
  expect(await error(tool, args)).toMatch(/^conflict: this would rename .*guest 130/);
  expect(writes()).toEqual([]);
});

test('a disk that is attached elsewhere while its guest stops is kept', async () => {
  const { sim, confirmed } = await labWithOwner();
  sim.guest(140).state = 'running';
  sim.fault({ path: /status\/stop$/, before: () => (sim.guest(130).config.scsi1 = DISK) });
  expect((await confirmed('pve_destroy', { vmid: 140, stop: true })).text).toMatch(/^conflict: .*guest 130 has as/);
  expect(sim.guests.has(140)).toBe(true);
});
