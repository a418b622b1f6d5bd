import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

test("a guest, the list and a question all find a backup on shared storage that the guest's node cannot list", async () => {
  const { ok, sim } = await startLab();
  sim.storage('nas').inactiveOn = ['oak'];
  const { last_backup } = await ok('pve_guest', { vmid: 120 });
  expect(last_backup).toMatch(/^\d{4}-/);
  expect((await ok('pve_list', { select: 'vmid:120 backup_age:<3d' })).items).toHaveLength(1);
  const { plan } = await ok('pve_destroy', { vmid: 120, stop: true, dry_run: true });
  expect(JSON.stringify(plan)).toContain('its last backup is 24h old');
});
