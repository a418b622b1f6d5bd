// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const LONG = { timeout: 3600 };

const idsOn = ({ sim }: Lab, node: string) =>
  [...sim.guests.values()].flatMap((guest) => (guest.node === node ? guest.vmid : []));

/** A drain of elm, the node with the most free memory, that takes ten minutes. */
async function draining(version: 8 | 9 = 9) {
  const lab = await startLab({ version, env: { PVE_CONFIRM: 'off' } });
  const drainer = await lab.connect();
  const usual = lab.sim.timings.migrate;
  lab.sim.timings.migrate = 600_000;
  const { handle } = await drainer.ok('pve_drain', { node: 'elm', timeout: 20 });
  lab.sim.timings.migrate = usual;
  return { ...lab, drainer, handle };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test("two drains at once, in two servers, avoid each other's nodes", async () => {
    const lab = await startLab({ version });
    const other = await lab.connect();
    const results = await Promise.all([
      lab.ok('pve_drain', { node: 'ash', ...LONG }),
      other.ok('pve_drain', { node: 'elm', ...LONG }),
    ]);
    expect(results).toMatchObject([0, 1].map(() => ({ status: 'done', empty: true })));
    expect(lab.writes().map(({ params }) => params.target)).toEqual(['oak', 'oak']);
  });

  test("two drains that may use only each other's node never call a full node empty", async () => {
    const lab = await startLab({ version });
    const pairs = [
      ['ash', 'elm'],
      ['elm', 'ash'],
    ] as const;
    const replies = await Promise.all(
      pairs.map(([node, target]) => lab.call('pve_drain', { node, targets: [target], ...LONG })),
    );
    await lab.clock.pass(60_000);
    expect(replies.map(({ text }) => text).join()).toContain('is being drained');
    expect(replies.map(({ data }) => data?.empty === true)).toEqual(
      pairs.map(([node]) => idsOn(lab, node).length === 0),
    );
  });

  test.each([
    ['pve_migrate', { vmid: 130, target: 'elm' }],
    ['pve_drain', { node: 'ash', targets: ['elm'] }],
    ['pve_clone', { vmid: 9000, target: 'elm' }],
    ['pve_create_guest', { type: 'vm', name: 'new', node: 'elm' }],
    ['pve_provision', { from: 'tpl-deb', name: 'new', node: 'elm' }],
    ['pve_restore', { vmid: 120, newid: 300, node: 'elm' }],
    ['pve_api', { method: 'POST', path: '/nodes/ash/qemu/130/migrate', params: { target: 'elm', online: 1 } }],
    ['pve_api', { method: 'POST', path: '/nodes/ash/migrateall', params: { target: 'elm' } }],
    ['pve_api', { method: 'POST', path: '/cluster/ha/resources/130/migrate', params: { node: 'elm' } }],
    ['pve_api', { method: 'POST', path: '/nodes/ash/qemu/130/clone', params: { newid: 300, target: 'elm' } }],
    ['pve_api', { method: 'POST', path: '/nodes/elm/qemu', params: { vmid: 300 } }],
  ])('%s %j brings no guest to a node that is being drained', async (tool, args) => {
    const { error, writes, handle } = await draining(version);
    expect(await error(tool, args)).toMatch(new RegExp(`^conflict: .*elm is being drained by job ${handle}`, 's'));
    expect(writes()).toHaveLength(1);
  });
});

test.each([
  ['pve_migrate', { vmid: 130 }],
  ['pve_create_guest', { type: 'vm', name: 'new' }],
  ['pve_provision', { from: 'tpl-deb', name: 'new', count: 3 }],
])('%s %j chooses another node', { tags: 'slow' }, async (tool, args) => {
  const lab = await draining();
  expect((await lab.ok(tool, { ...args, ...LONG })).status).toBe('done');
  expect(await lab.ok('pve_wait', { handle: lab.handle, ...LONG })).toMatchObject({ status: 'done', empty: true });
  expect(idsOn(lab, 'elm')).toEqual([]);
});

test('an undo waits for the drain, and a drain that has ended or died closes nothing', async () => {
  const lab = await startLab();
  const { change } = await lab.ok('pve_migrate', { vmid: 120, target: 'elm', ...LONG });
  const drainer = await lab.connect();
  await drainer.ok('pve_drain', { node: 'oak', timeout: 1 });
  expect(await lab.error('pve_undo', { change })).toContain('oak is being drained');
  await drainer.stop();
  await lab.ok('pve_undo', { change, ...LONG });
  await lab.ok('pve_drain', { node: 'ash', ...LONG });
  await lab.ok('pve_migrate', { vmid: 120, target: 'ash', ...LONG });
  expect(idsOn(lab, 'ash')).toEqual([120]);
});

test('a move that was planned before the drain began is not sent', async () => {
  const lab = await startLab();
  for (const vmid of [131, 132, 133, 134]) lab.sim.addGuest({ vmid, name: `db-${vmid}`, node: 'ash', storage: 'ceph' });
  lab.sim.timings.migrate = 60_000;
  const { handle } = await lab.ok('pve_migrate', { vmid: 'node:ash', target: 'elm', timeout: 1 });
  lab.sim.timings.migrate = 120_000;
  const drained = await lab.ok('pve_drain', { node: 'elm', ...LONG });
  expect(drained).toMatchObject({ status: 'partial', empty: false, counts: { done: 1, skipped: 4 } });
  expect((await lab.ok('pve_wait', { handle })).results[0].error).toContain('elm is being drained');
  expect(lab.sim.guest(134).node).toBe('ash');
});

test.each([
  [120_000, false],
  [3_000_000, undefined],
])('a clone that arrives after %i ms keeps the node from being called empty', async (ms, empty) => {
  const lab = await startLab();
  lab.sim.timings.fullClone = ms;
  await lab.ok('pve_clone', { vmid: 130, target: 'elm', timeout: 1 });
  const drained = await lab.ok('pve_drain', { node: 'elm', ...LONG });
  expect([drained.status, drained.empty]).toEqual(['partial', empty]);
});

test("someone else's migration to the node is awaited", async () => {
  const lab = await startLab();
  const stranger = await lab.connect({ env: { PVE_STATE_DIR: `${lab.stateDir}/other` } });
  lab.sim.timings.migrate = 120_000;
  await stranger.ok('pve_migrate', { vmid: 130, target: 'elm', timeout: 1 });
  lab.sim.timings.migrate = 1000;
  expect(await lab.ok('pve_drain', { node: 'elm', ...LONG })).toMatchObject({ status: 'partial', empty: false });
});

test('a guest that NoAccess hides keeps the node from being called empty, or rebooted', async () => {
  const lab = await startLab({ env: { PVE_CONFIRM: 'off' } });
  const as = (path: string, id: string) =>
    lab.connect({ env: tokenEnv(lab.sim, { '/': ['Administrator'], [path]: ['NoAccess'] }, id) });
  const blind = await as('/vms/130', 'ops@pve!blind');
  expect(await blind.error('pve_drain', { node: 'ash', reboot: true })).toMatch(/^forbidden: .*NoAccess on \/vms\/130/);
  expect(await blind.ok('pve_drain', { node: 'ash' })).not.toHaveProperty('empty');
  expect(lab.writes()).toEqual([]);
  const sighted = await as('/vms/777', 'ops@pve!sighted');
  expect((await sighted.ok('pve_drain', { node: 'ash', ...LONG })).empty).toBe(true);
});

test("a restore passes over its guest's node", async () => {
  const lab = await draining();
  lab.sim.guest(120).node = 'elm';
  expect((await lab.ok('pve_restore', { vmid: 120, newid: 300, ...LONG })).node).not.toBe('elm');
});
