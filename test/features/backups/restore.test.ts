import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseBackupConfig } from '../../../src/pve/backup-config.ts';
import { guestOfBackup } from '../../../src/pve/backup-name.ts';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const RESTORE = /\/(qemu|lxc)$/;
const macOf = (nic: unknown) => /(\w\w:){5}\w\w/.exec(String(nic))?.[0];

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  describe.each([
    [120, 'web-a', 'oak'],
    [210, 'dns-a', 'elm'],
  ])('guest %i', (vmid, name, node) => {
    test.each(['nas', 'pbs'])(
      'an isolated drill from %s runs beside the original, and undo removes it',
      async (storage) => {
        const { ok, confirmed, sim } = await startLab({ version });
        sim.addStorage({ id: 'pbs', type: 'pbs' });
        Object.assign(sim.guest(vmid).config, { onboot: 1, tags: 'prod' });
        const backup = sim.addBackup({ vmid, storage });
        const before = sim.state();
        const result = await ok('pve_restore', { vmid: name, isolated: true, start: true });
        expect(result).toMatchObject({
          status: 'done',
          vmid: 100,
          name: `${name}-100`,
          node,
          state: 'running',
          backup,
        });
        const { config } = sim.guest(100);
        expect(config.net0).toContain('link_down=1');
        expect(macOf(config.net0)).not.toBe(macOf(sim.guest(vmid).config.net0));
        expect([config.tags, Number(config.onboot)]).toEqual([undefined, 0]);
        expect(config.scsi0 ?? config.rootfs).toMatch(/^local-lvm:/);
        expect((await confirmed('pve_undo', { change: result.change })).data.status).toBe('done');
        expect(sim.state()).toEqual(before);
      },
    );

    test('a token with only VM.Backup overwrites it, after confirmation', async () => {
      const { connect, sim, writes } = await startLab({ version });
      const acl = { [`/vms/${vmid}`]: ['PVEVMUser'], '/storage': ['PVEDatastoreUser'], '/sdn': ['PVESDNUser'] };
      const { ok, confirmed, error } = await connect({ env: tokenEnv(sim, acl) });
      const args = { backup: sim.addBackup({ vmid, storage: 'local' }), overwrite: true, start: true };
      const { net0 } = sim.guest(vmid).config;
      sim.guest(vmid).files.set('/later', Buffer.from('x'));
      expect(await error('pve_restore', args)).toMatch(/^conflict: .*it is running/);
      sim.guest(vmid).state = 'stopped';
      expect((await ok('pve_restore', args)).status).toBe('needs_confirmation');
      expect(writes()).toEqual([]);
      const { data, text } = await confirmed('pve_restore', args);
      expect(data, text).toMatchObject({ status: 'done', vmid, name, state: 'running' });
      expect([sim.guest(vmid).files.has('/later'), macOf(sim.guest(vmid).config.net0)]).toEqual([false, macOf(net0)]);
      expect(await error('pve_undo', { change: data.change })).toMatch(/cannot be undone: the overwriting/);
    });

    test('a failed restore leaves nothing behind', async () => {
      const { error, sim } = await startLab({ version });
      sim.addBackup({ vmid, storage: 'nas' });
      const before = sim.state();
      sim.taskFault({ type: vmid === 120 ? 'qmrestore' : 'vzrestore', error: 'checksum error' });
      expect(await error('pve_restore', { vmid })).toMatch(
        /^failed: .*checksum error.*(was removed|No guest was made)/s,
      );
      expect(sim.state()).toEqual(before);
    });
  });
});

test('every parameter is obeyed, by a token that may allocate only in a pool', async () => {
  const { connect, sim } = await startLab();
  const acl = { '/vms/120': ['PVEVMUser'], '/pool/lab': ['PVEVMAdmin'], '/storage': ['PVEDatastoreUser'] };
  const args = { vmid: 120, newid: 500, name: 'web-old', node: 'elm', storage: 'ceph', pool: 'lab' };
  const offNet = await connect({ env: tokenEnv(sim, acl, 'ops@pve!offnet') });
  expect(await offNet.error('pve_restore', args)).toMatch(
    /^forbidden: .*SDN\.Use on \/sdn\/zones\/localnetwork\/vmbr0/,
  );
  const { ok, error } = await connect({ env: tokenEnv(sim, { ...acl, '/sdn': ['PVESDNUser'] }) });
  expect(await error('pve_restore', { vmid: 120 })).toMatch(/^forbidden: .*give pool/);
  expect((await ok('pve_restore', args)).warnings).toEqual([expect.stringContaining('static addresses')]);
  expect(sim.guest(500)).toMatchObject({
    node: 'elm',
    pool: 'lab',
    state: 'stopped',
    config: { name: 'web-old', tags: 'prod;web', scsi0: expect.stringMatching(/^ceph:/) },
  });
  expect(macOf(sim.guest(500).config.net0)).not.toBe('02:00:00:00:01:20');
});

test("an offline node's guests are restored only once the risks are confirmed", async () => {
  const { ok, error, connect, sim, writes } = await startLab();
  sim.addBackup({ vmid: 130, storage: 'nas' });
  sim.setNodeOnline('ash', false);
  const risks = /two copies when that node returns.*newer data.*shared disks/;
  const asked = await ok('pve_restore', { vmid: 130 });
  expect(asked).toMatchObject({ status: 'needs_confirmation', plan: [{ action: expect.stringMatching(risks) }] });
  expect(await error('pve_restore', { vmid: 130, overwrite: true })).toMatch(/^unreachable: .*Omit overwrite/);
  expect(writes()).toEqual([]);
  const questions: string[] = [];
  const person = await connect({
    person: (question) => {
      questions.push(question);
      return { action: 'accept', content: { confirm: true } };
    },
  });
  expect((await person.ok('pve_restore', { vmid: 'node:ash', start: true })).results).toMatchObject([
    { vmid: 100, name: 'db-a-100', state: 'running' },
  ]);
  expect(questions).toEqual([expect.stringMatching(risks)]);
});

test("a deleted guest comes back as itself, from another node's own storage", async () => {
  const { ok, sim } = await startLab();
  const backup = sim.addBackup({ vmid: 120, storage: 'local', node: 'elm' });
  sim.removeGuest(120);
  expect(await ok('pve_restore', { vmid: 120, overwrite: true })).toMatchObject({
    status: 'done',
    vmid: 120,
    name: 'web-a',
    node: 'elm',
    backup,
  });
  expect(macOf(sim.guest(120).config.net0)).toBe('02:00:00:00:01:20');
});

test('a guest that the selector cannot be judged on is skipped', async () => {
  const { ok, sim, writes } = await startLab();
  sim.setNodeOnline('ash', false);
  expect(await ok('pve_restore', { vmid: 'name:web-a,db-a', isolated: true })).toMatchObject({
    status: 'partial',
    results: [
      { vmid: 130, status: 'skipped', error: expect.stringContaining('unknown') },
      { name: 'web-a-100', status: 'done' },
    ],
  });
  expect(writes(RESTORE)).toHaveLength(1);
});

test('a selector restores what has a backup, each under its own id', async () => {
  const { ok, sim } = await startLab();
  sim.addBackup({ vmid: 210, storage: 'nas' });
  const args = { vmid: 'state:running', isolated: true };
  const { plan } = await ok('pve_restore', { ...args, dry_run: true });
  expect(plan.map(({ vmid }: { vmid: number }) => vmid)).toEqual([100, 100, 130, 101, 101]);
  expect(await ok('pve_restore', args)).toMatchObject({
    status: 'partial',
    results: [
      { vmid: 130, error: expect.stringMatching(/^not_found: no backup/) },
      { name: expect.stringMatching(/^web-a-10[01]$/) },
      { name: expect.stringMatching(/^dns-a-10[01]$/) },
    ],
  });
});

test.each([
  [{}, /^invalid_input: give backup/],
  [{ backup: 'nas:iso/x.iso' }, /^invalid_input: .*not the volume id/],
  [{ backup: 'nas:backup/vzdump-qemu-120-2001_01_01-00_00_00.vma' }, /^not_found:/],
  [{ vmid: 'tag:prod', name: 'x' }, /^invalid_input: .*for one guest/],
  [{ vmid: 120, overwrite: true, isolated: true }, /^invalid_input: .*one of them/],
  [{ vmid: 120, overwrite: true }, /^conflict: .*protection/],
  [{ vmid: 120, overwrite: true, newid: 210 }, /^conflict: .*it is a container/],
  [{ vmid: 120, newid: 130 }, /^conflict: the id 130 is taken/],
  [{ vmid: 120, name: 'db-a' }, /^conflict: the name db-a/],
  [{ vmid: 120, storage: 'local' }, /^invalid_input: .*does not take vm disks/],
  [{ vmid: 210, node: 'oak' }, /^invalid_input: .*only on elm/],
  [{ vmid: 210 }, /^forbidden: .*mp0.*root@pam/],
  [{ vmid: 'tag:none' }, /^not_found: no guest matches/],
])('%o is refused before any write', async (args, reason) => {
  const { error, sim, writes } = await startLab();
  sim.guest(120).config.protection = 1;
  sim.guest(210).config.mp0 = '/srv,mp=/srv';
  sim.addBackup({ vmid: 210, storage: 'local' });
  expect(await error('pve_restore', args)).toMatch(reason);
  expect(writes()).toEqual([]);
});

test('hidden backups are not taken for none', async () => {
  const { connect, sim } = await startLab();
  const { error } = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor', 'VM.Backup'] }) });
  expect(await error('pve_restore', { vmid: 120 })).toMatch(/hidden .* without Datastore\.AllocateSpace/);
});

test.each([
  [{ PVE_SCOPE: 'tag:web' }, 'web'],
  [{ PVE_SCOPE: 'type:vm' }, undefined],
  [{ PVE_PROTECT: 'tag:db' }, undefined],
])('under %o the copy stays within bounds, and others are refused', async (env, tags) => {
  const { ok, error, sim } = await startLab({ env });
  sim.guest(210).config.tags = 'db';
  expect(await error('pve_restore', { backup: sim.addBackup({ vmid: 210, storage: 'nas' }) })).toMatch(/^denied:/);
  expect(await ok('pve_restore', { vmid: 120, isolated: true, start: true })).toMatchObject({
    vmid: 100,
    state: 'running',
  });
  expect(sim.guest(100).config.tags).toBe(tags);
});

test('a lost reply gives one guest, and a lost race the next id', async () => {
  const { ok, sim, writes } = await startLab();
  sim.fault({ method: 'POST', path: RESTORE, effect: 'drop-reply' });
  expect(await ok('pve_restore', { vmid: 120 })).toMatchObject({ status: 'done', vmid: 100 });
  expect(writes()).toHaveLength(1);
  sim.fault({ method: 'POST', path: RESTORE, before: () => sim.addGuest({ vmid: 101, name: 'rival', node: 'oak' }) });
  expect(await ok('pve_restore', { vmid: 120 })).toMatchObject({ vmid: 102, name: 'web-a-102' });
  expect(sim.guest(101).config.name).toBe('rival');
});

test('a name that the restore did not take is set afterwards', async () => {
  const { ok, sim } = await startLab();
  sim.fault({
    method: 'GET',
    path: /100\/config$/,
    before: () => Object.assign(sim.guest(100).config, { name: 'web-a' }),
  });
  expect((await ok('pve_restore', { vmid: 120, name: 'web-b' })).name).toBe('web-b');
  expect(sim.guest(100).config.name).toBe('web-b');
});

test('a copy that could not be isolated is not started', async () => {
  const { error, sim } = await startLab();
  sim.fault({ method: 'PUT', path: /config$/, effect: { status: 500, reason: 'disk full' } });
  expect(await error('pve_restore', { vmid: 120, isolated: true, start: true })).toMatch(
    /^failed: guest 100 .*NOT isolated/,
  );
  expect(sim.guest(100).state).toBe('stopped');
});

test('another process resumes a restore without repeating it', async () => {
  const { ok, stop, connect, sim, writes } = await startLab();
  sim.timings.backup = 120_000;
  const args = { vmid: 120, isolated: true };
  expect((await ok('pve_restore', { ...args, timeout: 5 })).status).toBe('running');
  await stop();
  expect(await (await connect()).ok('pve_restore', { ...args, timeout: 600 })).toMatchObject({
    status: 'done',
    vmid: 100,
  });
  expect(writes(RESTORE)).toHaveLength(1);
  expect(sim.guest(100).config.net0).toContain('link_down=1');
});

test("a backup's config and volume id are read back as written", () => {
  const settings = fc.dictionary(fc.stringMatching(/^[a-z]{2,8}\d?$/), fc.stringMatching(/^[!-~]([ -~]*[!-~])?$/));
  fc.assert(
    fc.property(settings, fc.integer({ min: 100, max: 999_999_999 }), (config, vmid) => {
      const lines = Object.entries(config).map(([key, value]) => `${key}: ${value}`);
      expect(parseBackupConfig(['#note: x', ...lines, '[snap]', 'cores: 99'].join('\n'))).toEqual({ ...config });
      expect(guestOfBackup(`a:backup/ct/${vmid}/2025-01-01T00:00:00Z`)).toEqual({ vmid, type: 'container' });
      expect(guestOfBackup(`a:backup/vzdump-qemu-${vmid}-2025_01_01-00_00_00.vma`)).toEqual({ vmid, type: 'vm' });
    }),
    { seed: 1, numRuns: 50 },
  );
});
