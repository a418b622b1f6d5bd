import { describe, expect, test } from 'vitest';
import { judge } from '../../src/guard/effects.ts';
import type { Method, Params } from '../../src/pve/request.ts';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../support/lab.ts';

const MOVER = { '/vms': ['VM.Audit', 'VM.Migrate'], '/storage': ['Datastore.Audit'], '/sdn': ['SDN.Audit'] };
const LONG = { timeout: 3600 };

/** db-a (130) is tied to the container 131, and only through it to 132. */
async function tied(env = {}) {
  const lab = await startLab({ env });
  const shared = { node: 'ash', state: 'running', storage: 'ceph', ha: true } as const;
  lab.sim.guest(130).ha = true;
  lab.sim.addGuest({ ...shared, vmid: 131, name: 'cache', kind: 'lxc' });
  lab.sim.addGuest({ ...shared, vmid: 132, name: 'vault' });
  for (const [index, resources] of ['vm:130,ct:131', 'ct:131,vm:132'].entries())
    lab.sim.haRules.push({ rule: `r${index}`, type: 'resource-affinity', affinity: 'positive', resources });
  return lab;
}

const nodesOf = ({ sim }: Lab) => [130, 131, 132].map((vmid) => sim.guest(vmid).node);
const post = (path: string, params = {}) => ({ method: 'POST', path, params, ...LONG });

const MOVES: [string, Record<string, unknown>][] = [
  ['pve_migrate', { vmid: 130, target: 'oak' }],
  ['pve_migrate', { vmid: 131 }],
  ['pve_migrate', { vmid: 'name:db-*', target: 'oak' }],
  ['pve_api', post('/nodes/ash/qemu/130/migrate', { target: 'oak', online: 1 })],
  ['pve_api', post('/nodes/ash/lxc/131/migrate', { target: 'oak', restart: 1 })],
  ['pve_api', post('/cluster/ha/resources/vm:130/migrate', { node: 'oak' })],
  ['pve_api', post('/cluster/ha/resources/130/relocate', { node: 'oak' })],
  ['pve_api', post('/nodes/ash/migrateall', { target: 'oak', vms: '130', maxworkers: 1 })],
];

describe('guests that HA keeps together', () => {
  describe.each([{ PVE_PROTECT: 'name:vault' }, { PVE_SCOPE: 'vmid:130,131' }])('under %o', (env) => {
    test.each(MOVES)('%s %j is denied, also to a token that cannot read the rules', async (tool, args) => {
      const lab = await tied(env);
      const weak = await lab.connect({ env: tokenEnv(lab.sim, MOVER) });
      for (const { error } of [lab, weak]) expect(await error(tool, args)).toMatch(/^denied: .*vault \(132\)/);
      expect(lab.writes()).toEqual([]);
    });
  });

  test.each(MOVES)('the plan and the result of %s %j name them', async (tool, args) => {
    const lab = await tied();
    expect(JSON.stringify((await lab.ok(tool, { ...args, dry_run: true })).plan)).toMatch(/take .*vault \(132\) along/);
    expect((await lab.call(tool, { ...args, ...LONG })).text).toContain('vault (132) along');
  });

  test('a bulk action is judged as a migration of its guests', () => {
    const { migrates, destination, guests } = judge({
      method: 'POST',
      path: '/cluster/bulk-action/guest/migrate',
      params: { vms: ['130'], target: 'oak' },
    });
    expect([migrates, destination, [...guests]]).toEqual([true, 'oak', [130]]);
  });

  test('a migration and its undo end only when all have arrived', async () => {
    const lab = await tied();
    const { change, taken_along } = await lab.ok('pve_migrate', { vmid: 130, target: 'oak', ...LONG });
    expect(taken_along).toMatchObject([131, 132].map((vmid) => ({ vmid, node: 'oak', state: 'running' })));
    expect(nodesOf(lab)).toEqual(['oak', 'oak', 'oak']);
    const guarded = await lab.connect({ env: { PVE_PROTECT: 'name:vault' } });
    expect(await guarded.error('pve_undo', { change })).toMatch(/^denied: .*vault/);
    await lab.ok('pve_undo', { change, ...LONG });
    expect(nodesOf(lab)).toEqual(['ash', 'ash', 'ash']);
  });

  test('one that fails to follow is not said to have moved', async () => {
    const lab = await tied();
    const addDevice = () => {
      lab.sim.guest(132).config.hostpci0 = '0000:01:00.0';
    };
    lab.sim.fault({ method: 'POST', path: /migrate$/, before: addDevice });
    const { taken_along, warnings } = await lab.ok('pve_migrate', { vmid: 130, target: 'oak', ...LONG });
    expect(taken_along).toMatchObject([{ vmid: 131 }]);
    expect(warnings.join()).toContain('HA was to take vault (132) along');
  });

  test.each([
    ['pve_migrate', { vmid: 'vmid:130-132' }],
    ['pve_drain', { node: 'ash' }],
  ])('%s moves all of them to one node by one request, without reading the rules', async (tool, args) => {
    const lab = await tied();
    const weak = await lab.connect({ env: tokenEnv(lab.sim, MOVER) });
    expect((await weak.ok(tool, { ...args, ...LONG })).counts.done).toBe(3);
    expect(nodesOf(lab).join()).toMatch(/^(oak|elm),\1,\1$/);
    expect(lab.writes()).toHaveLength(1);
  });

  test('a protected one is not reached on the target, under a disabled rule, or while HA ignores it', async () => {
    const { sim, ok } = await tied({ PVE_PROTECT: 'name:vault' });
    const plan = () => ok('pve_migrate', { vmid: 130, target: 'oak', dry_run: true });
    sim.guest(132).node = 'oak';
    await plan();
    sim.guest(132).node = 'ash';
    sim.guest(132).haSettings.state = 'ignored';
    await plan();
    sim.guest(132).haSettings.state = 'started';
    Object.assign(sim.haRules[1] ?? {}, { disable: 1 });
    expect(JSON.stringify(await plan())).toContain('take cache (131) along');
  });

  test('a drain does not fetch a protected one from a third node', async () => {
    const lab = await tied({ PVE_PROTECT: 'name:vault' });
    lab.sim.guest(132).node = 'elm';
    expect(await lab.error('pve_drain', { node: 'ash', targets: ['oak'] })).toContain('vault (132)');
    expect(lab.writes()).toEqual([]);
  });

  test('a rule that is made after the plan stops the request', async () => {
    const lab = await tied();
    const rules = lab.sim.haRules.splice(0);
    lab.sim.fault({ path: /^\/nodes\/ash\/tasks$/, before: () => lab.sim.haRules.push(...rules.splice(0)) });
    expect(await lab.error('pve_migrate', { vmid: 130, target: 'oak' })).toMatch(/^denied/);
    expect(lab.writes()).toEqual([]);
  });

  test('where nothing tells who they are, a protection refuses and a plan says so', async () => {
    const lab = await tied();
    const env = tokenEnv(lab.sim, { '/': ['VM.Audit', 'Sys.Console'] });
    const move = post('/cluster/ha/resources/vm:130/migrate', { node: 'oak' });
    const guarded = await lab.connect({ env: { ...env, PVE_PROTECT: 'name:web-a' } });
    expect(await guarded.error('pve_api', move)).toMatch(/^denied: .*unknown.*Sys\.Audit/s);
    expect(lab.writes()).toEqual([]);
    const free = await lab.connect({ env });
    expect((await free.ok('pve_api', { ...move, dry_run: true })).plan[0].action).toContain('may make HA move other');
  });

  test('handing a guest back to HA reaches them, and stopping it does not', async () => {
    const { sim, ok, error } = await tied({ PVE_PROTECT: 'name:vault' });
    const put = (state: string) => ({ method: 'PUT', path: '/cluster/ha/resources/vm:130', params: { state } });
    await ok('pve_api', { ...put('stopped'), dry_run: true });
    sim.guest(130).haSettings.state = 'ignored';
    expect(await error('pve_api', put('started'))).toMatch(/^denied: .*vault/);
  });

  test('Proxmox VE 8 has no such rules, so a weak token may migrate under a protection', async () => {
    const lab = await startLab({ version: 8, env: { PVE_PROTECT: 'name:web-a' } });
    lab.sim.guest(130).ha = true;
    const weak = await lab.connect({ env: tokenEnv(lab.sim, MOVER) });
    await weak.ok('pve_migrate', { vmid: 130, target: 'oak', ...LONG });
    expect(lab.sim.guest(130).node).toBe('oak');
  });
});

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  /** What a person who declines is asked. Nothing may have been sent. */
  async function questionFor(line: string, params: Params, prepare: (lab: Lab) => object | void = () => {}) {
    const [method, path] = line.split(' ');
    const lab = await startLab({ version });
    const env = { ...prepare(lab) };
    let question = '';
    const person = (text: string) => {
      question = text;
      return { action: 'decline' as const };
    };
    await (await lab.connect({ env, person })).call('pve_api', { method, path, params });
    expect(lab.writes()).toEqual([]);
    return question;
  }

  const DROP = { type: 'in', action: 'DROP', enable: 1 };
  const withRules = ({ sim }: Lab) => {
    for (const rules of [sim.firewallRules, sim.node('ash').firewallRules])
      rules.push({ type: 'in', action: 'ACCEPT', source: '10.8.0.0/24', enable: 1 }, { ...DROP, enable: 0 });
  };

  test.each<[string, Params, RegExp]>([
    ['PUT /cluster/firewall/options', { enable: 0 }, /off, which opens every port of every node and every guest/],
    ['PUT /cluster/firewall/options', { enable: '00' }, /opens every port/],
    ['PUT /cluster/firewall/options', { delete: 'ebtables,enable' }, /opens every port/],
    ['PUT /cluster/firewall/options', { policy_in: 'DROP' }, /cuts off \(DROP\) all inbound traffic of every node/],
    ['PUT /cluster/firewall/options', { policy_out: 'REJECT' }, /cuts off \(REJECT\) all outbound/],
    ['PUT /cluster/firewall/options', { delete: 'policy_in' }, /cuts off \(DROP\) all inbound/],
    ['PUT /cluster/firewall/options', { policy_in: 'ACCEPT' }, /opens all inbound/],
    ['PUT /nodes/ash/firewall/options', { enable: 0 }, /opens every port of the node ash/],
    ['PUT /nodes/ash/firewall/options', { delete: 'enable' }, /on for the node ash, which can lock/],
    ['PUT /nodes/ash/firewall/options', { ndp: 0 }, /sets ndp to 0.*cut off/],
    ['POST /cluster/firewall/rules', DROP, /DROP in \(all traffic\) first for every node.*API, SSH and corosync/],
    ['POST /nodes/ash/firewall/rules', { ...DROP, proto: 'tcp', dport: '22' }, /\(proto tcp, dport 22\).*node ash/],
    ['POST /cluster/firewall/rules', { type: 'group', action: 'web', enable: 1 }, /security group web/],
    ['POST /cluster/firewall/rules', { ...DROP, action: 'ACCEPT' }, /opens every port/],
    ['PUT /cluster/firewall/rules/1', { enable: 1 }, /sets enable to 1.*disabled rule DROP in/],
    ['PUT /nodes/ash/firewall/rules/0', { moveto: 2 }, /position 2.*rule ACCEPT in \(source 10\.8\.0\.0\/24\)/],
    ['DELETE /cluster/firewall/rules/0', {}, /cuts off what it accepted.*source 10\.8\.0\.0\/24/],
  ])('%s %j is confirmed, and says what it opens or cuts off', async (line, params, words) => {
    expect(await questionFor(line, params, withRules)).toMatch(words);
  });

  test.each<[string, Params]>([
    ['POST /cluster/firewall/rules', { type: 'in', action: 'ACCEPT', proto: 'tcp', dport: '443', enable: 1 }],
    ['PUT /cluster/firewall/rules/0', { comment: 'VPN' }],
    ['PUT /nodes/ash/firewall/options', { log_level_in: 'info' }],
    ['POST /nodes/oak/qemu/120/firewall/rules', DROP],
    ['POST /nodes/oak/stopall', { vms: '120' }],
  ])('%s %j needs no question', async (line, params) => {
    const lab = await startLab({ version });
    withRules(lab);
    const [method, path] = line.split(' ');
    expect((await lab.ok('pve_api', { method, path, params })).status).toBe('done');
  });

  test('a yes does not delete the rule that has since taken the position', async () => {
    const lab = await startLab({ version });
    withRules(lab);
    const call = { method: 'DELETE', path: '/cluster/firewall/rules/0' };
    const { confirm } = await lab.ok('pve_api', call);
    lab.sim.firewallRules.unshift({ type: 'in', action: 'ACCEPT', macro: 'SSH', enable: 1 });
    await lab.call('pve_api', { ...call, confirm });
    expect(lab.writes()).toEqual([]);
    expect((await lab.confirmed('pve_api', call)).data.status).toBe('done');
    expect(lab.sim.firewallRules).toHaveLength(2);
  });

  const withMore = ({ sim }: Lab) => {
    sim.addGuest({ vmid: 211, name: 'dns-b', node: 'oak', kind: 'lxc', state: 'running' });
    sim.addGuest({ vmid: 121, name: 'web-ha', node: 'oak', state: 'running', ha: true });
  };

  test.each<[string, Params, string]>([
    ['POST /nodes/oak/status', { command: 'reboot' }, 'stops web-a (120), web-ha (121), dns-b (211)'],
    ['POST /nodes/oak/status', { command: 'shutdown' }, 'stops web-a (120), web-ha (121), dns-b (211)'],
    ['POST /nodes/oak/stopall', {}, 'stops web-a (120), dns-b (211)'],
    ['POST /nodes/elm/migrateall', { target: 'ash' }, 'moves dns-a (210)'],
  ])('%s %j names the guests that it befalls', async (line, params, words) => {
    const question = await questionFor(line, params, withMore);
    expect(question).toContain(words);
    expect(question).not.toMatch(/tpl-|db-a|cannot see/);
  });

  test.each([
    { '/nodes': ['Sys.PowerMgmt'], '/vms/121': ['VM.Audit'] },
    { '/': ['Administrator'], '/vms/120': ['NoAccess'] },
  ])('a reboot says that %j cannot see all guests', async (acl) => {
    const question = await questionFor('POST /nodes/oak/status', { command: 'reboot' }, (lab) => {
      withMore(lab);
      return tokenEnv(lab.sim, JSON.parse(JSON.stringify(acl)));
    });
    expect(question).toMatch(/web-ha.*cannot see all/s);
  });

  test('a yes to a reboot does not cover a guest that has started since', async () => {
    const lab = await startLab({ version });
    const call = post('/nodes/ash/status', { command: 'reboot' });
    const { confirm } = await lab.ok('pve_api', call);
    lab.sim.addGuest({ vmid: 131, name: 'late', node: 'ash', state: 'running' });
    await lab.call('pve_api', { ...call, confirm });
    expect(lab.writes()).toEqual([]);
    expect((await lab.confirmed('pve_api', call)).data.status).toBe('done');
  });

  test.each(['/cluster/acme/tos', '/cluster/acme/meta', '/nodes/oak/apt/changelog'])(
    'with writes off, GET %s is not sent',
    async (path) => {
      const { sim, error } = await startLab({ version, env: { PVE_ALLOW_WRITES: 'false' } });
      const params = path.includes('acme') ? { directory: `https://127.0.0.1:${sim.port}/` } : { name: 'bash' };
      expect(await error('pve_api', { path, params })).toMatch(/^denied: .*contact a web server/);
      expect(sim.requests.filter((request) => request.path === path)).toEqual([]);
    },
  );
});

test.each<[string, Params, RegExp | undefined]>([
  ['POST /cluster/firewall/groups/web', { type: 'in', action: 'REJECT' }, /uses the security group web/],
  ['PUT /cluster/firewall/groups/web/0', { delete: 'source' }, /unsets source/],
  ['POST /cluster/firewall/groups', { group: 'www', rename: 'web' }, /changes web/],
  ['POST /cluster/firewall/groups', { group: 'web' }, undefined],
  ['POST /cluster/firewall/ipset/management', { cidr: '0.0.0.0/1' }, /0\.0\.0\.0\/1.*who may reach the API/],
  ['DELETE /cluster/firewall/ipset/management/10.0.0.0/8', {}, /10\.0\.0\.0\/8.*who may reach the API/],
  ['POST /cluster/firewall/ipset/blacklist', { cidr: '10.0.0.0/8' }, /who is cut off/],
  ['POST /cluster/firewall/ipset', { name: 'blacklist', rename: 'office' }, /who is cut off/],
  ['POST /cluster/firewall/aliases', { name: 'Local_Network', cidr: '10.0.0.0/8' }, /who may reach the API/],
  ['POST /cluster/firewall/aliases', { name: 'office', cidr: '10.0.0.0/8' }, undefined],
  ['PUT /cluster/firewall/aliases/office', { cidr: '10.0.0.0/8' }, /each rule that names it/],
  ['POST /cluster/sdn/vnets/lab/firewall/rules', { type: 'forward', action: 'DROP' }, /guests on the VNet lab/],
  ['POST /cluster/firewall/rules', { type: 'in', action: 'DROP', source: 'a\nb' }, /source "a\\nb"/],
  ['POST /nodes/oak/suspendall', {}, /ALL guests/],
  ['POST /cluster/bulk-action/guest/shutdown', {}, /ALL guests/],
  ['POST /nodes/oak/startall', {}, undefined],
])('%s %j is asked about as %s', (line, params, words) => {
  const [method, path = ''] = line.split(' ');
  const { needsConfirmation, notes } = judge({ method: method as Method, path, params });
  expect(needsConfirmation ? notes.join() : undefined).toEqual(words && expect.stringMatching(words));
});
