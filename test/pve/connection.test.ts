import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startSimulator } from '../../src/sim/index.ts';
import { type Lab, startLab } from '../support/lab.ts';

/** A loopback port that was ours a moment ago, and is now closed. */
async function closedPort() {
  const gone = await startSimulator();
  await gone.close();
  return gone.port;
}

describe('TLS', () => {
  test('a pasted URL is understood, a stock certificate explained, and no token sent', async () => {
    const { sim, connect } = await startLab();
    const { error } = await connect({
      env: { PVE_HOST: `https://127.0.0.1:${sim.port}/#v1:0:18`, PVE_FINGERPRINT: undefined },
    });
    const text = await error('pve_list');
    expect(text).toMatch(/^unreachable: the certificate .* nothing was sent.*CA file/);
    expect(text).toContain(`PVE_FINGERPRINT=${sim.fingerprint}`);
    expect(sim.requests).toEqual([]);
  });

  test('a wrong pin wins over PVE_VERIFY_SSL=false, before any byte', async () => {
    const { sim, error } = await startLab({ env: { PVE_FINGERPRINT: '00'.repeat(32), PVE_VERIFY_SSL: 'false' } });
    expect(await error('pve_list')).toMatch(/^unreachable: .*is not in PVE_FINGERPRINT/);
    expect(sim.requests).toEqual([]);
  });

  test('a CA file, one pin of several, and no verification each connect', async () => {
    const { sim, connect, stateDir } = await startLab();
    writeFileSync(join(stateDir, 'ca.pem'), sim.caPem);
    for (const env of [
      { PVE_FINGERPRINT: undefined, PVE_VERIFY_SSL: join(stateDir, 'ca.pem') },
      { PVE_FINGERPRINT: `${'00'.repeat(32)},${sim.fingerprint}` },
      { PVE_FINGERPRINT: undefined, PVE_VERIFY_SSL: 'false' },
    ]) {
      expect((await (await connect({ env })).ok('pve_list')).total).toBe(5);
    }
  });
});

describe('ticket login', () => {
  const logIn = ({ sim, connect }: Lab, user: { username: string; password: string } = sim.admin) =>
    connect({
      env: {
        PVE_TOKEN_ID: undefined,
        PVE_TOKEN_SECRET: undefined,
        PVE_USERNAME: user.username,
        PVE_PASSWORD: user.password,
      },
    });
  const logins = ({ sim }: Lab) => sim.requests.filter(({ path }) => path === '/access/ticket').length;

  test('logs in once for many calls, and renews before the ticket expires', async () => {
    const lab = await startLab();
    const { ok } = await logIn(lab);
    await Promise.all([ok('pve_list'), ok('pve_power', { vmid: 120, action: 'stop' })]);
    expect(logins(lab)).toBe(1);
    await lab.clock.pass(2 * 3_600_000);
    await ok('pve_list');
    expect(logins(lab)).toBe(2);
    expect(lab.sim.requests.filter(({ status }) => status === 401)).toEqual([]);
  });

  test('a write that meets a revoked ticket is sent again after a new login', async () => {
    const lab = await startLab();
    lab.sim.fault({ path: /reset$/, before: () => lab.sim.expireTickets() });
    await (await logIn(lab)).ok('pve_power', { vmid: 120, action: 'reset' });
    expect([logins(lab), lab.sim.tasks.length]).toEqual([2, 1]);
  });

  test('a wrong password is tried once', async () => {
    const lab = await startLab();
    const { error } = await logIn(lab, { username: 'root@pam', password: 'not-this-one' });
    expect(await error('pve_list')).toMatch(/^forbidden: .*root@pam.*PVE_PASSWORD/);
    expect(logins(lab)).toBe(1);
  });

  test('a second factor is explained', async () => {
    const lab = await startLab();
    const { error } = await logIn(lab, lab.sim.addUser('careful@pve', {}, { totp: '123456' }));
    expect(await error('pve_list')).toMatch(/^forbidden: .*second factor.*API token/);
  });
});

test('a wrong token names its settings', async () => {
  const { error } = await startLab({ env: { PVE_TOKEN_SECRET: 'not-this-one' } });
  expect(await error('pve_list')).toMatch(/^forbidden: .*PVE_TOKEN_ID and PVE_TOKEN_SECRET/);
});

test('keeps connections alive, with at most 8 requests in flight', async () => {
  const { ok, sim } = await startLab({ latencyMs: 20 });
  await Promise.all(Array.from({ length: 12 }, () => ok('pve_guest', { vmid: 120 })));
  expect(sim.peakInFlight).toBe(8);
  expect(sim.connections).toBeLessThan(sim.requests.length / 5);
});

test.each(['drop-request', 'drop-reply', 'cut-body', 'stall', { status: 596, reason: 'Broken pipe' }] as const)(
  'a read is retried after %o',
  async (effect) => {
    const { ok, sim } = await startLab();
    sim.fault({ path: /resources/, effect });
    expect((await ok('pve_list')).total).toBe(5);
    expect(sim.requests.map(({ path }) => path).sort()).toEqual([
      '/access/permissions',
      '/cluster/resources',
      '/cluster/resources',
      '/nodes/ash/version',
      '/nodes/elm/version',
      '/nodes/oak/version',
    ]);
  },
);

test('a closed port is unreachable, and the next host is tried', async () => {
  const { sim, connect } = await startLab();
  const dead = `127.0.0.1:${await closedPort()}`;
  expect(await (await connect({ env: { PVE_HOST: dead } })).error('pve_list')).toMatch(
    /^unreachable: cannot connect .*ECONNREFUSED.*PVE_HOST/,
  );
  expect((await (await connect({ env: { PVE_HOST: `${dead},127.0.0.1:${sim.port}` } })).ok('pve_list')).total).toBe(5);
});

test('lost quorum is explained', async () => {
  const { error, sim } = await startLab();
  sim.setQuorum(false);
  expect(await error('pve_clone', { vmid: 9000 })).toMatch(/^failed: .*no quorum.*most nodes/);
});
