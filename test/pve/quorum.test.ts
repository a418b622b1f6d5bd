import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../support/lab.ts';

const WITHOUT_STATUS = { '/vms': ['Administrator'], '/storage': ['Administrator'], '/sdn': ['Administrator'] };

/** oak comes first, then elm. */
async function twoHosts({ version, acl }: { version?: 8 | 9; acl?: Record<string, string[]> } = {}) {
  const lab = await startLab({ version });
  const env = {
    PVE_HOST: `127.0.0.1:${lab.sim.port},127.0.0.1:${await lab.sim.addHost('elm')}`,
    ...(acl && tokenEnv(lab.sim, acl)),
  };
  const connect = () => lab.connect({ env });
  return { ...lab, single: lab, connect, ...(await connect()) };
}

const states = ({ items }) => Object.fromEntries(items.map(({ vmid, node, state }) => [vmid ?? node, state]));

describe.each([
  ['an administrator', undefined],
  ['a token that may not read the quorum', WITHOUT_STATUS],
])('for %s, a first host that is cut off', (_, acl) => {
  test.each(VERSIONS)('is left for the one with quorum, on version %i', async (version) => {
    const { ok, sim, connect } = await twoHosts({ version, acl });
    sim.setCutOff('oak', true);
    expect(states(await ok('pve_list', { kind: 'nodes' }))).toEqual({ ash: 'online', elm: 'online', oak: 'offline' });
    const before = sim.requests.length;
    const next = await connect();
    expect(states(await next.ok('pve_list'))).toMatchObject({ 120: 'unknown', 130: 'running', 210: 'running' });
    expect(new Set(sim.requests.slice(before).map(({ host }) => host))).toEqual(new Set(['elm']));
  });

  test('later on is left before a change is sent', async () => {
    const { ok, sim, writes } = await twoHosts({ acl });
    await ok('pve_list');
    sim.setCutOff('oak', true);
    expect(await ok('pve_power', { vmid: 'dns-a', action: 'stop' })).toMatchObject({ status: 'done' });
    expect(writes()).toMatchObject([{ host: 'elm', accepted: true }]);
  });

  test('during a task is left, and the task is followed to its end', async () => {
    const { ok, sim, writes } = await twoHosts({ acl });
    sim.fault({ path: /tasks\/.*\/status$/, skip: 1, before: () => sim.setCutOff('oak', true) });
    expect(await ok('pve_power', { vmid: 130, action: 'shutdown' })).toMatchObject({ status: 'done' });
    expect(writes()).toHaveLength(1);
  });

  test('is left when its requests to the others hang', async () => {
    const { ok, sim } = await twoHosts({ acl });
    sim.setCutOff('oak', true);
    sim.fault({ path: /^\/nodes\/ash\//, times: Infinity, effect: ({ host }) => (host ? undefined : 'stall') });
    expect(JSON.stringify(await ok('pve_api', { path: '/nodes/ash/qemu/130/status/current' }))).toContain('running');
  });

  test('is kept when no host has quorum', async () => {
    const { call, sim } = await twoHosts({ acl });
    for (const node of ['oak', 'elm']) sim.setCutOff(node, true);
    const { text } = await call('pve_api', { path: '/nodes/ash/qemu/130/config' });
    expect(text).toMatch(/view of a node that is cut off from ash, elm, and (has|seems to have) no quorum/);
    const viaElm = sim.requests.filter(({ host }) => host).map(({ path }) => path);
    expect(viaElm).toEqual(acl ? ['/cluster/status', '/nodes'] : ['/cluster/status']);
  });
});

test('a write that never reached its node takes effect once, through the other host', async () => {
  const { ok, sim, writes } = await twoHosts();
  sim.fault({ method: 'POST', path: /snapshot$/, before: () => sim.setCutOff('oak', true) });
  expect(await ok('pve_snapshot', { vmid: 130, action: 'create', name: 'one' })).toMatchObject({ status: 'done' });
  expect(writes().filter(({ accepted }) => accepted)).toMatchObject([{ host: 'elm' }]);
});

test('a write that is refused for lack of quorum is not sent again, and its repeat succeeds', async () => {
  const { confirmed, sim, writes } = await twoHosts();
  sim.setCutOff('oak', true);
  const create = () => confirmed('pve_api', { method: 'POST', path: '/pools', params: { poolid: 'new' } });
  expect((await create()).text).toMatch(/has no quorum.*is used from now on. Repeat the call/);
  expect(writes()).toHaveLength(1);
  await create();
  expect(sim.pools).toContain('new');
});

test('votes count, not nodes', async () => {
  const { ok, sim } = await twoHosts();
  sim.node('elm').votes = 3;
  sim.setCutOff('elm', true);
  expect(states(await ok('pve_list', { kind: 'nodes' }))).toEqual({ ash: 'offline', elm: 'online', oak: 'offline' });
});

test('a host with quorum is kept when another node is cut off', async () => {
  const { ok, sim } = await twoHosts();
  sim.setCutOff('elm', true);
  await ok('pve_status');
  expect(sim.requests.filter(({ host }) => host)).toEqual([]);
});

test('a healthy cluster gets no more requests for having two hosts', async () => {
  const lab = await twoHosts();
  const requestsOf = async ({ ok }) => {
    const before = lab.sim.requests.length;
    await ok('pve_status');
    await ok('pve_list');
    await ok('pve_power', { vmid: 120, action: 'stop', dry_run: true });
    return lab.sim.requests
      .slice(before)
      .map(({ path }) => path)
      .sort();
  };
  expect(await requestsOf(lab)).toEqual(await requestsOf(lab.single));
});
