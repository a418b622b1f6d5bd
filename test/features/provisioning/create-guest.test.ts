import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { allStored } from '../../support/state-files.ts';

const ISO = 'local:iso/debian-12-netinst.iso';
const CLOUD = 'debian-12-genericcloud-amd64.qcow2';
const ROOTFS = 'debian-12-standard_12.7-1_amd64.tar.zst';
const KEYS = 'ssh-ed25519 AAAAC3Nza+b/c= ops: desk key\nssh-ed25519 AAAAC3Nzb second';
const VM = { type: 'vm', name: 'new-a' };
const CONTAINER = { type: 'container', name: 'new-a', image: ROOTFS };

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a VM from an ISO gets careful defaults, on the node that has the ISO', async () => {
    const { ok, sim } = await startLab({ version });
    const result = await ok('pve_create_guest', { ...VM, image: ISO });
    expect(result).toMatchObject({ status: 'done', vmid: 100, name: 'new-a', node: 'oak', state: 'stopped' });
    expect(sim.guest(100).config).toMatchObject({
      agent: '1',
      cpu: 'x86-64-v2-AES',
      scsihw: 'virtio-scsi-single',
      scsi0: expect.stringMatching(/^local-lvm:.*discard=on.*size=32G/),
      ide2: expect.stringContaining(`${ISO},media=cdrom`),
      net0: expect.stringMatching(/^virtio=.*bridge=vmbr0/),
      boot: 'order=scsi0;ide2',
    });
  });

  test('a container is unprivileged, and takes its keys plain', async () => {
    const { ok, sim, writes } = await startLab({ version });
    const config = { sshkeys: KEYS, net0: 'ip=192.0.2.9/24,gw=192.0.2.1', onboot: true };
    const result = await ok('pve_create_guest', {
      ...CONTAINER,
      config,
      vlan: 30,
      disk: '512M',
      memory: '1G',
      start: true,
    });
    expect(result).toMatchObject({ type: 'container', state: 'running' });
    expect(writes()[0]?.params['ssh-public-keys']).toBe(KEYS);
    expect(sim.guest(100).config).toMatchObject({
      unprivileged: 1,
      onboot: 1,
      memory: 1024,
      rootfs: expect.stringContaining('size=512M'),
      net0: expect.stringMatching(/ip=192.0.2.9\/24.*tag=30/),
    });
  });

  test('download, create and convert give a cloud-init template whose clone answers', async () => {
    const { ok, confirmed, sim } = await startLab({ version });
    const { image } = await ok('pve_download', { url: 'https://images.example.test/noble-cloudimg-amd64.img' });
    await ok('pve_create_guest', { type: 'vm', name: 'tpl-noble', image, disk: '10G', config: { sshkeys: KEYS } });
    expect((await confirmed('pve_configure', { vmid: 'tpl-noble', template: true })).data.status).toBe('done');
    const { vmid, linked } = await ok('pve_clone', { vmid: 'tpl-noble', name: 'web-n' });
    await ok('pve_power', { vmid, action: 'start' });
    expect(await ok('pve_agent_exec', { vmid, command: ['echo', 'hi'] })).toMatchObject({
      exit_code: 0,
      stdout: 'hi\n',
    });
    expect(linked).toBe(true);
    expect(sim.guest(vmid).config).toMatchObject({
      scsi0: expect.stringContaining('size=10G'),
      ide2: expect.stringContaining('cloudinit'),
      ipconfig0: 'ip=dhcp',
      serial0: 'socket',
      sshkeys: encodeURIComponent(KEYS),
    });
  });

  test.each([{ ...VM, image: CLOUD, disk: '8G' }, CONTAINER])(
    'a token with rights on a pool makes %o',
    async (args) => {
      const { sim, connect, writes } = await startLab({ version });
      const acl = {
        '/pool/lab': ['PVEVMAdmin'],
        '/storage/local': ['Datastore.Audit'],
        '/storage/ceph': ['PVEDatastoreUser'],
      };
      const noBridge = await connect({ env: tokenEnv(sim, acl) });
      expect(await noBridge.error('pve_create_guest', { ...args, pool: 'lab' })).toMatch(
        /^forbidden: .*SDN\.Use.*vmbr0/,
      );
      const { ok, error } = await connect({ env: tokenEnv(sim, { ...acl, '/sdn': ['PVESDNUser'] }) });
      expect(await error('pve_create_guest', args)).toMatch(/^forbidden: .*give pool.*VM\.Allocate/);
      expect(writes()).toEqual([]);
      await ok('pve_create_guest', { ...args, pool: 'lab', config: { tags: 'b,a' }, start: true });
      expect(sim.guest(100)).toMatchObject({ pool: 'lab', state: 'running', config: { tags: 'a;b' } });
      expect(JSON.stringify(sim.guest(100).config)).toContain('ceph:');
    },
  );
});

test('a blank VM goes to the node with the most free memory that has the storage', async () => {
  const { ok, sim } = await startLab();
  [sim.node('ash').memoryUsed, sim.node('elm').memoryUsed, sim.node('oak').memoryUsed] = [1e9, 2e9, 3e9];
  sim.refreshResources();
  expect(await ok('pve_create_guest', { ...VM, cores: 4, newid: 500 })).toMatchObject({ vmid: 500, node: 'ash' });
  expect(sim.guest(500).config).toMatchObject({ cores: 4, boot: 'order=scsi0;net0' });
  expect(await ok('pve_create_guest', { ...VM, name: 'new-b', storage: 'local-zfs' })).toMatchObject({ node: 'elm' });
});

test.each([
  [{ type: 'container', name: 'a' }, /^invalid_input: a container needs image/],
  [{ ...VM, image: ROOTFS }, /^invalid_input: .*makes a container/],
  [{ ...VM, image: 'nope.iso' }, /^not_found: .*There are: .*netinst.*pve_download/],
  [{ ...VM, image: ISO, node: 'elm' }, /^not_found: .*on elm.*Omit node/],
  [{ ...VM, image: 'twice.iso' }, /^ambiguous: .*nas:iso\/twice.iso/],
  [{ ...VM, image: 'https://images.example.test/a.iso' }, /^invalid_input: .*pve_download/],
  [{ ...VM, image: CLOUD, disk: '2G' }, /^invalid_input: the image holds a disk of 3G/],
  [{ ...VM, memory: 4096 }, /^invalid_input: memory .*4096M or 4096G/],
  [{ ...VM, storage: 'local' }, /^invalid_input: .*does not take vm disks/],
  [{ ...VM, storage: 'tiny' }, /^conflict: .*needs 32G.*1G free/],
  [{ ...VM, bridge: 'vmbr9' }, /^invalid_input: .*no bridge "vmbr9".*vmbr0/],
  [{ ...VM, bridge: 'vmbr0,tag=5' }, /^invalid_input: bridge must be a name/],
  [{ ...VM, name: 'web-a' }, /^conflict: .*in use/],
  [{ ...VM, newid: 120 }, /^conflict: the id 120 is taken/],
  [{ ...VM, pool: 'nope' }, /^not_found: there is no pool/],
  [{ ...VM, config: { force: 1 } }, /^invalid_input: config cannot hold force/],
])('refuses %o before any write', async (args, message) => {
  const { error, sim, writes } = await startLab();
  sim.addStorage({ id: 'tiny', type: 'lvm', totalBytes: 2 ** 30, usedBytes: 0 });
  for (const storage of ['local', 'nas']) sim.addVolume({ volid: `${storage}:iso/twice.iso`, size: 1 });
  expect(await error('pve_create_guest', args)).toMatch(message);
  expect(writes()).toEqual([]);
});

test.each([
  [{ ...VM, image: CLOUD }, 'cipassword'],
  [CONTAINER, 'password'],
])('the password of %o reaches Proxmox and nothing else', async (args, key) => {
  const { call, writes, stateDir, echoed } = await startLab();
  const given = { ...args, config: { [key]: 'made-up-pw' } };
  const replies = [await call('pve_create_guest', { ...given, dry_run: true }), await call('pve_create_guest', given)];
  expect(writes().map(({ params }) => params[key])).toEqual(['made-up-pw']);
  expect(JSON.stringify([replies, echoed, allStored(stateDir)])).not.toContain('made-up-pw');
});

test.each([/\/qemu$/, /resize$/])('a lost reply to %s sends nothing twice', async (path) => {
  const { ok, sim, writes } = await startLab();
  sim.fault({ method: path.test('resize') ? 'PUT' : 'POST', path, effect: 'drop-reply' });
  expect(await ok('pve_create_guest', { ...VM, image: CLOUD, disk: '5G' })).toMatchObject({
    status: 'done',
    vmid: 100,
  });
  expect(writes()).toHaveLength(2);
  expect(sim.guest(100).config.scsi0).toContain('size=5G');
});

test('an id that someone takes first is left to them', async () => {
  const { ok, sim } = await startLab();
  sim.fault({
    method: 'POST',
    path: /\/lxc$/,
    before: () => void sim.addGuest({ vmid: 100, name: 'rival', node: 'elm' }),
  });
  expect(await ok('pve_create_guest', CONTAINER)).toMatchObject({ vmid: 101 });
  expect(sim.guest(100).config.name).toBe('rival');
});

test('a task without effect is not done, and a failed start says that the guest exists', async () => {
  const { error, sim } = await startLab();
  sim.taskFault({ type: 'qmcreate', noEffect: true });
  expect(await error('pve_create_guest', VM)).toMatch(/^failed: .*cannot be confirmed/);
  sim.taskFault({ type: 'qmstart', error: 'start failed' });
  expect(await error('pve_create_guest', { ...VM, start: true })).toMatch(/start failed.*already done: made new-a/s);
});

test.each([
  ['tag:mine', { config: { tags: 'mine' } }],
  ['pool:lab tag:mine vmid:300-399', { vmid: 300, pool: 'lab', config: { tags: 'mine' } }],
])('under the scope %s the guest lands inside it', async (PVE_SCOPE, expected) => {
  const { ok, sim } = await startLab({ env: { PVE_SCOPE } });
  const { vmid } = await ok('pve_create_guest', { ...VM, image: CLOUD, disk: '5G', start: true });
  expect(sim.guest(vmid)).toMatchObject(expected);
});

test("config cannot reach a protected guest's disk", async () => {
  const { error, writes } = await startLab({ env: { PVE_PROTECT: 'tag:prod' } });
  const config = { scsi1: 'local-lvm:0,import-from=local-lvm:vm-120-disk-0' };
  expect(await error('pve_create_guest', { ...VM, node: 'oak', config })).toMatch(/^denied: .*PVE_PROTECT/);
  expect(writes()).toEqual([]);
});

test.each([{ ...VM, image: CLOUD, disk: '5G' }, CONTAINER])('undo removes %o', async (args) => {
  const { ok, confirmed, sim } = await startLab();
  const before = sim.state();
  const { change } = await ok('pve_create_guest', { ...args, start: true });
  await confirmed('pve_undo', { change });
  expect(sim.state()).toEqual(before);
});

test.each([
  ['tags', { config: { tags: 'x' } }, {}],
  ["the scope's tag", {}, { PVE_SCOPE: 'tag:ours' }],
  ['a start order', { config: { startup: 'order=1' } }, {}],
])('a container with %s is refused beforehand without the privilege for options', async (_, args, env) => {
  const { sim, connect, writes } = await startLab();
  const areas = ['CPU', 'Memory', 'Disk', 'Network'].map((area) => `VM.Config.${area}`);
  const acl = {
    '/pool/lab': ['VM.Allocate', 'VM.Audit', 'Pool.Audit', ...areas],
    '/storage': ['PVEDatastoreUser'],
    '/sdn': ['PVESDNUser'],
  };
  const { error } = await connect({ env: { ...tokenEnv(sim, acl), ...env } });
  expect(await error('pve_create_guest', { ...CONTAINER, pool: 'lab', ...args })).toMatch(
    /^forbidden: .*VM.Config.Options/,
  );
  expect(writes()).toEqual([]);
});
