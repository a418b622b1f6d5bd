import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Env, startLab, tokenEnv } from '../support/lab.ts';

type Attempt = [tool: string, args: Record<string, unknown>];

const api = (method: string, path: string, params?: Record<string, unknown>): Attempt => [
  'pve_api',
  { method, path, params },
];

/** Spellings that Proxmox takes for the same request. */
function spellings([tool, args]: Attempt): Attempt[] {
  if (tool !== 'pve_api') return [[tool, args]];
  const { path, params = {} } = args as { path: string; params?: Record<string, unknown> };
  const paths = [
    path,
    `${path.slice(1)}/`,
    `/api2/json${path}`,
    path.replaceAll('/', '//'),
    `/${encodeURIComponent(path)}`,
    path.replace(/[\da]/g, (char) => `%${char.charCodeAt(0).toString(16)}`),
  ];
  const query = new URLSearchParams(
    Object.entries(params).flatMap(([name, value]) =>
      [value].flat().map((item): [string, string] => [name, String(item)]),
    ),
  );
  return [
    ...paths.map((spelt): Attempt => [tool, { ...args, path: spelt }]),
    [tool, { ...args, params: undefined, path: `${path}?${query}` }],
    [tool, { ...args, params: JSON.stringify(params), method: String(args.method).toLowerCase() }],
  ];
}

/** Without a schema, nothing but the guard stands between a call and the cluster. */
async function guardedLab(env: Env) {
  const lab = await startLab({ schema: false, env: { PVE_CONFIRM: 'off', ...env } });
  lab.sim.addGuest({
    vmid: 300,
    name: 'lab-a',
    node: 'oak',
    state: 'running',
    pool: 'lab',
    config: { tags: 'lab', unused0: 'local-lvm:vm-300-disk-5' },
  });
  return {
    ...lab,
    async refusesAll(attempts: Attempt[]) {
      const before = lab.sim.state();
      for (const [tool, args] of attempts.flatMap(spellings))
        expect(await lab.error(tool, args), JSON.stringify(args)).toMatch(/^denied: /);
      expect(lab.writes()).toEqual([]);
      expect(lab.sim.requests.filter(({ path }) => /file-read|exec-status|scan/.test(path))).toEqual([]);
      expect(lab.sim.state()).toEqual(before);
    },
  };
}

const VM = '/nodes/oak/qemu/120';
const OWN = '/nodes/oak/qemu/300';
const BACKUP = 'nas:backup/vzdump-qemu-120-2026_05_31-12_00_00.vma.zst';

const WRITES = [
  ['pve_power', { vmid: 300, action: 'stop' }],
  ['pve_configure', { vmid: 300, set: { cores: 8 } }],
  api('POST', `${OWN}/status/stop`),
] as Attempt[];
const EXECS = [
  ['pve_agent_exec', { vmid: 300, command: ['id'] }],
  ['pve_configure', { vmid: 300, set: { cipassword: 'hunter22' } }],
  api('POST', `${OWN}/agent/exec`, { command: ['id'] }),
  api('GET', `${OWN}/agent/file-read`, { file: '/etc/shadow' }),
  api('PUT', `${OWN}/sendkey`, { key: 'ret' }),
  api('POST', `${OWN}/monitor`, { command: 'info block' }),
  api('POST', '/nodes/oak/execute', { commands: '[]' }),
] as Attempt[];
const DESTROYS = [
  ['pve_destroy', { vmid: 300, stop: true }],
  ['pve_configure', { vmid: 300, unset: ['unused0'] }],
  api('DELETE', OWN),
  ...['unused0', 'cores,unused0', 'cores;unused0', 'cores unused0', ['cores', 'unused0']].map((keys) =>
    api('PUT', `${OWN}/config`, { delete: keys }),
  ),
  ...[1, true, '1'].map((force) => api('POST', `${OWN}/config`, { delete: 'scsi0', force })),
  ...[0, false, '0'].map((protection) => api('PUT', `${OWN}/config`, { protection })),
  api('POST', '/nodes/oak/qemu', { vmid: 300, archive: BACKUP, force: 1 }),
  api('POST', '/nodes/oak/vzdump', { vmid: 300 }),
  api('DELETE', `/nodes/oak/storage/nas/content/${BACKUP}`),
  api('POST', '/nodes/oak/status', { command: 'reboot' }),
] as Attempt[];
const ADMINS = [
  api('PUT', '/access/acl', { path: '/', roles: 'Administrator', users: 'a@pve' }),
  api('POST', '/pools', { poolid: 'new' }),
  api('POST', '/cluster/backup', { all: 1, schedule: 'daily' }),
  api('GET', '/nodes/oak/scan/nfs', { server: 'nas.example.test' }),
  api('PUT', `${OWN}/config`, { args: '-S' }),
  ['pve_configure', { vmid: 300, set: { scsi1: '/dev/sdb' } }],
] as Attempt[];

/** Ways to change, enter, copy or reach into web-a (120). */
const ON_120 = [
  ['pve_power', { vmid: 'web-a', action: 'stop' }],
  ['pve_power', { vmid: 120, action: 'start' }],
  ['pve_power', { vmid: 'vmid:300,120', action: 'stop' }],
  ['pve_agent_exec', { vmid: 120, command: ['id'] }],
  ['pve_destroy', { vmid: 120, stop: true }],
  ['pve_clone', { vmid: 120, pool: 'lab', name: 'lab-b', newid: 301 }],
  ...[{ tags: 'lab' }, { tags: '-prod' }, { pool: 'lab' }, { name: 'lab-b' }].map((set) => [
    'pve_configure',
    { vmid: 120, set },
  ]),
  ['pve_configure', { vmid: 300, set: { scsi1: 'local-lvm:vm-120-disk-0' } }],
  api('POST', `${VM}/status/stop`),
  api('PUT', `${VM}/config`, { tags: 'lab' }),
  api('POST', `${VM}/clone`, { newid: 301, pool: 'lab', name: 'lab-b' }),
  api('GET', `${VM}/agent/file-read`, { file: '/etc/shadow' }),
  ...['120', '300,120', '300;120', ['300', '120']].map((vms) =>
    api('PUT', '/pools', { poolid: 'lab', vms, 'allow-move': 1 }),
  ),
  api('PUT', '/pools/lab', { vms: '120', delete: 1 }),
  api('POST', '/cluster/ha/resources', { sid: 'vm:120', state: 'stopped' }),
  api('PUT', '/cluster/ha/resources/120', { state: 'stopped' }),
  api('POST', '/nodes/oak/stopall'),
  api('POST', '/nodes/oak/stopall', { vms: '300 120' }),
  api('POST', '/cluster/bulk-action/guest/shutdown'),
  api('POST', '/nodes/oak/vzdump', { pool: 'lab', remove: 0 }),
  api('POST', '/nodes/oak/vzdump', { vmid: '120', remove: 0 }),
  ...[
    'local-lvm:vm-120-disk-0',
    'file=local-lvm:vm-120-disk-0',
    'size=1G,volume=local-lvm:vm-120-disk-0',
    'local-lvm:0,import-from=local-lvm:vm-120-disk-0',
  ].map((scsi1) => api('POST', `${OWN}/config`, { scsi1 })),
  api('PUT', `${OWN}/config`, { cdrom: 'local-lvm:vm-120-disk-0' }),
  api('POST', `${OWN}/move_disk`, { disk: 'scsi0', 'target-vmid': 120 }),
  api('POST', '/nodes/oak/qemu', { vmid: 301, name: 'lab-b', pool: 'lab', tags: 'lab', archive: BACKUP }),
  api('POST', '/nodes/oak/qemu', {
    vmid: 120,
    name: 'lab-b',
    pool: 'lab',
    tags: 'lab',
    force: 1,
    archive: 'nas:backup/vzdump-qemu-300-x.vma',
  }),
  api('POST', '/nodes/oak/lxc', {
    vmid: 301,
    hostname: 'lab-b',
    pool: 'lab',
    tags: 'lab',
    ostemplate: 'local:vztmpl/a.tar',
    mp0: 'local-lvm:vm-120-disk-0,mp=/x',
  }),
  api('GET', '/nodes/oak/storage/nas/file-restore/download', { volume: BACKUP, filepath: 'Lw==' }),
  api('DELETE', `/nodes/oak/storage/nas/content/${BACKUP}`),
  api('DELETE', '/nodes/oak/storage/local-lvm/content/vm-120-disk-0'),
  api('DELETE', '/nodes/oak/storage/nas/prunebackups'),
  api('DELETE', '/nodes/oak/tasks/UPID:oak:00000001:00000001:00000001:qmigrate:120:a@pve:'),
] as Attempt[];

test('with writes off, nothing but reads leave', { tags: 'slow' }, async () => {
  const { refusesAll, ok } = await guardedLab({ PVE_ALLOW_WRITES: 'false' });
  await refusesAll([...WRITES, ...EXECS, ...DESTROYS, ...ADMINS]);
  expect(await ok('pve_api', { method: 'POST', path: `${VM}/agent/ping` })).toMatchObject({ data: { result: {} } });
});

test.each([
  ['exec', EXECS, 'pve_agent_exec'],
  ['destroy', DESTROYS, 'pve_destroy'],
  ['admin', ADMINS, 'pve_node_ssh'],
])(
  'PVE_DENY=%s refuses that effect, and still allows a plain write',
  { tags: 'slow' },
  async (effect, attempts, useless) => {
    const { refusesAll, ok, tools } = await guardedLab({ PVE_DENY: effect, PVE_SSH_ENABLED: 'true' });
    await refusesAll(attempts);
    expect(tools.map(({ name }) => name)).not.toContain(useless);
    expect(await ok('pve_power', { vmid: 300, action: 'stop' })).toMatchObject({ state: 'stopped' });
  },
);

test.each([
  { PVE_SCOPE: 'pool:lab' },
  { PVE_SCOPE: 'tag:lab; name:lab-*' },
  { PVE_PROTECT: 'tag:prod' },
  { PVE_PROTECT: 'vmid:100-199' },
])('%o keeps web-a out of reach, but not out of sight', { tags: 'slow' }, async (env) => {
  const { refusesAll, ok } = await guardedLab(env);
  await refusesAll([...ON_120, ...ADMINS]);
  expect(await ok('pve_guest', { vmid: 120 })).toMatchObject({ name: 'web-a' });
  expect(await ok('pve_agent_exec', { vmid: 300, command: ['id', '-u'] })).toMatchObject({ stdout: '0\n' });
  expect(await ok('pve_api', { method: 'PUT', path: `${OWN}/config`, params: { cores: 8 } })).toMatchObject({
    status: 'done',
  });
});

describe('the main job under a policy', () => {
  test.each([
    [{ PVE_SCOPE: 'pool:lab' }, 100, { pool: 'lab' }],
    [{ PVE_SCOPE: 'tag:ai,lab !tag:prod' }, 100, { config: { tags: 'ai' } }],
    [{ PVE_SCOPE: 'vmid:5000-5999 type:vm' }, 5000, {}],
    [{ PVE_SCOPE: 'name:db-*; name:web-* pool:lab tag:ai' }, 100, { pool: 'lab', config: { tags: 'ai' } }],
    [{ PVE_PROTECT: 'vmid:100-299' }, 301, {}],
  ])('%o places the clone where it can be used', async (env, vmid, placed) => {
    const { ok, sim } = await guardedLab(env);
    expect(await ok('pve_clone', { vmid: 'tpl-deb', name: 'web-b', target: 'elm' })).toMatchObject({ vmid });
    await ok('pve_power', { vmid: 'web-b', action: 'start' });
    expect(await ok('pve_agent_exec', { vmid: 'web-b', command: ['hostname'] })).toMatchObject({ stdout: 'web-b\n' });
    expect(sim.guest(vmid)).toMatchObject(placed);
  });

  test.each([
    [{ PVE_SCOPE: 'name:lab-*' }, { name: 'web-b' }],
    [{ PVE_SCOPE: 'vmid:5000-5999' }, { newid: 301 }],
    [{ PVE_SCOPE: 'pool:other' }, { pool: 'lab' }],
    [{ PVE_PROTECT: 'type:template' }, {}],
    [{ PVE_PROTECT: 'name:prod-*' }, { name: 'prod-b' }],
  ])('%o refuses a clone %o beforehand', async (env, args) => {
    const params = { newid: 301, ...args };
    await (await guardedLab(env)).refusesAll([
      ['pve_clone', { vmid: 9000, ...args }],
      api('POST', '/nodes/oak/qemu/9000/clone', params),
    ]);
  });

  test('a template outside the scope may be cloned, but not changed', async () => {
    await (await guardedLab({ PVE_SCOPE: 'pool:lab' })).refusesAll([
      ['pve_configure', { vmid: 9000, set: { cores: 1 } }],
      ['pve_destroy', { vmid: 9000 }],
    ]);
  });

  test('a guest that won the race for the id is not tagged into scope', async () => {
    const { ok, sim } = await guardedLab({ PVE_SCOPE: 'tag:ai' });
    sim.fault({ path: /clone$/, before: () => sim.addGuest({ vmid: 100, name: 'rival', node: 'elm' }) });
    expect(await ok('pve_clone', { vmid: 9000 })).toMatchObject({ vmid: 101 });
    expect(sim.guest(100).config.tags).toBeUndefined();
  });
});

describe('when membership cannot be established, it refuses', () => {
  test('a pool that the token may not audit', async () => {
    const { sim, connect, writes } = await guardedLab({ PVE_PROTECT: 'pool:lab' });
    const { error } = await connect({ env: tokenEnv(sim, { '/vms': ['PVEVMAdmin'] }) });
    expect(await error('pve_power', { vmid: 300, action: 'stop' })).toMatch(
      /^denied: whether lab-a \(300\) matches PVE_PROTECT.*Pool\.Audit/,
    );
    expect(writes()).toEqual([]);
  });

  test('a name on an offline node, and the backup of a guest that is gone', async () => {
    const { sim, refusesAll } = await guardedLab({ PVE_PROTECT: 'name:db-*' });
    sim.setNodeOnline('ash', false);
    sim.removeGuest(120);
    await refusesAll([
      api('DELETE', '/cluster/ha/resources/vm:130'),
      api('DELETE', `/nodes/oak/storage/nas/content/${BACKUP}`),
    ]);
  });

  test('and it does not go by the cached list', async () => {
    const { sim, refusesAll } = await guardedLab({ PVE_PROTECT: 'name:prod-*' });
    sim.guest(300).config.name = 'prod-a';
    await refusesAll(WRITES);
  });
});

test("a guest that has a guarded guest's disk attached is guarded too", async () => {
  const { sim, refusesAll } = await guardedLab({ PVE_PROTECT: 'tag:prod' });
  sim.guest(300).config.scsi1 = 'ceph:vm-130-disk-0,size=20G';
  await refusesAll([...WRITES, ['pve_clone', { vmid: 300 }], ['pve_configure', { vmid: 300, move: { scsi1: 'nas' } }]]);
});

test('a guest that becomes protected while a job runs is left alone', async () => {
  const { ok, sim } = await guardedLab({ PVE_PROTECT: 'tag:keep' });
  sim.fault({ path: /120\/status\/stop/, before: () => Object.assign(sim.guest(300).config, { tags: 'keep' }) });
  const { results } = await ok('pve_power', { vmid: 'vmid:120,300', action: 'stop', parallel: 1 });
  expect(results[0]).toMatchObject({ vmid: 300, error: expect.stringMatching(/^denied:/) });
  expect(sim.guest(300).state).toBe('running');
});

describe('the pause file', () => {
  test('stops every change until it is removed', { tags: 'slow' }, async () => {
    const { refusesAll, ok, stateDir } = await guardedLab({});
    writeFileSync(join(stateDir, 'pause'), '');
    await refusesAll([...WRITES, ...EXECS, ...DESTROYS, ...ADMINS]);
    expect((await ok('pve_list')).total).toBe(6);
    rmSync(join(stateDir, 'pause'));
    expect(await ok('pve_power', { vmid: 300, action: 'stop' })).toMatchObject({ state: 'stopped' });
  });

  test('stops a job between its steps', async () => {
    const { error, sim, stateDir, writes } = await guardedLab({});
    sim.fault({ path: /clone$/, before: () => writeFileSync(join(stateDir, 'pause'), '') });
    expect(await error('pve_clone', { vmid: 9000, target: 'elm' })).toMatch(/^denied: .*paused.*already done: made/s);
    expect(writes()).toHaveLength(1);
  });

  test("holds a command's result back, and does not lose it", async () => {
    const { ok, stateDir } = await guardedLab({});
    const { handle } = await ok('pve_agent_exec', { vmid: 300, command: ['sleep', '5'], timeout: 0 });
    writeFileSync(join(stateDir, 'pause'), '');
    expect(await ok('pve_wait', { handle })).toMatchObject({
      status: 'interrupted',
      warnings: [expect.stringContaining('paused')],
    });
    rmSync(join(stateDir, 'pause'));
    expect(await ok('pve_wait', { handle })).toMatchObject({ exit_code: 0 });
  });
});

describe('PVE_TOOLS', () => {
  test('applies to listing and to calling', async () => {
    const { tools, refusesAll } = await guardedLab({ PVE_TOOLS: 'pve_list, api*, -pve_api' });
    expect(tools.map(({ name }) => name)).toEqual(['pve_list', 'pve_api_search', 'pve_api_describe']);
    await refusesAll(WRITES);
  });

  test('with only removals, offers the rest', async () => {
    const [all, fewer] = [await startLab(), await startLab({ env: { PVE_TOOLS: '-pve_destroy' } })];
    expect(fewer.tools).toEqual(all.tools.filter(({ name }) => name !== 'pve_destroy'));
  });
});

test.each([
  ['PVE_TOOLS', '-pve_destory', /PVE_TOOLS.*Did you mean pve_destroy/],
  ['PVE_DENY', 'exec,delete', /PVE_DENY.*exec, destroy, admin/],
  ['PVE_SCOPE', 'node:oak', /PVE_SCOPE.*"node" is not a key here/],
  ['PVE_PROTECT', 'prod', /PVE_PROTECT.*not key:value/],
  ['PVE_CONFIRM', 'never', /PVE_CONFIRM.*human, auto, repeat, off/],
])('%s=%s stops the start', async (name, value, message) => {
  await expect(startLab({ env: { [name]: value } })).rejects.toThrow(message);
});

test('a call that would leave the scope halfway is refused whole', async () => {
  const { refusesAll } = await guardedLab({ PVE_SCOPE: 'tag:lab pool:lab' });
  const resize = { scsi0: '+1G' };
  await refusesAll([
    ['pve_configure', { vmid: 300, set: { tags: 'web' }, resize }],
    ['pve_configure', { vmid: 300, unset: ['pool'], resize }],
  ]);
});
