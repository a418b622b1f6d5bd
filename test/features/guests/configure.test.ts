import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isSameSetting, mergeSetting } from '../../../src/cluster/guests/setting-values.ts';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

describe.each(VERSIONS)('pve_configure on Proxmox VE %i', (version) => {
  test('only the tag is new', async () => {
    const { ok, sim, writes } = await startLab({ version });
    const before = String(sim.guest(120).config.net0);
    const { changes } = await ok('pve_configure', { vmid: 120, set: { net0: 'tag=30' } });
    const after = String(sim.guest(120).config.net0);
    expect(after.split(',').sort()).toEqual([...before.split(','), 'tag=30'].sort());
    expect(changes).toEqual([{ key: 'net0', before, after }]);
    expect(writes()[0]?.params.digest).toMatch(/^[0-9a-f]{40}$/);
  });

  test('says what waits for a reboot', async () => {
    const { call, sim } = await startLab({ version });
    const { data, text } = await call('pve_configure', {
      vmid: 'web-a',
      set: { cores: 4, onboot: 'true', tags: '+new,-web' },
    });
    expect(data.pending).toEqual(['cores']);
    expect(text).toContain('cores: 2 → 4');
    expect(text).toContain('pending until a reboot: cores');
    expect(sim.guest(120)).toMatchObject({ config: { cores: 2, onboot: 1, tags: 'new;prod' }, pending: { cores: 4 } });
  });

  test.each([
    ['qemu', 'scsi0', 'name', 30],
    ['lxc', 'rootfs', 'hostname', 18],
  ] as const)('does it all to a %s guest in one call', async (kind, disk, nameKey, size) => {
    const { ok, sim } = await startLab({ version });
    const guest = sim.addGuest({ vmid: 300, name: 'old', node: 'oak', kind });
    const set = { name: 'new', memory: '4G', pool: 'lab' };
    await ok('pve_configure', {
      vmid: 300,
      set,
      unset: ['cores'],
      resize: { [disk]: '+10G' },
      move: { [disk]: 'ceph' },
      template: true,
    });
    expect(guest).toMatchObject({
      pool: 'lab',
      config: { [nameKey]: 'new', template: 1, [disk]: expect.stringMatching(`^ceph:.*size=${size}G`) },
    });
    expect([String(guest.config.memory), guest.config.cores, guest.config.unused0]).toEqual([
      '4096',
      undefined,
      undefined,
    ]);
    expect(await ok('pve_guest', { vmid: 'new' })).toMatchObject({ template: true });
  });

  test('puts a stopped guest under HA without starting it, and takes it out', async () => {
    const { ok, sim, clock } = await startLab({ version });
    const guest = sim.addGuest({ vmid: 300, name: 'quiet', node: 'oak', storage: 'ceph' });
    expect((await ok('pve_configure', { vmid: 300, set: { ha: true } })).changes).toEqual([
      { key: 'ha', after: 'stopped' },
    ]);
    await clock.pass(20_000);
    expect(guest).toMatchObject({ ha: true, state: 'stopped' });
    await ok('pve_configure', { vmid: 300, unset: ['ha'] });
    expect(guest.ha).toBeFalsy();
  });
});

test('what is already so sends nothing', async () => {
  const { ok, writes } = await startLab();
  const result = await ok('pve_configure', {
    vmid: 120,
    set: { cores: 2, net0: 'mtu=1400', tags: 'web,prod' },
    resize: { scsi0: '20G' },
    unset: ['core'],
  });
  expect(result).toMatchObject({ status: 'done', changes: [], warnings: ['core was not set. Did you mean cores?'] });
  expect(writes()).toEqual([]);
});

test.each([
  [{}, /^invalid_input: nothing to change/],
  [{ set: { core: 4 } }, /^invalid_input: .*cores/],
  [{ set: { net0: 'vlan=30' } }, /^invalid_input: .*vlan/],
  [{ set: { delete: 'scsi0' } }, /^invalid_input: .*Use unset/],
  [{ set: { scsi0: 'size=50G' } }, /^invalid_input: .*Use resize/],
  [{ set: { tags: '+a,b' } }, /^invalid_input: .*mixes/],
  [{ set: { description: 'https://[redacted]@example.test' } }, /^invalid_input: .*hidden/],
  [{ set: { cores: 4 }, unset: ['cores'] }, /^invalid_input: cores is given twice/],
  [{ set: { cores: 4, pool: 'nope' } }, /^not_found: there is no pool/],
  [{ set: { cores: 4 }, resize: { scsi0: '10G' } }, /^invalid_input: .*cannot shrink.*\+10G/],
  [{ resize: { scsi0: 50 } }, /^invalid_input: .*Give a unit/],
  [{ resize: { scsi1: '+1G' } }, /^not_found: .*it has scsi0/],
  [{ set: { cores: 4 }, move: { scsi0: 'local' } }, /^invalid_input: .*does not take vm disks/],
  [{ set: { cores: 4 }, template: true }, /^conflict: .*Shut it down/],
])('refuses %j before any write', async (args, message) => {
  const { error, writes } = await startLab();
  expect(await error('pve_configure', { vmid: 120, ...args })).toMatch(message);
  expect(writes()).toEqual([]);
});

test("someone else's change in between is a conflict, and survives", async () => {
  const { error, sim } = await startLab();
  const theirs = 'virtio=02:00:00:00:01:20,bridge=vmbr9';
  sim.fault({ method: 'PUT', path: /config$/, before: () => Object.assign(sim.guest(120).config, { net0: theirs }) });
  expect(await error('pve_configure', { vmid: 120, set: { net0: 'tag=30' } })).toMatch(
    /^conflict: .*Someone changed the guest/,
  );
  expect(sim.guest(120).config.net0).toBe(theirs);
});

test('a resize whose reply is lost is read back, not repeated', async () => {
  const { ok, error, sim, writes } = await startLab();
  const args = { vmid: 120, resize: { scsi0: '+10G' } };
  sim.fault({ path: /resize$/, effect: { status: 596, reason: 'Connection timed out', applied: true } });
  expect(await ok('pve_configure', args)).toMatchObject({
    status: 'done',
    changes: [{ after: expect.stringContaining('size=30G') }],
  });
  sim.fault({ path: /resize$/, effect: { status: 596, reason: 'Connection timed out' } });
  expect(await error('pve_configure', args)).toMatch(/^outcome_unknown:/);
  expect(writes()).toHaveLength(2);
  expect(sim.guest(120).config.scsi0).toContain('size=30G');
});

test.each([{ cores: 4 }, { scsi1: 'local-lvm:8' }])('a lost reply to %j is read back too', async (set) => {
  const { ok, sim, writes } = await startLab();
  sim.fault({ method: 'scsi1' in set ? 'POST' : 'PUT', path: /config$/, effect: 'drop-reply' });
  expect((await ok('pve_configure', { vmid: 120, set })).changes).toHaveLength(1);
  expect(writes()).toHaveLength(1);
});

test('what only root may do points to the password login, which works', async () => {
  const { sim, connect } = await startLab();
  const args = { vmid: 210, set: { features: 'keyctl=1' } };
  const token = await connect({ env: tokenEnv(sim, { '/': ['Administrator'] }, 'root@pam!ops') });
  expect(await token.error('pve_configure', args)).toMatch(
    /^forbidden: .*no token qualifies, and no role helps.*PVE_USERNAME and PVE_PASSWORD/,
  );
  const root = await connect({ env: { PVE_TOKEN_ID: '', PVE_USERNAME: 'root@pam', PVE_PASSWORD: sim.admin.password } });
  expect(await root.ok('pve_configure', args)).toMatchObject({ changes: [{ after: 'keyctl=1' }] });
});

test('detaching a disk is a plain write; deleting its data needs confirmation', async () => {
  const { ok, confirmed, sim } = await startLab();
  const guest = sim.addGuest({ vmid: 300, name: 'off', node: 'oak' });
  expect(await ok('pve_configure', { vmid: 300, unset: ['scsi0'] })).toMatchObject({ status: 'done' });
  expect(await ok('pve_configure', { vmid: 300, unset: ['unused0'] })).toMatchObject({
    status: 'needs_confirmation',
    plan: [{ action: 'delete the detached disk unused0 of off (300)', before: 'local-lvm:vm-300-disk-0' }],
  });
  await confirmed('pve_configure', { vmid: 300, unset: ['unused0'] });
  expect(guest.config.unused0).toBeUndefined();
});

describe('merging', () => {
  const MAC = '02:00:00:00:00:01';

  test.each([
    ['vm', 'net0', `virtio=${MAC},bridge=a,tag=1`, 'tag=', `virtio=${MAC},bridge=a`],
    ['vm', 'net0', `virtio=${MAC},bridge=a`, 'e1000', `e1000=${MAC},bridge=a`],
    ['vm', 'net0', `virtio=${MAC},bridge=a`, 'virtio,bridge=b', `virtio=${MAC},bridge=b`],
    ['vm', 'net0', `virtio=${MAC}`, 'model=vmxnet3, macaddr=02:00:00:00:00:02', 'vmxnet3=02:00:00:00:00:02'],
    ['vm', 'net1', undefined, 'bridge=a', 'virtio,bridge=a'],
    ['container', 'net1', undefined, 'bridge=a', 'name=eth1,bridge=a'],
    [
      'container',
      'net0',
      `name=eth0,hwaddr=${MAC},ip=192.0.2.1/24,gw=192.0.2.9`,
      'ip=dhcp',
      `name=eth0,hwaddr=${MAC},ip=dhcp`,
    ],
    ['vm', 'ide2', 'local:iso/a.iso,media=cdrom,size=1G', 'file=none', 'none,media=cdrom'],
    ['vm', 'ide2', 'none,media=cdrom', 'local-lvm:8', 'local-lvm:8'],
    ['vm', 'hostpci0', '01:00,pcie=1', 'mapping=gpu', 'pcie=1,mapping=gpu'],
    ['vm', 'smbios1', 'base64=1,uuid=u', 'serial=ABC', 'base64=1,uuid=u,serial=QUJD'],
    ['vm', 'agent', 'enabled=0,type=isa', '1', 'enabled=1,type=isa'],
    ['vm', 'description', 'a=1,b=2', 'b=3', 'b=3'],
    ['vm', 'sshkeys', undefined, 'ssh-ed25519 AA+/= me\n', 'ssh-ed25519%20AA%2B%2F%3D%20me'],
  ] as const)('%s %s: %s with %s gives %s', (type, key, before, given, after) => {
    expect(mergeSetting(type, key, before, given)).toBe(after);
  });

  test('keeps all that is not named, and is idempotent', () => {
    const options = fc.dictionary(
      fc.constantFrom('bridge', 'tag', 'mtu', 'rate', 'firewall'),
      fc.stringMatching(/^\w{1,4}$/),
      { minKeys: 1 },
    );
    const text = (values: object) =>
      Object.entries(values)
        .map((pair) => pair.join('='))
        .join(',');
    fc.assert(
      fc.property(options, options, (before, given) => {
        const merged = mergeSetting('vm', 'net0', `virtio=${MAC},${text(before)}`, text(given));
        expect(merged.split(',').sort()).toEqual(`virtio=${MAC},${text({ ...before, ...given })}`.split(',').sort());
        expect(isSameSetting('net0', mergeSetting('vm', 'net0', merged, text(given)), merged)).toBe(true);
      }),
    );
  });
});
