import { expect, it } from 'vitest';
import type { Simulator } from '../../src/sim/index.ts';
import { startBench } from './harness.ts';

const WEB = '/nodes/oak/qemu/120';
const AT = Date.UTC(2026, 0, 14);

it.each<[path: string, sign: string, plant: (sim: Simulator) => unknown]>([
  ['/nodes/oak/storage', '"enabled":1,"active":0', (sim) => sim.storage('nas').inactiveOn.push('oak')],
  [
    '/nodes/oak/storage',
    '"avail":0',
    (sim) => (sim.storage('local').usedBytesOn.oak = sim.storage('local').totalBytes),
  ],
  ['/nodes/oak/disks/lvmthin', '"metadata_used":8589934592', (sim) => (sim.node('oak').thinMetadataUse = 1)],
  ['/nodes/oak/disks/zfs', 'DEGRADED', (sim) => (sim.node('oak').zfsHealth = 'DEGRADED')],
  ['/nodes/oak/disks/list', 'FAILED', (sim) => (sim.node('oak').disks[0].health = 'FAILED')],
  ['/nodes/oak/disks/smart?disk=/dev/sda', 'FAILED', (sim) => (sim.node('oak').disks[0].health = 'FAILED')],
  ['/nodes/oak/certificates/info', `"notafter":${AT / 1000}`, (sim) => (sim.node('oak').certificateExpiresAt = AT)],
  [
    '/nodes/oak/replication',
    'no tunnel',
    (sim) => sim.node('oak').replication.push({ guest: 120, error: 'no tunnel' }),
  ],
  ['/nodes/oak/apt/update', 'openssl', (sim) => sim.node('oak').updates.push({ Package: 'openssl', Version: '3' })],
  ['/nodes/oak/status', '"free":0', (sim) => (sim.node('oak').memoryUsed = sim.node('oak').memoryTotal)],
  [
    '/nodes/oak/network?type=any_bridge',
    'vmbr7',
    (sim) => sim.node('oak').network.push({ iface: 'vmbr7', type: 'bridge' }),
  ],
  [
    '/cluster/ceph/status',
    '"status":"HEALTH_WARN"',
    (sim) => (sim.cephChecks.OSD_DOWN = { severity: 'HEALTH_WARN', message: 'down' }),
  ],
  [
    '/cluster/ha/status/current',
    'vm:130 (ash, error)',
    (sim) => Object.assign(sim.guest(130), { ha: true, haState: 'error' }),
  ],
  [
    `${WEB}/status/current`,
    'io-error',
    (sim) => Object.assign(sim.guest(120), { state: 'paused', pausedAs: 'io-error' }),
  ],
  [`${WEB}/agent/get-fsinfo`, '"used-bytes":21474836480', (sim) => (sim.guest(120).filesystemUse = 1)],
  [`${WEB}/rrddata?timeframe=hour`, '"cpu":0.9', (sim) => (sim.guest(120).load = { cpu: 0.9 })],
  [
    `${WEB}/firewall/log`,
    '14/Jan/2026',
    (sim) => sim.node('oak').firewallLog.push({ at: AT, vmid: 120, message: 'DROP' }),
  ],
  [
    '/nodes/oak/journal?lastentries=1',
    'oak kernel: oom',
    (sim) => sim.node('oak').journal.push({ at: AT, service: 'kernel', message: 'oom' }),
  ],
  [
    '/nodes/oak/syslog?since=2026-01-14&service=cron',
    'Jan 14',
    (sim) => sim.node('oak').journal.push({ at: AT, service: 'cron', message: 'ran' }),
  ],
  [
    '/nodes/oak/tasks?errors=1',
    'job errors',
    (sim) => sim.addTask({ node: 'oak', type: 'vzdump', exitStatus: 'job errors' }),
  ],
  ['/cluster/log', '"pri":3', (sim) => sim.addTask({ node: 'elm', type: 'vzdump', exitStatus: 'job errors' })],
])('%s shows %s only once it is planted', async (path, sign, plant) => {
  const { sim, call } = await startBench();
  const healthy = await call('GET', path);
  expect(healthy.status).toBe(200);
  expect(healthy.body).not.toContain(sign);
  plant(sim);
  expect((await call('GET', path)).body).toContain(sign);
});

it.each([
  [8, 70],
  [9, 1440],
] as const)('gives a day of metrics on %i in %i rows', async (version, rows) => {
  const { call } = await startBench({ version });
  for (const owner of ['/nodes/oak', WEB]) {
    const { data } = await call('GET', `${owner}/rrddata?timeframe=day`);
    expect([data.length, 'pressurecpusome' in data[0]]).toEqual([rows, version === 9]);
  }
});

it("shares a guest's files between the agent and its commands, and loses one on a full disk", async () => {
  const { sim, call } = await startBench();
  await call('POST', `${WEB}/agent/file-write`, { file: '/tmp/new', content: 'text' });
  const { data } = await call('POST', `${WEB}/agent/exec`, {
    command: ['sh', '-c', 'mv /tmp/new /etc/motd && cat /etc/motd'],
  });
  expect((await call('GET', `${WEB}/agent/exec-status?pid=${data.pid}`)).data['out-data']).toBe('text');
  sim.guest(120).filesystemUse = 1;
  expect((await call('POST', `${WEB}/agent/file-write`, { file: '/etc/motd', content: 'x' })).status).toBe(500);
  expect([...sim.guest(120).files]).toEqual([['/etc/motd', Buffer.alloc(0)]]);
});
