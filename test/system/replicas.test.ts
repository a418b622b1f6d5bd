import { describe, expect, test, vi } from 'vitest';
import { MAX_FILE_BYTES } from '../../src/features/commands/guest-file/write.ts';
import { connectHttp, ERAS, httpCluster, metric, spawnServe, tokenOf, YES } from '../support/http.ts';
import { startNginx } from './peers/nginx.ts';
import { LONG_TIMEOUT } from './peers/programs.ts';

const DESTROY = { vmid: 'web-a', stop: true };
const FULL_CLONE = { vmid: 'tpl-deb', name: 'web-b', full: true };

async function behindNginx(options: Parameters<typeof connectHttp>[2]) {
  const cluster = await httpCluster();
  const replicas = await Promise.all([spawnServe(cluster.env), spawnServe(cluster.env)]);
  const { url, fetch } = await startNginx(replicas[0].url, replicas[1].url);
  const answered = (tool: string) =>
    replicas.map(({ logs }) => logs().filter((line) => line.event === 'http' && line.tool === tool).length);
  /** The replica that answered the only call of `tool` so far, and then the other. */
  const whichAnswered = async (tool: string) => {
    await vi.waitFor(() => expect(answered(tool)).toContain(1), LONG_TIMEOUT);
    return answered(tool)[0] === 1 ? replicas : ([replicas[1], replicas[0]] as const);
  };
  const client = await connectHttp(url, tokenOf('ann'), { ...options, transport: { fetch } });
  return { ...cluster, ...client, url, fetch, replicas, whichAnswered };
}

describe.each(ERAS)('two replicas behind nginx, in the %s era', (era) => {
  test("one is killed while a clone's task runs, and pve_wait on the other gives the result", async () => {
    const { sim, writes, ok, whichAnswered } = await behindNginx({ era });
    sim.timings.fullClone = 10_000;
    const { status, handle } = await ok('pve_clone', { ...FULL_CLONE, timeout: 0 });
    const [owner, other] = await whichAnswered('pve_clone');
    await vi.waitFor(() => expect(sim.guest(100).config.lock).toBe('clone'), LONG_TIMEOUT);
    await owner.signal('SIGKILL');
    expect([status, sim.guest(100).config.lock]).toEqual(['running', 'clone']);

    expect(await ok('pve_wait', { handle })).toMatchObject({ status: 'done', vmid: 100, name: 'web-b' });
    expect((await whichAnswered('pve_wait'))[0]).toBe(other);
    expect(sim.guest(100).config.lock).toBeUndefined();
    expect(writes(/clone$/)).toHaveLength(1);
  });

  test('a confirmation issued by one is accepted by the other, once', async () => {
    const { sim, env, writes, ok, error, whichAnswered } = await behindNginx({ era });
    // Unlike a destroy, a rollback can be asked for twice.
    sim.addSnapshot(120, 'before');
    const rollback = { vmid: 'web-a', action: 'rollback', name: 'before' };
    const { status, confirm } = await ok('pve_snapshot', rollback);
    expect([status, writes(/rollback$/)]).toEqual(['needs_confirmation', []]);
    const [issuer] = await whichAnswered('pve_snapshot');
    expect(await issuer.signal('SIGTERM')).toBe(0);

    expect(await ok('pve_snapshot', { ...rollback, confirm })).toMatchObject({ status: 'done' });
    expect(await error('pve_snapshot', { ...rollback, confirm })).toContain('already been used');
    const restarted = await connectHttp((await spawnServe(env)).url, tokenOf('ann'), { era });
    expect(await restarted.error('pve_snapshot', { ...rollback, confirm })).toContain('already been used');
    expect(writes(/rollback$/)).toHaveLength(1);
  });

  test('headers of the size of a token with a thousand groups pass through', async () => {
    const { url, fetch } = await behindNginx({ era });
    const requestInit = { headers: { authorization: `Bearer ${' '.repeat(55_000)}${tokenOf('ann')}` } };
    expect((await connectHttp(url, undefined, { era, transport: { fetch, requestInit } })).tools).toContain('pve_list');
  });

  test('a client notices nothing of a rolling restart', async () => {
    const { env, ok, replicas } = await behindNginx({ era });
    for (const { url, signal } of replicas) {
      expect(await signal('SIGTERM')).toBe(0);
      // Enough for each replica to have had its turn.
      for (let call = 0; call < 3; call++) expect(await ok('pve_list')).toMatchObject({ total: 5 });
      await spawnServe(env, '--listen', new URL(url).host);
    }
  });

  test('questions, progress, cancellation and the largest file pass through', async () => {
    const { sim, ok, replicas } = await behindNginx({ era, person: () => YES });
    const content = Buffer.alloc(MAX_FILE_BYTES).toString('base64');
    const write = { vmid: 'web-a', path: '/big', action: 'write', content, encoding: 'base64', dry_run: true };
    expect(await ok('pve_guest_file', write)).toMatchObject({ status: 'planned' });
    expect(await ok('pve_destroy', DESTROY)).toMatchObject({ status: 'done' });
    expect(sim.guests.has(120)).toBe(false);

    sim.timings.fullClone = 600_000;
    const patience = new AbortController();
    const onprogress = () => patience.abort('enough');
    await expect(
      ok('pve_clone', { ...FULL_CLONE, timeout: 600 }, { signal: patience.signal, onprogress }),
    ).rejects.toThrow('enough');
    const inFlight = () => Promise.all(replicas.map(({ url }) => metric(url, 'pve_mcp_calls_in_flight')));
    await vi.waitFor(async () => expect(await inFlight()).toEqual([0, 0]), LONG_TIMEOUT);
  });
});
