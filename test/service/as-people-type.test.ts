// @module-tag slow
import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

const ids = ({ items }: { items: { vmid: number }[] }) => items.map(({ vmid }) => vmid);

test('selectors and lists in any spelling find the same guests as the plain form', async () => {
  const lab = await startLab();
  const found = async (select: unknown) => ids(await lab.ok('pve_list', { select }));
  for (const [typed, plain] of [
    ['type:VM', 'type:vm'],
    ['type:qemu', 'type:vm'],
    ['type:lxc', 'type:container'],
    ['state:Running', 'state:running'],
    ['!ha:Any', 'ha:none'],
    ['Web-A', 'name:web-a'],
    ['web-a,\u00a0130', 'name:web-a; vmid:130'],
    [[120, 130], 'vmid:120,130'],
    ['vmid:120 – 130', 'vmid:120-130'],
  ]) {
    const expected = await found(plain);
    expect(expected).not.toEqual([]);
    expect(await found(typed), String(typed)).toEqual(expected);
  }
  expect(await lab.error('pve_list', { select: '!ha:Anyy' })).toMatch(/ha takes one of any, none.*Did you mean any/);
  expect((await lab.ok('pve_list', { where: 'state!=runing' })).warnings.join()).toMatch(/Did you mean "running"/);
});

test('a change takes a list of guests, and refuses it if an entry is not exactly one guest', async () => {
  const lab = await startLab();
  const tag = (vmid: string) => ({ vmid, set: { tags: '+listed' }, timeout: '1m' });
  expect(await lab.error('pve_configure', tag('120, web-aa'))).toMatch(/web-aa matches no guest.*Did you mean web-a/);
  expect(await lab.error('pve_configure', tag('120,9999'))).toMatch(/9999 matches no guest/);
  expect(await lab.error('pve_configure', tag('web-*'))).toMatch(/write name:web-\*/);
  expect(lab.writes()).toEqual([]);
  await lab.confirmed('pve_configure', tag('120,130'));
  expect(ids(await lab.ok('pve_list', { select: 'tag:listed' }))).toEqual([120, 130]);
  lab.sim.guest(130).config.name = 'web-a';
  expect(await lab.error('pve_configure', tag('web-a,'))).toMatch(/2 guests are named web-a/);
});

test('times and amounts are read as typed, and unclear ones are refused with the cause', async () => {
  const lab = await startLab();
  const since = async (text: string) => Date.parse((await lab.ok('pve_metrics', { since: text })).since);
  expect(Math.abs((await since('1h30m')) - (await since('90m')))).toBeLessThan(5000);
  expect(await since('yesterday')).toBe((Math.floor(lab.clock.now() / 86_400_000) - 1) * 86_400_000);
  await since('1y');
  const disks = async (where: string) => (await lab.ok('pve_list', { kind: 'disks', where })).total;
  expect(await disks('size>10 GB')).toBe(await disks('size>10G'));
  expect(await lab.error('pve_logs', { since: '2026-02-30' })).toMatch(/February 2026 has 28 days/);
  expect(await lab.error('pve_metrics', { since: '3M' })).toMatch(/3 minutes or 3 months/);
  expect(await lab.error('pve_list', { select: 'backup_age:>3M' })).toMatch(/3 minutes or 3 months/);
  expect(await lab.error('pve_list', { kind: 'tasks', where: 'time>01/02/2026' })).toMatch(/2026-02-01 or 2026-01-02/);
  expect(await lab.error('pve_list', { limit: '1.000' })).toMatch(/could mean 1000 or 1\./);
});

test('nodes, storages and pools are found in another case', async () => {
  const lab = await startLab();
  expect((await lab.ok('pve_list', { kind: 'backups', storage: 'NAS' })).total).toBe(
    (await lab.ok('pve_list', { kind: 'backups', storage: 'nas' })).total,
  );
  expect(ids(await lab.ok('pve_list', { node: 'OAK' }))).toEqual(ids(await lab.ok('pve_list', { node: 'oak' })));
  for (const tool of ['pve_status', 'pve_logs', 'pve_metrics', 'pve_diagnose']) await lab.ok(tool, { node: 'Oak' });
  const plan = async (tool: string, args: object) => (await lab.call(tool, { ...args, dry_run: true })).text;
  expect(await plan('pve_backup', { vmid: 120, storage: 'NAS' })).toBe(
    await plan('pve_backup', { vmid: 120, storage: 'nas' }),
  );
  expect(await plan('pve_drain', { node: 'OAK', targets: 'Elm, ASH' })).toBe(
    await plan('pve_drain', { node: 'oak', targets: ['elm', 'ash'] }),
  );

  for (const poolid of ['Lab2', 'twin', 'Twin'])
    await lab.confirmed('pve_api', { method: 'POST', path: '/pools', params: { poolid } });
  await lab.ok('pve_configure', { vmid: 120, set: { pool: 'lab2', net0: 'bridge=VMBR0,tag=7' } });
  expect(lab.writes(/pools/).at(-1)?.params).toMatchObject({ poolid: 'Lab2' });
  expect(lab.writes(/config/).at(-1)?.params.net0).toMatch(/bridge=vmbr0/);
  expect(await lab.error('pve_configure', { vmid: 120, set: { pool: 'TWIN' } })).toMatch(/could mean Twin or twin/);
});

test('sizes reach Proxmox in its own form', async () => {
  const lab = await startLab();
  const configure = async (args: object) => {
    await lab.confirmed('pve_configure', { vmid: 130, ...args });
    return lab.writes().at(-1)?.params;
  };
  for (const [memory, mebibytes] of [
    ['1,5G', 1536],
    ['4Gi', 4096],
    ['.5G', 512],
    ['3G ', 3072],
    ['2\u00a0GB', 2048],
    [' 1024', 1024],
  ])
    expect(String((await configure({ set: { memory } }))?.memory)).toBe(String(mebibytes));
  expect(String((await configure({ set: { balloon: '0G' } }))?.balloon)).toBe('0');
  expect(await configure({ set: { ostype: 'Win11' } })).toMatchObject({ ostype: 'win11' });
  expect((await configure({ set: { scsi5: 'LOCAL-LVM:1,5 GB,discard=on' } }))?.scsi5).toBe('local-lvm:1.5,discard=on');
  expect(await configure({ resize: { scsi5: '+ 0,5 Gi' } })).toMatchObject({ size: '2G' });
  await lab.ok('pve_create_guest', { type: 'vm', name: 'typed', newid: 777, memory: '1,5 GB', disk: '10Gi' });
  expect(lab.sim.guest(777).config).toMatchObject({ memory: expect.toSatisfy((value) => Number(value) === 1536) });
});

test('a size that is not understood is refused in the plan', async () => {
  const lab = await startLab();
  for (const [args, cause] of [
    [{ set: { memory: '8.192' } }, /could mean 8192M or 8.192G/],
    [{ set: { memory: 4 } }, /could mean 4M or 4G/],
    [{ set: { memory: '1,500G' } }, /could mean 1500G or 1.5G/],
    [{ set: { memory: 'lots' } }, /is not a size/],
    [{ set: { balloon: '-1G' } }, /is not a size/],
    [{ set: { scsi5: 'local-lvm:32X' } }, /is not a size/],
    [{ resize: { scsi0: '+10' } }, /could mean \+10M or \+10G/],
  ] as const)
    expect(await lab.error('pve_configure', { vmid: 130, ...args, dry_run: true })).toMatch(cause);
  expect(lab.writes()).toEqual([]);
});

test('provision gives each guest an address of each family', async () => {
  const lab = await startLab();
  const [{ vmid: from }] = (await lab.ok('pve_list', { select: 'type:template', where: 'type=vm' })).items;
  const provision = async (args: object) => {
    const before = lab.writes().length;
    await lab.ok('pve_provision', { from, timeout: '10 min', ...args });
    const sent = lab
      .writes()
      .slice(before)
      .flatMap(({ params }) => (typeof params.ipconfig0 === 'string' ? params.ipconfig0 : []));
    return sent.map((value) => value.split(',').sort().join()).sort();
  };
  const gateway = '198.51.100.1, 2001:db8::1';
  expect(await provision({ name: 'one', ip: '2001:DB8::5/64, 198.51.100.5/255.255.255.0', gateway })).toEqual([
    'gw6=2001:db8::1,gw=198.51.100.1,ip6=2001:db8::5/64,ip=198.51.100.5/24',
  ]);
  expect(await provision({ name: 'two', count: 2, ip: 'DHCP 2001:db8::f/64' })).toEqual([
    'ip6=2001:db8::10/64,ip=dhcp',
    'ip6=2001:db8::f/64,ip=dhcp',
  ]);
  const split = { from, name: 'split', count: 2, ip: '198.51.100.9/24,2001:db8::9/64', dry_run: true };
  expect((await lab.ok('pve_provision', split)).warnings.join()).toMatch(/some get only IPv4/);
});

test('a resent call that names a storage joins the first, however slow its own reads would be', async () => {
  const { ok, sim, writes } = await startLab();
  sim.fault({ path: /resources/, effect: 'stall', skip: 1 });
  const backup = () => ok('pve_backup', { vmid: 120, storage: 'NAS', timeout: 600 });
  const [first, second] = await Promise.all([backup(), backup()]);
  expect([first.status, second.change, writes(/vzdump/).length]).toEqual(['done', first.change, 1]);
});
