// @module-tag slow
import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

describe.each(VERSIONS)('pve_metrics on Proxmox VE %i', (version) => {
  test.each([120, 210])('sums up guest %i, and shows a rise', async (vmid) => {
    const { call, sim, clock } = await startLab({ version });
    sim.guest(vmid).load = { cpu: 0.8, memory: 0.9, since: clock.now() - 86_400_000 + 1 };
    const { data, text } = await call('pve_metrics', { vmid });
    const { mean, p95, peak, change } = data.metrics.cpu;
    expect(Math.abs(mean - 80)).toBeLessThan(5);
    expect([mean < p95, p95 < peak, change > 500]).toEqual([true, true, true]);
    expect(data).toMatchObject({ vmid, since: '2026-05-31T12:00:00Z', series: { length: 12 } });
    expect(text).toMatch(/\ncpu\t[\d.]+%\t[\d.]+%\t[\d.]+%\t\+\d+%\nmem\t[\d.]+[MG]\t/);
  });

  test('ranks guests and nodes; a stopped guest has no load, not zero', async () => {
    const { ok, sim } = await startLab({ version });
    sim.guest(210).load = { cpu: 0.9, memory: 0.5 };
    const { items, total, warnings } = await ok('pve_metrics', { vmid: 'vmid:120,210,9000', since: '7d' });
    expect(items).toMatchObject([{ vmid: 210, cpu_p95: expect.any(Number) }, { vmid: 120 }, { vmid: 9000 }]);
    expect([total, items[2].cpu, warnings]).toEqual([
      3,
      undefined,
      [expect.stringContaining('no samples of this period for 9000')],
    ]);
    expect((await ok('pve_metrics', { vmid: 'vmid:120,210', sort: 'mem' })).items[0].vmid).toBe(120);
    expect((await ok('pve_metrics')).items).toMatchObject([{ node: 'oak' }, { node: 'elm' }, { node: 'ash' }]);
    expect((await ok('pve_metrics', { node: 'elm', since: '1h' })).metrics.mem).toMatchObject({
      mean: 20 * 2 ** 30,
      change: 0,
    });
  });

  test('names the privilege that a token lacks', async () => {
    const { sim, connect } = await startLab({ version });
    const { ok, error } = await connect({ env: tokenEnv(sim, { '/vms/120': ['PVEAuditor'] }) });
    expect((await ok('pve_metrics', { vmid: 120 })).metrics.cpu.mean).toBeGreaterThan(0);
    expect(await error('pve_metrics', { node: 'oak' })).toMatch(/^forbidden: .*Sys\.Audit/);
  });
});

test.each([
  [{ since: 'lately' }, /^invalid_input: since "lately" is not a time/],
  [{ since: '2030-01-01' }, /^invalid_input: since must lie between/],
  [{ vmid: 'tag:nothing' }, /^not_found: no guest matches/],
])('pve_metrics refuses %o', async (args, message) => {
  expect(await (await startLab()).error('pve_metrics', args)).toMatch(message);
});
