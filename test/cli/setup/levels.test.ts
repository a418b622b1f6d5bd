import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { LEVELS, type Level } from '../../../src/pve/levels.ts';
import { envFor, scratchFolder, startServer, VERSIONS } from '../../support/lab.ts';
import { startBench } from './bench.ts';

type Work = [level: Level | 'nobody', tool: string, args: Record<string, unknown>];

/** On `lab-a`, which is in the pool. Each level's work leaves the guest as the next needs it. */
const GUEST_WORK: Work[] = [
  ['read', 'pve_status', {}],
  ['read', 'pve_list', {}],
  ['read', 'pve_guest', { vmid: 'lab-a' }],
  ['read', 'pve_metrics', { vmid: 'lab-a' }],
  ['read', 'pve_diagnose', { vmid: 'lab-a' }],
  ['operate', 'pve_agent_exec', { vmid: 'lab-a', command: ['id'] }],
  ['operate', 'pve_guest_file', { vmid: 'lab-a', path: '/tmp/note', action: 'write', content: 'x' }],
  ['operate', 'pve_console', { vmid: 'lab-a' }],
  ['operate', 'pve_snapshot', { vmid: 'lab-a', action: 'create', name: 'before' }],
  ['operate', 'pve_backup', { vmid: 'lab-a', storage: 'nas' }],
  ['operate', 'pve_migrate', { vmid: 'lab-a', target: 'elm' }],
  ['operate', 'pve_power', { vmid: 'lab-a', action: 'shutdown' }],
  ['provision', 'pve_configure', { vmid: 'lab-a', set: { cores: 4, description: 'ours' } }],
  ['provision', 'pve_clone', { vmid: 9000, name: 'lab-b' }],
  ['provision', 'pve_provision', { from: '9000', name: 'lab-c', cores: 2, tags: ['new'], run: 'hostname' }],
  ['provision', 'pve_create_guest', { type: 'vm', name: 'lab-d', disk: '4G' }],
  ['provision', 'pve_restore', { vmid: 'lab-a', name: 'lab-e' }],
  ['provision', 'pve_destroy', { vmid: 'lab-a', stop: true }],
];

/** What a token for one pool may not do at any level. */
const OUTSIDE_WORK: Work[] = [
  ['read', 'pve_api', { path: '/nodes/oak/qemu/120/config' }],
  ['read', 'pve_logs', { node: 'oak' }],
  ['operate', 'pve_api', { method: 'POST', path: '/nodes/oak/qemu/120/status/reboot' }],
  ['provision', 'pve_api', { method: 'POST', path: '/nodes/oak/qemu/120/clone', params: { newid: 777, pool: 'lab' } }],
  ['provision', 'pve_api', { method: 'POST', path: '/nodes/oak/qemu/9000/clone', params: { newid: 778 } }],
  ['provision', 'pve_download', { url: 'https://images.example.test/a.iso', storage: 'local', node: 'oak' }],
];

const ADMINISTRATION: Work[] = [
  ['admin', 'pve_api', { method: 'POST', path: '/access/users', params: { userid: 'more@pve' } }],
  [
    'admin',
    'pve_api',
    { method: 'PUT', path: '/access/acl', params: { path: '/', users: 'admin@pve', roles: 'PVEAdmin' } },
  ],
  ['nobody', 'pve_api', { method: 'POST', path: '/access/groups', params: { groupid: 'more' } }],
  ['admin', 'pve_access', { action: 'grant', user: 'contractor', pool: 'site', token: 'work', expires: '30d' }],
  ['admin', 'pve_access', { action: 'revoke', user: 'admin@pve!sim' }],
  ['admin', 'pve_api', { path: '/nodes/ash/apt/update' }],
  ['admin', 'pve_api', { method: 'POST', path: '/cluster/ha/resources', params: { sid: 'vm:120' } }],
  ['admin', 'pve_api', { method: 'PUT', path: '/cluster/options', params: { keyboard: 'de' } }],
  ['admin', 'pve_api', { method: 'POST', path: '/nodes/ash/status', params: { command: 'reboot' } }],
];

async function enrolled(version: 8 | 9, level: Level, pool: boolean) {
  const bench = await startBench({ version });
  const { sim } = bench;
  sim.addGuest({ vmid: 300, name: 'lab-a', node: 'oak', state: 'running', storage: 'ceph', pool: 'lab' });
  sim.addBackup({ vmid: 300, storage: 'nas', daysAgo: 1 });
  await bench.enrol('--level', level, ...(pool ? ['--pool', 'lab'] : []));
  return bench;
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  describe.each([false, true])('for one pool: %s', (pool) => {
    const levels = LEVELS.filter((level) => !pool || level !== 'admin');
    test.each(levels)("the token for %s does that level's work and no more", { tags: 'slow' }, async (level) => {
      const { sim, serve, doctor, path } = await enrolled(version, level, pool);
      const includes = ([needed]: Work) => needed !== 'nobody' && LEVELS.indexOf(needed) <= LEVELS.indexOf(level);
      const allowed = [...(pool ? [] : OUTSIDE_WORK), ...GUEST_WORK, ...ADMINISTRATION].filter(includes);
      const refused = [...GUEST_WORK, ...OUTSIDE_WORK, ...ADMINISTRATION].filter((work) => !allowed.includes(work));
      const asSetUp = await serve();

      // With the guard's limits taken out of the file, only Proxmox's privileges can refuse.
      const lifted = readFileSync(path, 'utf8').replace(/^scope = .*$/m, '');
      writeFileSync(path, lifted.replace('allow_writes = false', 'allow_writes = true'));
      const unguarded = await serve();
      const before = sim.state();
      for (const [, tool, args] of refused) {
        const { text } = await unguarded.confirmed(tool, args);
        expect.soft(text, `${tool} ${JSON.stringify(args)}`).toMatch(/^forbidden:/);
      }
      expect(sim.state()).toEqual(before);

      const verdicts = (await doctor()).clusters[0]?.tools ?? [];
      for (const work of GUEST_WORK) {
        const { status } = verdicts.find(({ name }) => name === work[1]) ?? {};
        expect.soft(status, `doctor on ${work[1]}`).toMatch(includes(work) ? /usable|limited/ : /forbidden/);
      }

      for (const [, tool, args] of allowed) {
        const { data, text } = await asSetUp.confirmed(tool, args);
        expect.soft(data?.status, `${tool}: ${text}`).toBe('done');
      }
      const inPool = Object.values(sim.state().guests).filter((guest) => guest.pool === 'lab' && guest.config.name);
      if (pool && level === 'provision')
        expect(inPool.map(({ config }) => String(config.name)).sort()).toEqual(['lab-b', 'lab-c', 'lab-d', 'lab-e']);
      if (level === 'operate') expect(sim.guest(300)).toMatchObject({ node: 'elm', state: 'stopped' });
      if (level === 'read') expect(asSetUp.tools.map(({ name }) => name)).not.toContain('pve_power');
    });
  });
});

test('the level admin says what it can do, and cannot be limited to a pool', async () => {
  const bench = await startBench({ version: 9 });
  const { error } = await bench.run(['--pveum', '--level', 'admin', '--pool', 'lab']);
  expect(error).toMatch(/cannot be limited to a pool/);
  expect((await bench.run(['--pveum', '--level', 'admin'])).stdout).toContain('widen its own role');
  expect((await bench.enrol('--level', 'admin')).stderr).toContain('widen its own role');
  expect(await (await bench.serve()).ok('pve_status')).not.toHaveProperty('hidden_from_login');
});

test('a token for one pool sees no other guest', async () => {
  const { serve } = await enrolled(9, 'operate', true);
  const { items } = await (await serve()).ok('pve_list');
  expect(items.map(({ name }: { name: string }) => name)).toEqual(['lab-a']);
});

test("a refusal's fix grants to the user, whose rights the token has", async () => {
  const { serve } = await enrolled(9, 'operate', false);
  const refusal = await (await serve()).error('pve_clone', { vmid: 9000 });
  expect(refusal).toContain("--users mcp-operate@pve --roles 'McpOperate,PVETemplateUser'");
});

test.each([
  ['operate', false, 'pve_clone', { vmid: 9000 }],
  ['read', false, 'pve_list', { kind: 'updates' }],
  ['read', true, 'pve_logs', { node: 'oak' }],
] as const)('at level %s (one pool: %s), the fix for %s takes no privilege away', async (level, pool, tool, args) => {
  const { sim, clock, serve } = await enrolled(9, level, pool);
  const [assistant, root] = [await serve(), await startServer(clock, envFor(sim, scratchFolder()), {})];
  const { text } = await assistant.call(tool, args);
  const [, roleid, privs] = /pveum role add (\w+) --privs ([\w.]+)/.exec(text) ?? [];
  const [, path, users, roles] = /pveum acl modify (\S+) --users (\S+) --roles '?([\w,]+)/.exec(text) ?? [];
  const held = async () =>
    Object.keys((await assistant.ok('pve_api', { path: '/access/permissions', params: { path } })).data[path ?? '']);
  const before = await held();
  if (roleid) await root.confirmed('pve_api', { method: 'POST', path: '/access/roles', params: { roleid, privs } });
  await root.confirmed('pve_api', { method: 'PUT', path: '/access/acl', params: { path, users, roles } });
  const after = await held();
  expect(after).toEqual(expect.arrayContaining(before));
  expect(after.length).toBeGreaterThan(before.length);
});
