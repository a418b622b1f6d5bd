import { once } from 'node:events';
import { connect } from 'node:tls';
import { describe, expect, it, vi } from 'vitest';
import { startBench, tokenHeader } from './harness.ts';

const CONFIG = '/nodes/oak/qemu/120/config';

describe('the HTTPS server', () => {
  it('sends only the leaf whose fingerprint it states', async () => {
    const { sim } = await startBench();
    const socket = connect({ host: '127.0.0.1', port: sim.port, rejectUnauthorized: false });
    await once(socket, 'secureConnect');
    const { fingerprint256, issuerCertificate } = socket.getPeerCertificate(true);
    socket.destroy();
    expect([fingerprint256, issuerCertificate]).toEqual([sim.fingerprint, undefined]);
  });

  it('keeps a connection for 100 requests, or until an error', async () => {
    const { call, sim } = await startBench();
    for (let count = 0; count < 100; count++) await call('GET', '/version');
    expect(sim.connections).toBe(1);
    await call('GET', '/nope');
    await call('GET', '/version');
    expect(sim.connections).toBe(3);
  });

  it('records requests as decoded, with the query overriding the body', async () => {
    const { call, sim, clock } = await startBench();
    await call('PUT', '/nodes/oak%2Fqemu//120/config?name=b', { name: 'a', onboot: true });
    expect(sim.requests).toEqual([
      {
        method: 'PUT',
        path: CONFIG,
        params: { name: 'b', onboot: true },
        principal: sim.admin.tokenId,
        status: 200,
        accepted: true,
        at: clock.now(),
      },
    ]);
  });

  it('counts a request as held only while it waits and its client is there', async () => {
    const { send, sim, clock } = await startBench();
    const abort = new AbortController();
    sim.holdLock({ guest: 120 }, 5000);
    sim.fault({ path: /status/, effect: 'stall' });
    const headers = tokenHeader(sim.admin);
    const unauthorized = send({ method: 'GET', path: '/api2/json/version' });
    const locked = send({ method: 'PUT', path: `/api2/json${CONFIG}`, headers, body: 'onboot=1' });
    const stalled = send({ method: 'GET', path: '/api2/json/cluster/status', headers, signal: abort.signal });
    await vi.waitFor(() => expect(sim.held).toBe(3));
    await clock.advance(3000);
    expect([sim.held, (await unauthorized).status]).toEqual([2, 401]);
    await clock.advance(2000);
    expect([sim.held, (await locked).status]).toEqual([1, 200]);
    abort.abort();
    await expect(stalled).rejects.toThrow('aborted');
    await vi.waitFor(() => expect(sim.held).toBe(0));
    expect(sim.peakInFlight).toBe(3);
  });

  it.each([
    ['drop-request', undefined],
    ['drop-reply', 1],
    ['cut-body', 1],
  ] as const)('breaks the connection for %s', async (effect, onboot) => {
    const { call, sim } = await startBench();
    sim.fault({ path: /config/, effect });
    await expect(call('PUT', CONFIG, { onboot: 1 })).rejects.toMatchObject({ code: 'ECONNRESET' });
    expect(sim.guest(120).config.onboot).toBe(onboot);
  });

  it('skips, springs and spends a fault', async () => {
    const { call, sim } = await startBench();
    const before = vi.fn();
    sim.fault({
      method: 'PUT',
      path: /config/,
      skip: 1,
      before,
      effect: { status: 596, reason: 'Timed out', applied: true },
    });
    const seen = [];
    for (const name of ['a', 'b', 'c'])
      seen.push([(await call('PUT', CONFIG, { name })).status, sim.guest(120).config.name]);
    expect(seen.join(' ')).toBe('200,a 596,b 200,c');
    expect(before).toHaveBeenCalledOnce();
  });
});
