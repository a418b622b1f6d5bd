import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const GIB = 2 ** 30;
const OAK = { node: 'oak', timeout: 3600 };
const ASH = { node: 'ash', timeout: 3600 };
const MAINTENANCE = 'ha-manager crm-command node-maintenance enable ash';

const idsOn = ({ sim }: Lab, node: string) =>
  [...sim.guests.values()].flatMap((guest) => (guest.node === node ? guest.vmid : [])).sort((a, b) => a - b);

function addOnAsh({ sim }: Lab, vmid: number, more: Partial<Parameters<Lab['sim']['addGuest']>[0]> = {}) {
  return sim.addGuest({ vmid, name: `db-${vmid}`, node: 'ash', state: 'running', storage: 'ceph', ...more });
}

/** A group on 8, a rule on 9. */
function bind({ sim }: Lab, vmid: number, nodes: string, { strict = 0, failback = 1 } = {}) {
  const guest = sim.guest(vmid);
  guest.ha = true;
  if (sim.version === 8) {
    sim.haGroups.push({ group: `g${vmid}`, nodes, restricted: strict, nofailback: 1 - failback });
    guest.haSettings.group = `g${vmid}`;
  } else {
    const resources = `${guest.kind === 'lxc' ? 'ct' : 'vm'}:${vmid}`;
    sim.haRules.push({ rule: `g${vmid}`, type: 'node-affinity', resources, nodes, strict });
    guest.haSettings.failback = failback;
  }
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('every kind of guest leaves in its state, and undo brings all back', { tags: 'slow' }, async () => {
    const lab = await startLab({ version });
    lab.sim.addGuest({ vmid: 211, name: 'dns-b', node: 'oak', kind: 'lxc', state: 'running' });
    lab.sim.addGuest({ vmid: 121, name: 'web-b', node: 'oak' });
    const before = lab.sim.state();
    const { plan } = await lab.ok('pve_drain', { ...OAK, dry_run: true });
    expect(JSON.stringify(plan)).toContain('dns-b (211) by shutting it down and starting it again');
    expect(lab.writes()).toEqual([]);

    const { data, text } = await lab.call('pve_drain', OAK);
    expect(data).toMatchObject({ status: 'done', node: 'oak', empty: true, counts: { done: 5 } });
    expect(text).toContain('oak is empty: 5 done');
    for (const { vmid, node, state } of data.results) expect(lab.sim.guest(vmid)).toMatchObject({ node, state });
    expect(idsOn(lab, 'oak')).toEqual([]);
    expect(lab.writes()).toHaveLength(5);
    await lab.ok('pve_undo', { change: data.change, timeout: 600 });
    expect(lab.sim.state()).toEqual(before);
  });

  test('HA: strict nodes bind, priorities choose, and failback is foretold', { tags: 'slow' }, async () => {
    const lab = await startLab({ version });
    for (const vmid of [131, 132, 133]) addOnAsh(lab, vmid);
    addOnAsh(lab, 134, { kind: 'lxc' });
    bind(lab, 130, 'ash,oak', { strict: 1 });
    bind(lab, 131, 'ash:3,oak:2,elm:1');
    bind(lab, 132, 'ash:3,elm', { failback: 0 });
    bind(lab, 134, 'ash', { strict: 1, failback: 0 });
    const { results, warnings, empty } = await lab.ok('pve_drain', ASH);
    expect([130, 131, 132, 134].map((vmid) => lab.sim.guest(vmid).node)).toEqual(['oak', 'oak', 'elm', 'ash']);
    expect(results[0].error).toMatch(/HA (group|rule) g134 allows only ash/);
    expect(warnings).toEqual([expect.stringContaining('for db-131 (131), which would fail back')]);
    expect(warnings[0]).toContain(MAINTENANCE);
    expect(empty).toBe(false);
  });

  test('reboot is confirmed, and waits for the node to go and return', async () => {
    const lab = await startLab({ version });
    const before = lab.sim.state();
    const asked = await lab.ok('pve_drain', { ...ASH, reboot: true });
    expect(asked.status).toBe('needs_confirmation');
    expect(lab.writes()).toEqual([]);
    const began = lab.clock.now();
    const done = await lab.ok('pve_drain', { ...ASH, reboot: true, confirm: asked.confirm });
    expect(done).toMatchObject({ status: 'done', empty: true, rebooted: true });
    expect(lab.sim.node('ash').online).toBe(true);
    expect(lab.sim.node('ash').bootedAt).toBeGreaterThan(began);
    expect(lab.writes().map(({ path }) => path)).toEqual(['/nodes/ash/qemu/130/migrate', '/nodes/ash/status']);
    expect((await lab.ok('pve_undo', { change: done.change })).not_undone).toEqual(['the reboot of ash']);
    expect(lab.sim.state()).toEqual(before);
  });

  test('a token that sees some guests moves those, and never calls the node empty', async () => {
    const lab = await startLab({ version });
    const acl = {
      '/vms/120': ['VM.Audit', 'VM.Migrate'],
      '/nodes': ['Sys.Audit', 'Sys.PowerMgmt'],
      '/': ['Sys.Audit'],
    };
    const { call, error } = await lab.connect({ env: tokenEnv(lab.sim, acl) });
    expect(await error('pve_drain', { ...OAK, reboot: true })).toMatch(/^forbidden: .*shown to be empty.*VM\.Audit/);
    expect(lab.writes()).toEqual([]);
    const { data, text } = await call('pve_drain', OAK);
    expect(data).toMatchObject({ status: 'partial', counts: { done: 1 } });
    expect(data).not.toHaveProperty('empty');
    expect(text).toContain('oak may still have guests');
    expect(idsOn(lab, 'oak')).toEqual([9000, 9100]);
  });
});

test('guests that cannot move are named beforehand, and stay running', async () => {
  const lab = await startLab();
  addOnAsh(lab, 131, { config: { hostpci0: '0000:01:00.0' } });
  addOnAsh(lab, 132, { config: { ide2: 'local:iso/x.iso,media=cdrom' } });
  addOnAsh(lab, 133, { config: { lock: 'backup' } });
  const { plan } = await lab.ok('pve_drain', { ...ASH, dry_run: true });
  expect(plan.map(({ action }: { action: string }) => action)).toEqual(
    [/^leave.*hostpci0/, /^leave.*x\.iso/, /^leave.*locked/, /^migrate db-a/].map((line) =>
      expect.stringMatching(line),
    ),
  );
  expect(await lab.error('pve_drain', { ...ASH, reboot: true })).toMatch(
    /^conflict: .*3 guests.*omit reboot.*hostpci0/s,
  );
  expect(lab.writes()).toEqual([]);
  expect(await lab.ok('pve_drain', ASH)).toMatchObject({
    status: 'partial',
    empty: false,
    counts: { done: 1, failed: 3 },
  });
  expect(idsOn(lab, 'ash').map((vmid) => lab.sim.guest(vmid).state)).toEqual(['running', 'running', 'running']);
  expect(lab.writes()).toHaveLength(1);
});

test('targets confine the moves, and their memory is not booked twice', async () => {
  const lab = await startLab();
  for (const vmid of [131, 132]) addOnAsh(lab, vmid, { config: { memory: 60 * 1024 } });
  const { results } = await lab.ok('pve_drain', { ...ASH, targets: ['oak'] });
  expect(results[0]).toMatchObject({ vmid: 132, status: 'failed', error: expect.stringContaining('of memory') });
  expect(idsOn(lab, 'oak')).toEqual([120, 130, 131, 9000, 9100]);
});

test('many guests need confirmation, and move four at a time', { tags: 'slow' }, async () => {
  const lab = await startLab();
  for (let vmid = 131; vmid <= 141; vmid++) addOnAsh(lab, vmid);
  let most = 0;
  const count = () => {
    most = Math.max(most, [...lab.sim.guests.values()].filter(({ config }) => config.lock === 'migrate').length);
  };
  lab.sim.fault({ path: /tasks/, times: Infinity, before: count });
  expect((await lab.ok('pve_drain', ASH)).status).toBe('needs_confirmation');
  expect((await lab.confirmed('pve_drain', ASH)).data.counts.done).toBe(12);
  expect(most).toBe(4);
});

test('an empty node is done at once', async () => {
  const { call, sim, writes } = await startLab();
  sim.removeGuest(130);
  const { data, text } = await call('pve_drain', ASH);
  expect(data).toMatchObject({ status: 'done', empty: true, results: [] });
  expect(text).toContain('ash is empty; no guest was moved');
  expect(writes()).toEqual([]);
});

test.each([
  [{ node: 'oka' }, {}, /^not_found: .*Did you mean oak/],
  [{ node: '../x' }, {}, /^invalid_input/],
  [{ node: 'elm' }, {}, /^unreachable: the node elm is offline/],
  [{ ...ASH, targets: ['ash'] }, {}, /^invalid_input: targets includes ash/],
  [{ ...ASH, targets: ['fir'] }, {}, /^not_found/],
  [{ ...ASH, targets: ['elm'] }, {}, /^conflict: .*elm is offline/s],
  [{ ...ASH, apart: ['colour:red'] }, {}, /^invalid_input: selector/],
  [{ ...ASH, apart: ['tag:nothing'] }, {}, /^not_found: no guest matches apart/],
  [{ ...ASH, reboot: true }, {}, /^conflict: .*lose quorum: 1 of 3 votes.*Bring back elm/],
  [OAK, { PVE_PROTECT: 'vmid:9000' }, /^denied/],
  [OAK, { PVE_SCOPE: 'vmid:120' }, /^denied/],
])('%o with %o is refused before any write', async (args, env, reason) => {
  const { error, sim, writes } = await startLab({ env });
  sim.setNodeOnline('elm', false);
  expect(await error('pve_drain', args)).toMatch(reason);
  expect(writes()).toEqual([]);
});

describe('apart', () => {
  test('counts the guests already elsewhere, and leaves one that has no node of its own', async () => {
    const lab = await startLab();
    addOnAsh(lab, 131);
    addOnAsh(lab, 132, { node: 'elm' });
    const { results } = await lab.ok('pve_drain', { ...ASH, apart: ['name:db-*'] });
    expect([130, 131, 132].map((vmid) => lab.sim.guest(vmid).node)).toEqual(['oak', 'ash', 'elm']);
    expect(results[0].error).toMatch(/away from db-132.*away from db-a/s);
  });

  test('takes guests that are named one by one as one set', async () => {
    const lab = await startLab();
    addOnAsh(lab, 131);
    await lab.ok('pve_drain', { ...ASH, apart: ['db-a', '131'] });
    expect([130, 131].map((vmid) => lab.sim.guest(vmid).node).sort()).toEqual(['elm', 'oak']);
  });

  test('leaves a guest the only node that it can use', async () => {
    const lab = await startLab();
    lab.sim.node('elm').memoryUsed = 100 * GIB;
    addOnAsh(lab, 131);
    addOnAsh(lab, 132, { node: 'elm' });
    lab.sim.refreshResources();
    const { status } = await lab.ok('pve_drain', { ...ASH, apart: ['vmid:130,131', 'vmid:131,132'] });
    expect([status, lab.sim.guest(130).node, lab.sim.guest(131).node]).toEqual(['done', 'elm', 'oak']);
  });
});

describe('HA', () => {
  async function pair(affinity: string, more = {}) {
    const lab = await startLab();
    lab.sim.guest(130).ha = true;
    addOnAsh(lab, 131, { ha: true, ...more });
    lab.sim.haRules.push({ rule: 'pair', type: 'resource-affinity', affinity, resources: 'vm:130,vm:131' });
    return lab;
  }

  test('guests in positive affinity go by one request to a node that suits both, and return by one', async () => {
    const lab = await pair('positive');
    bind(lab, 131, 'ash,oak', { strict: 1 });
    const before = lab.sim.state();
    const { counts, change } = await lab.ok('pve_drain', ASH);
    expect([counts.done, lab.sim.guest(130).node, lab.sim.guest(131).node]).toEqual([2, 'oak', 'oak']);
    expect(lab.writes()).toHaveLength(1);
    await lab.ok('pve_undo', { change, timeout: 600 });
    await lab.clock.pass(10_000);
    expect(lab.sim.state()).toEqual(before);
  });

  test('both stay if one of them must', async () => {
    const lab = await pair('positive', { config: { hostpci0: '0000:01:00.0' } });
    expect(await lab.error('pve_drain', ASH)).toMatch(/would take db-131 \(131\) along.*hostpci0/);
    expect(lab.writes()).toEqual([]);
  });

  test('a companion on another node is joined, not fetched', async () => {
    const lab = await pair('positive', { node: 'oak' });
    await lab.ok('pve_drain', ASH);
    expect([lab.sim.guest(130).node, lab.sim.guest(131).node]).toEqual(['oak', 'oak']);
  });

  test('negative affinity bars a node unless the rule is disabled, and maintenance mode bars it too', async () => {
    const { ok, sim } = await pair('negative', { node: 'elm' });
    const step = async () => (await ok('pve_drain', { ...ASH, targets: ['elm'], dry_run: true })).plan[0].action;
    expect(await step()).toContain('HA rule pair keeps it away from db-131');
    Object.assign(sim.haRules[0] ?? {}, { disable: 1 });
    expect(await step()).toMatch(/^migrate/);
    sim.node('elm').maintenance = true;
    expect(await step()).toContain('maintenance mode');
  });

  test('rules that the token may not read are a warning', async () => {
    const lab = await pair('negative');
    const { ok } = await lab.connect({ env: tokenEnv(lab.sim, { '/vms': ['VM.Audit', 'VM.Migrate'] }) });
    expect((await ok('pve_drain', { ...ASH, dry_run: true })).warnings.join()).toMatch(
      /lacks .*Sys\.Audit.*not checked: .*HA's groups and rules/,
    );
  });

  test('a guest that fails back is reported, stops the reboot, and does not block undo', async () => {
    const lab = await startLab({ env: { PVE_CONFIRM: 'off' } });
    addOnAsh(lab, 131);
    bind(lab, 130, 'ash');
    const before = lab.sim.state();
    const { handle } = await lab.ok('pve_drain', { node: 'ash', reboot: true, timeout: 25 });
    expect(idsOn(lab, 'ash')).toEqual([]);
    lab.sim.guest(130).node = 'ash';
    const result = await lab.ok('pve_wait', { handle });
    expect(result).toMatchObject({ status: 'partial', empty: false, rebooted: false });
    expect(result.results[0].error).toContain('is back on ash');
    expect(lab.writes(/status/)).toEqual([]);
    await lab.ok('pve_undo', { change: handle });
    expect(lab.sim.state()).toEqual(before);
  });
});

describe('reboot', () => {
  const REBOOT = { ...ASH, reboot: true };
  const unasked = () => startLab({ env: { PVE_CONFIRM: 'off' } });
  const meanwhile = ({ sim }: Lab, before: () => void) => sim.fault({ method: 'POST', path: /migrate$/, before });

  test.each([{ PVE_DENY: 'admin' }, { PVE_DENY: 'destroy' }, { PVE_SCOPE: 'vmid:130' }])(
    'is denied by %o',
    async (env) => {
      const { error, writes } = await startLab({ env });
      expect(await error('pve_drain', REBOOT)).toMatch(/^denied/);
      expect(writes()).toEqual([]);
    },
  );

  test('needs its privilege, and counts votes rather than nodes', async () => {
    const { sim, connect, error, writes } = await unasked();
    const limited = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor', 'VM.Migrate'] }) });
    expect(await limited.error('pve_drain', REBOOT)).toMatch(/^forbidden: .*Sys\.PowerMgmt/);
    sim.node('ash').votes = 2;
    expect(await error('pve_drain', REBOOT)).toContain('2 of 4 votes would be left, and 3 are needed');
    expect(writes()).toEqual([]);
  });

  test('is withheld when quorum has become unsafe since the plan', async () => {
    const lab = await unasked();
    meanwhile(lab, () => lab.sim.setNodeOnline('oak', false));
    const result = await lab.ok('pve_drain', { ...REBOOT, targets: ['elm'] });
    expect(result).toMatchObject({ status: 'partial', empty: true, rebooted: false });
    expect(result.warnings.join()).toContain('would lose quorum');
    expect(lab.writes(/status/)).toEqual([]);
  });

  test('is refused or withheld while Ceph has lost redundancy; other trouble is a warning', async () => {
    const lab = await unasked();
    const down = { severity: 'HEALTH_WARN', message: '1 osds down' } as const;
    lab.sim.cephChecks.OSD_DOWN = down;
    expect(await lab.error('pve_drain', REBOOT)).toMatch(/^conflict: Ceph .*OSD_DOWN/);
    expect(lab.writes()).toEqual([]);
    delete lab.sim.cephChecks.OSD_DOWN;
    lab.sim.cephChecks.OSDMAP_FLAGS = { severity: 'HEALTH_WARN', message: 'noout flag(s) set' };
    expect((await lab.ok('pve_drain', { ...REBOOT, dry_run: true })).warnings.join()).toContain('noout');
    meanwhile(lab, () => (lab.sim.cephChecks.OSD_DOWN = down));
    expect(await lab.ok('pve_drain', REBOOT)).toMatchObject({ status: 'partial', empty: true, rebooted: false });
    expect(lab.writes(/status/)).toEqual([]);
  });

  test('is withheld for a newcomer, which only the next call moves', { tags: 'slow' }, async () => {
    const lab = await unasked();
    meanwhile(lab, () => addOnAsh(lab, 131));
    const result = await lab.ok('pve_drain', REBOOT);
    expect(result).toMatchObject({ status: 'partial', empty: false, rebooted: false });
    expect(result.results[0]).toMatchObject({ vmid: 131, status: 'skipped' });
    expect(lab.writes()).toHaveLength(1);
    expect(await lab.ok('pve_drain', REBOOT)).toMatchObject({ status: 'done', rebooted: true });
  });

  test('is withheld for a guest that was on its way', async () => {
    const lab = await unasked();
    lab.sim.timings.migrate = 60_000;
    await lab.ok('pve_migrate', { vmid: 120, target: 'ash', timeout: 1 });
    lab.sim.timings.migrate = 1000;
    const result = await lab.ok('pve_drain', REBOOT);
    expect(result).toMatchObject({ empty: false, rebooted: false, results: [{ vmid: 120 }, { vmid: 130 }] });
    expect(lab.writes(/status/)).toEqual([]);
  });

  test('two calls at once reboot one node', { tags: 'slow' }, async () => {
    const { call, sim, writes } = await unasked();
    for (const vmid of [130, 210]) sim.removeGuest(vmid);
    const replies = await Promise.all(['ash', 'elm'].map((node) => call('pve_drain', { ...REBOOT, node })));
    expect(replies.filter(({ failed }) => failed).map(({ text }) => text)).toEqual([
      expect.stringContaining('is rebooting a node'),
    ]);
    expect(writes()).toHaveLength(1);
  });

  test('outlasts the silence of our own API host', { tags: 'slow' }, async () => {
    const { ok, sim, clock, writes } = await unasked();
    sim.timings.nodeReboot = 200_000;
    sim.fault({ method: 'POST', path: /oak\/status$/, effect: 'drop-reply' });
    sim.fault({
      effect: 'drop-request',
      times: Infinity,
      get path() {
        return sim.node('oak').online ? /^$/ : /./;
      },
    });
    const began = clock.now();
    const result = await ok('pve_drain', { ...OAK, reboot: true });
    expect(result).toMatchObject({ status: 'done', rebooted: true });
    expect(result.warnings.join()).toContain("oak answers this server's requests");
    expect(clock.now() - began).toBeGreaterThan(200_000);
    expect(writes(/status/)).toHaveLength(1);
  });

  test('is not sent again when the node stays up', async () => {
    const { error, sim, writes } = await unasked();
    sim.fault({ method: 'POST', path: /status$/, effect: 'drop-request' });
    expect(await error('pve_drain', REBOOT)).toMatch(/^outcome_unknown: .*has not gone down.*migrated db-a/s);
    expect(writes(/status/)).toHaveLength(1);
  });

  test('fails when the node stays down', { tags: 'slow' }, async () => {
    const { error, sim } = await unasked();
    sim.timings.nodeReboot = 7_200_000;
    expect(await error('pve_drain', REBOOT)).toMatch(/^failed: ash has not rejoined/);
  });
});
