import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { readSettings } from '../../src/core/settings/index.ts';
import { Client } from '../../src/pve/client.ts';
import { checkedSimulator, envFor, startLab } from '../support/lab.ts';
import { startRelay } from '../support/relay.ts';

async function twoHosts() {
  const lab = await startLab();
  const [first, second] = [await startRelay(lab.sim), await startRelay(lab.sim)];
  lab.clock.held = () => lab.sim.held + first.held() + second.held();
  const connect = (env = {}) => lab.connect({ env: { PVE_HOST: `${first.address},${second.address}`, ...env } });
  /** Simulated milliseconds. */
  const timeOf = async (work) => {
    const began = lab.clock.now();
    await work();
    return lab.clock.now() - began;
  };
  return { ...lab, first, second, connect, timeOf, ...(await connect()) };
}

describe.each(['refusing', 'silent'] as const)('with the first host %s', (death) => {
  test('the main job completes, and only its first request pays', async () => {
    const { ok, sim, first, writes, timeOf } = await twoHosts();
    first[death]();
    expect(await timeOf(() => ok('pve_list'))).toBeLessThanOrEqual(3000);
    const tried = first.connections;

    const { vmid } = await ok('pve_clone', { vmid: 'tpl-deb', name: 'web-b' });
    await ok('pve_power', { vmid, action: 'start' });
    expect(await ok('pve_agent_exec', { vmid, command: ['hostname'] })).toMatchObject({ stdout: 'web-b\n' });
    expect([...sim.guests.values()].filter(({ config }) => config.name === 'web-b')).toHaveLength(1);
    expect(writes(/clone$|start$|exec$/)).toHaveLength(3);
    expect(await timeOf(() => ok('pve_list'))).toBe(0);
    expect(first.connections).toBe(tried);
  });

  test('the next process does not pay either', async () => {
    const { ok, first, connect, timeOf } = await twoHosts();
    first[death]();
    await ok('pve_list');
    const [next, tried] = [await connect(), first.connections];
    expect(await timeOf(() => next.ok('pve_list'))).toBe(0);
    expect(first.connections).toBe(tried);
  });

  test('a ticket login goes to the other', async () => {
    const { sim, first, connect } = await twoHosts();
    first[death]();
    const { username, password } = sim.admin;
    const login = { PVE_TOKEN_ID: '', PVE_TOKEN_SECRET: '', PVE_USERNAME: username, PVE_PASSWORD: password };
    expect((await (await connect(login)).ok('pve_list')).total).toBe(5);
  });

  test('a wait goes on at the other', async () => {
    const { ok, sim, first, writes } = await twoHosts();
    sim.timings.fullClone = 20_000;
    sim.fault({ path: /tasks\/.*\/status$/, skip: 3, before: () => first[death]() });
    const clone = await ok('pve_clone', { vmid: 9000, name: 'web-b', full: true });
    expect(clone).toMatchObject({ status: 'done', name: 'web-b' });
    expect(writes(/clone$/)).toHaveLength(1);
  });

  test('a write whose reply dies with the host is not sent to the other', async () => {
    const { ok, sim, first, writes } = await twoHosts();
    sim.fault({ path: /clone$/, before: () => first[death]() });
    expect(await ok('pve_clone', { vmid: 9000, name: 'web-b', timeout: 120 })).toMatchObject({ status: 'done' });
    expect(writes(/clone$/)).toHaveLength(1);
    expect(sim.guests.size).toBe(6);
  });

  test('a command whose reply dies with the host is not run again', async () => {
    const { error, sim, first, writes } = await twoHosts();
    sim.fault({ path: /agent\/exec$/, before: () => first[death]() });
    expect(await error('pve_agent_exec', { vmid: 120, command: ['true'], timeout: 120 })).toMatch(/^outcome_unknown/);
    expect(writes(/exec$/)).toHaveLength(1);
  });

  test('and the second too, the call ends as unreachable', async () => {
    const { error, first, second } = await twoHosts();
    first[death]();
    second[death]();
    const text = await error('pve_list');
    expect(text).toMatch(/^unreachable: /);
    for (const { address } of [first, second]) expect(text).toContain(address);
  });
});

test('a host is kept when only the node behind it stalls', async () => {
  const { ok, sim, second } = await twoHosts();
  sim.fault({ path: /^\/nodes\/elm\//, effect: 'stall', times: 100 });
  expect((await ok('pve_status')).warnings.join()).toContain('elm');
  expect(second.connections).toBe(0);
});

test('a proxy that answers for a dead node is left', async () => {
  const { sim, connect } = await startLab();
  const proxy = await checkedSimulator();
  proxy.fault({ path: /./, times: 100, effect: { status: 502, reason: 'Bad Gateway' } });
  const { ok } = await connect({ env: { PVE_HOST: `127.0.0.1:${proxy.port},127.0.0.1:${sim.port}` } });
  expect((await ok('pve_list')).total).toBe(5);
});

test('a host of another cluster, which rejects the login, is not taken', async () => {
  const { sim, first, connect } = await twoHosts();
  const stranger = await checkedSimulator({ seed: 2 });
  first.refusing();
  const hosts = [first.address, `127.0.0.1:${stranger.port}`, `127.0.0.1:${sim.port}`];
  expect((await (await connect({ PVE_HOST: hosts.join() })).ok('pve_list')).total).toBe(5);
  expect(stranger.requests.filter(({ path }) => path !== '/version')).toEqual([]);
});

test('a slow host is kept when the others are as slow', async () => {
  const { ok, clock, stateDir, first, second } = await twoHosts();
  for (const host of [first, second]) host.slow(() => clock.sleep(2000));
  await ok('pve_guest', { vmid: 120 });
  expect(second.connections).toBeGreaterThan(0);
  expect(existsSync(join(stateDir, 'hosts'))).toBe(false);
});

test('the error says why a living host cannot take over', async () => {
  const { first, connect } = await twoHosts();
  const stranger = await checkedSimulator({ seed: 2 });
  stranger.fault({ path: /./, times: 100, effect: { status: 401, reason: 'Authentication failed!' } });
  first.refusing();
  const { error } = await connect({ PVE_HOST: `${first.address},127.0.0.1:${stranger.port}` });
  expect(await error('pve_list')).toContain(
    `No other host can take over: 127.0.0.1:${stranger.port} rejects the login.`,
  );
});

test('stopping gives up a connection that is still being made, and makes no other', async () => {
  const { connect, clock, first } = await twoHosts();
  first.silent();
  const { client, stop } = await connect({ PVE_HOST: first.address });
  client.callTool({ name: 'pve_list' }).catch(() => {});
  await expect.poll(first.held, { timeout: 10_000 }).toBeGreaterThan(0);
  await stop();
  await expect.poll(first.held, { timeout: 10_000 }).toBe(0);
  const tried = first.connections;
  await clock.pass(5000);
  expect(first.connections).toBe(tried);
});

test('requests that must wait on a silent host do not hold up those for the other', async () => {
  const { sim, stateDir, clock, first, second, timeOf } = await twoHosts();
  const [{ connection }] = readSettings({
    ...envFor(sim, stateDir),
    PVE_HOST: `${first.address},${second.address}`,
  }).clusters;
  const client = new Client(connection, clock, () => {});
  onTestFinished(() => client.close());
  const send = (repeatable: boolean) => client.send({ method: 'GET', path: '/version' }, { repeatable });
  const eight = () => Promise.allSettled(Array.from({ length: 8 }, () => send(false)));
  // Opens the connections on which the next ones hang.
  await clock.during(eight());
  first.silent();
  const hanging = eight();
  expect(await timeOf(() => clock.during(send(true)))).toBeLessThanOrEqual(3000);
  expect(await clock.during(hanging)).toMatchObject(Array(8).fill({ reason: { delivery: 'unknown' } }));
});

test('a command is resumed, not run again, after a host is taken off the list', async () => {
  const { ok, clock, stop, connect, second, writes } = await twoHosts();
  const args = { vmid: 120, command: ['sleep', '20'] };
  const { handle } = await ok('pve_agent_exec', { ...args, timeout: 0 });
  await clock.pass(2000);
  await stop();
  const next = await connect({ PVE_HOST: second.address });
  expect(await next.ok('pve_agent_exec', args)).toMatchObject({ exit_code: 0, change: handle });
  expect(writes(/exec$/)).toHaveLength(1);
});
