import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const HOUR = 3_600_000;

describe.each(VERSIONS)('pve_logs on Proxmox VE %i', (version) => {
  test("reads a node's system log, by service, time and text", async () => {
    const { ok, sim, clock } = await startLab({ version });
    const log = (hoursAgo: number, service: string, message: string) =>
      sim.node('elm').journal.push({ at: clock.now() - hoursAgo * HOUR, service, message });
    log(30, 'corosync', 'link down');
    log(2, 'corosync', 'link up');
    log(1, 'kernel', 'Out of memory');
    const messages = async (args: object) =>
      (await ok('pve_logs', { node: 'elm', ...args })).lines.map((line: string) => line.split(': ')[1]);
    expect(await messages({ limit: 2 })).toEqual(['link up', 'Out of memory']);
    expect(await messages({ limit: 1, offset: 2 })).toEqual(['link down']);
    expect(await messages({ since: '2026-06-01T10:30' })).toEqual(['Out of memory']);
    expect(await messages({ service: 'corosync' })).toEqual(['link down', 'link up']);
    expect(await messages({ service: 'corosync', since: '1d' })).toEqual(['link up']);
    expect(await messages({ grep: 'OUT OF' })).toEqual(['Out of memory']);
    expect(await ok('pve_logs', { node: 'elm', service: 'nothing' })).toMatchObject({
      total: 0,
      warnings: [expect.stringContaining('not a systemd unit')],
    });
    const why = async (service: string) => (await ok('pve_logs', { node: 'elm', service })).warnings.join();
    expect(await why('chrony.service')).toBe('chrony.service exists on elm (state: running), and logged nothing.');
    expect(await why('systemd-timesyncd')).toBe('systemd-timesyncd is not installed on elm.');
    expect(await why('pveproxi')).toMatch(/cannot tell whether this unit exists\. Did you mean pveproxy\?$/);
  });

  test('reads the cluster and firewall logs', async () => {
    const { ok, sim, clock } = await startLab({ version });
    sim.addTask({ node: 'ash', type: 'qmstart', id: '130', exitStatus: 'no room', hoursAgo: 1 });
    expect((await ok('pve_logs')).lines).toEqual([
      expect.stringMatching(/Z ash .*starting task/),
      expect.stringMatching(/no room$/),
    ]);
    expect((await ok('pve_logs', { source: 'cluster', node: 'oak' })).total).toBe(0);
    for (let port = 1; port <= 60; port++)
      sim.node('oak').firewallLog.push({ at: clock.now(), vmid: 120, message: `DROP DPT=${port}` });
    expect(await ok('pve_logs', { node: 'oak', source: 'firewall', limit: 1 })).toMatchObject({
      lines: [expect.stringMatching(/DPT=60$/)],
      total: 60,
    });
  });

  test('tells an auditor what is hidden', async () => {
    const { sim, connect } = await startLab({ version });
    const { ok, error } = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) });
    expect(await error('pve_logs', { node: 'oak' })).toMatch(/^forbidden: .*Sys\.Syslog/);
    expect((await ok('pve_logs')).warnings).toEqual([expect.stringContaining('hidden without Sys.Syslog')]);
  });
});

test('a long log gives its newest lines, and a search reaches further', async () => {
  const { ok, sim, clock } = await startLab();
  for (let i = 0; i < 3000; i++)
    sim.node('oak').journal.push({ at: clock.now() - 3000 + i, service: 'cron', message: `run ${i}.` });
  expect(await ok('pve_logs', { node: 'oak', limit: 1 })).toMatchObject({
    lines: [expect.stringContaining('run 2999.')],
    warnings: [expect.stringContaining('only the newest 2000 lines')],
  });
  expect((await ok('pve_logs', { node: 'oak', grep: 'run 7.' })).total).toBe(1);
});

test.each([
  [{ source: 'system' }, /^invalid_input: .*Give node: one of ash, elm, oak/],
  [{ node: 'pine' }, /^not_found: there is no node/],
  [{ node: 'oak', service: '--all' }, /^invalid_input: service must be/],
  [{ node: 'oak', source: 'firewall', service: 'ssh' }, /^invalid_input: .*no services/],
  [{ handle: 'abc', since: '1h' }, /^invalid_input: handle names one log/],
])('pve_logs refuses %o', async (args, message) => {
  expect(await (await startLab()).error('pve_logs', args)).toMatch(message);
});
