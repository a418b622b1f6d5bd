import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

describe.each(VERSIONS)('pve_status on Proxmox VE %i', (version) => {
  test('tells of a healthy cluster, and of one node', async () => {
    const { call, ok } = await startLab({ version });
    const { data, text } = await call('pve_status');
    expect(data).toMatchObject({
      version: expect.stringMatching(`^${version}\\.`),
      quorate: true,
      nodes: ['ash', 'elm', 'oak'].map((node) => ({ node, state: 'online', updates: 0 })),
      guests: { running: 3, template: 2 },
      ha: { services: {}, problems: [] },
      ceph: { health: 'HEALTH_OK' },
      server: { effects: ['read', 'write', 'exec', 'destroy', 'admin'], confirm: 'auto' },
    });
    expect(data.warnings).toBeUndefined();
    expect(text).toMatch(/quorate\n.*128G.*guests: 3 running, 2 templates\n.*Ceph: HEALTH_OK/s);
    expect(await ok('pve_status', { node: 'elm' })).toMatchObject({
      nodes: [{ node: 'elm', kernel: expect.stringMatching(/-pve$/), load: [1.28, 1.15, 1.02] }],
      guests: { running: 1 },
    });
  });

  test('shows trouble', async () => {
    const { call, sim } = await startLab({ version });
    sim.cephChecks.OSD_DOWN = { severity: 'HEALTH_WARN', message: '1 osds down' };
    Object.assign(sim.guest(120), { ha: true, haState: 'error' });
    sim.setQuorum(false);
    const { text } = await call('pve_status');
    expect(text).toMatch(
      /NO QUORUM.*HA: 1 error; service vm:120 \(oak, error\)\nCeph: HEALTH_WARN; OSD_DOWN: 1 osds down/s,
    );
  });

  test('gives a restricted token the rest, and names what it lacks', async () => {
    const { sim, connect } = await startLab({ version });
    const auditor = await (await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) })).ok('pve_status');
    expect(auditor.nodes[0].updates).toBeUndefined();
    expect([auditor.warnings, auditor.hidden_from_login]).toEqual([undefined, ['updates (needs Sys.Modify)']]);
    const nobody = await (await connect({ env: tokenEnv(sim, {}, 'ops@pve!none') })).call('pve_status');
    expect(nobody.text).toMatch(/quorum unknown.*HA: unknown\nCeph: unknown.*may see nothing/s);
  });
});

test('a cluster without Ceph has none, which is no gap', async () => {
  const { ok, sim } = await startLab();
  sim.storages.delete('ceph');
  const { ceph, warnings } = await ok('pve_status');
  expect([ceph.health, warnings]).toEqual(['none', undefined]);
});

test('says what this server may do', async () => {
  const { ok, connect, stateDir } = await startLab({
    env: { PVE_DENY: 'exec', PVE_SCOPE: 'pool:lab', PVE_PROTECT: 'tag:db' },
  });
  expect((await ok('pve_status')).server).toMatchObject({
    effects: ['read', 'write', 'destroy'],
    scope: 'pool:lab',
    protect: 'tag:db',
  });
  const readOnly = await connect({ env: { PVE_ALLOW_WRITES: 'false' } });
  expect((await readOnly.call('pve_status')).text).toContain('may only read');
  writeFileSync(join(stateDir, 'pause'), '');
  expect((await ok('pve_status')).server).toMatchObject({ effects: ['read'], paused: true });
});

test('a pasted URL is understood, and an unknown certificate gets no token', async () => {
  const { sim, connect } = await startLab();
  const { error } = await connect({
    env: { PVE_HOST: `https://127.0.0.1:${sim.port}/#v1:0:18`, PVE_FINGERPRINT: undefined },
  });
  expect(await error('pve_status')).toMatch(/^unreachable: .*PVE_FINGERPRINT/);
  expect(sim.requests).toEqual([]);
});
