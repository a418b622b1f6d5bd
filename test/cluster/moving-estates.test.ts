import { expect, test } from 'vitest';
import { startLab, tokenEnv } from '../support/lab.ts';

const GIB = 2 ** 30;

test('without reason phrases, Ceph is still found on another node and stops a reboot', async () => {
  const { sim, ok, error } = await startLab({ estate: 'enterprise', version: 8 });
  sim.dropReasons();
  const reboot = { node: 'yew', reboot: true, dry_run: true };
  expect((await ok('pve_drain', reboot)).warnings).toBeUndefined();
  sim.cephChecks.OSD_DOWN = { severity: 'HEALTH_WARN', message: '1 osds down' };
  expect(await error('pve_drain', reboot)).toMatch(/^conflict: Ceph is at HEALTH_WARN/);
  sim.fault({ path: /ceph/, effect: { status: 500, reason: 'got timeout' }, times: Infinity });
  expect((await ok('pve_drain', reboot)).warnings.join()).toContain("Ceph's health unknown");
});

test('without reason phrases, Ceph is absent only for a login that sees the storages', async () => {
  const { sim, ok, connect } = await startLab({ estate: 'homelab' });
  sim.fault({ path: /ceph/, effect: { status: 500, reason: 'Internal Server Error' }, times: Infinity });
  sim.dropReasons();
  expect((await ok('pve_status')).ceph.health).toBe('none');
  const weak = await connect({ env: tokenEnv(sim, { '/': ['Sys.Audit', 'VM.Audit'] }) });
  expect((await weak.ok('pve_status')).warnings.join()).toContain('Ceph unknown');
});

test("a lone node starts a VM in the memory of ZFS's cache, and a container whose limit is not free", async () => {
  const { sim, ok, error } = await startLab({ estate: 'homelab' });
  const node = sim.node('oak');
  node.memoryUsed = node.memoryTotal - GIB;
  sim.refreshResources();
  const vm = { type: 'vm', name: 'new', start: true, dry_run: true };
  const all = { memory: node.memoryTotal / 2 ** 20 };
  expect((await ok('pve_create_guest', vm)).warnings.join()).toMatch(/may not fit.*of memory/);
  expect(await error('pve_create_guest', { ...vm, config: all })).toContain('no node has room');
  const container = { ...vm, type: 'container', image: 'debian-12-standard_12.7-1_amd64.tar.zst' };
  expect((await ok('pve_create_guest', { ...container, config: all })).warnings.join()).toContain('may not fit');
  expect(await error('pve_create_guest', { ...container, config: { memory: '4T' } })).toContain('no node has room');
});

test('a hibernated VM on a lone node is not sent to be resumed for a move', async () => {
  const { error } = await startLab({ estate: 'homelab' });
  expect(await error('pve_migrate', { vmid: 107 })).toContain('oak is the only node');
});

test('a node in maintenance mode takes no new guest when the others are short of memory', async () => {
  const { error } = await startLab({ estate: 'enterprise' });
  expect(await error('pve_provision', { from: 9000, name: 'big', memory: '240G' })).toMatch(
    /no node has room.*yew is in HA maintenance mode/,
  );
  expect(await error('pve_create_guest', { type: 'vm', name: 'new', storage: 'nowhere' })).not.toContain('maintenance');
});

async function startPair() {
  const lab = await startLab();
  const { sim } = lab;
  const both = { node: 'oak', state: 'running', storage: 'ceph', ha: true } as const;
  sim.addGuest({ ...both, vmid: 300, name: 'app', config: { memory: '2048' } });
  sim.addGuest({ ...both, vmid: 301, name: 'db', config: { memory: '8192' } });
  sim.haRules.push({ rule: 'pair', type: 'resource-affinity', affinity: 'positive', resources: 'vm:300,vm:301' });
  return lab;
}

test('a migration counts the memory of the guests that HA takes along, once', async () => {
  const { sim, ok, error } = await startPair();
  const leaveFree = (gibibytes: number) => {
    for (const node of sim.nodes.values()) node.memoryUsed = node.memoryTotal - gibibytes * GIB;
    sim.refreshResources();
  };
  leaveFree(9);
  expect(await error('pve_migrate', { vmid: 300 })).toContain('with db (301), which HA takes along, it needs 10G');
  leaveFree(11);
  const { plan, warnings } = await ok('pve_migrate', { vmid: 'vmid:300,301', target: 'ash', dry_run: true });
  expect({ steps: plan.length, warnings }).toEqual({ steps: 2, warnings: undefined });
});

test('a migration goes only where the guests that HA takes along can go', async () => {
  const { sim, ok, error, writes } = await startPair();
  sim.addStorage({ id: 'near', type: 'nfs', nodes: ['oak', 'elm'] });
  sim.guest(301).config.scsi1 = 'near:301/vm-301-disk-1.qcow2,size=1G';
  expect((await ok('pve_migrate', { vmid: 300, dry_run: true })).plan[0].after).toBe('elm');
  sim.guest(301).config.usb0 = 'host=1-2';
  expect(await error('pve_migrate', { vmid: 300, target: 'elm' })).toMatch(/would take db \(301\) along, but usb0/);
  expect(writes()).toEqual([]);
});

test('a VM without a firewall gets no warning about its connections', async () => {
  const { sim, connect } = await startLab();
  const { ok } = await connect({ env: tokenEnv(sim, { '/vms': ['PVEVMAdmin'] }) });
  const warnings = async () => (await ok('pve_migrate', { vmid: 120, target: 'elm', dry_run: true })).warnings.join();
  expect(await warnings()).toContain('open connections');
  sim.guest(120).config.net0 = 'virtio=02:00:00:00:01:20,bridge=vmbr0';
  expect(await warnings()).not.toContain('open connections');
});
