// @module-tag slow
import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

test('the homelab is one node on 8.4, with no corosync configuration and no Ceph', async () => {
  const lab = await startLab({ estate: 'homelab' });
  const read = async (path: string) => (await lab.ok('pve_api', { path })).data;
  expect(await read('/cluster/status')).toMatchObject([{ type: 'node', name: 'oak', nodeid: 0, local: 1 }]);
  expect(await read('/cluster/config/nodes')).toEqual([]);
  expect(await lab.error('pve_api', { path: '/cluster/ceph/status' })).toContain('binary not installed');
  expect((await lab.call('pve_status')).text).toMatch(/^standalone node, Proxmox VE 8\.4\.\d+\n/);
});

test('a migration on the only node is refused for that, and not for the devices of the guest', async () => {
  const lab = await startLab({ estate: 'homelab' });
  const text = await lab.error('pve_migrate', { vmid: 'gaming' });
  expect(text).toContain('oak is the only node');
  expect(text).not.toContain('hostpci0');
});

test('only three enterprise nodes have Ceph, and it can spare each of them', async () => {
  const lab = await startLab({ estate: 'enterprise' });
  for (const node of ['oak', 'yew'])
    expect(await lab.error('pve_api', { path: `/nodes/${node}/ceph/mon` })).toContain('binary not installed');
  for (const { vmid } of lab.sim.guests.values()) lab.sim.removeGuest(vmid);
  for (const node of ['elm', 'ash', 'fir'])
    expect(await lab.confirmed('pve_drain', { node, reboot: true, timeout: 600 })).toMatchObject({
      data: { status: 'done', rebooted: true },
    });
});

test('a template with linked clones is refused in the plan, but a selection of them all only warns', async () => {
  const lab = await startLab({ estate: 'homelab' });
  const { vmid } = await lab.ok('pve_clone', { vmid: 'tpl-deb' });
  const cause = `while linked clones use its disks: ${vmid}.`;
  expect(await lab.error('pve_destroy', { vmid: 'tpl-deb' })).toContain(cause);
  const { warnings } = await lab.ok('pve_destroy', { vmid: `vmid:${vmid},9000`, dry_run: true });
  expect(warnings).toContainEqual(expect.stringContaining(cause));
  await lab.confirmed('pve_destroy', { vmid });
  await lab.confirmed('pve_destroy', { vmid: 'tpl-deb' });
  expect(lab.sim.guests.has(9000)).toBe(false);
});
