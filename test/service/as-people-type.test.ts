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
  expect(await lab.error('pve_list', { select: '!ha:Anyy' })).toMatch(/ha takes one of any, none/);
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
