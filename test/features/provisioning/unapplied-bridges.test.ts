import { expect, test } from 'vitest';
import { startLab } from '../../support/lab.ts';

const VM = { type: 'vm', name: 'new', bridge: 'vmbr9' };
const UNMADE = /vmbr9 does not exist on oak until its network edits are applied/;

/** vmbr9 runs on elm, and is only an unapplied edit on oak. */
async function withUnappliedBridge() {
  const lab = await startLab();
  lab.sim.node('elm').network.push({ iface: 'vmbr9', type: 'bridge' });
  lab.sim.node('oak').network.push({ iface: 'vmbr9', type: 'bridge', active: 0 });
  lab.sim.node('oak').networkChanges = '@@ -9,0 +9,3 @@\n+auto vmbr9\n+iface vmbr9 inet manual\n+\tbridge-ports none\n';
  const config = { net0: 'virtio=BC:24:11:00:07:77,bridge=vmbr9' };
  const addGuest = (node: string) => lab.sim.addGuest({ vmid: 777, name: 'lab', node, storage: 'ceph', config });
  return { ...lab, addGuest };
}

test('no guest is created on a bridge that does not exist yet', async () => {
  const { ok, error } = await withUnappliedBridge();
  expect(await error('pve_create_guest', { ...VM, node: 'oak' })).toMatch(UNMADE);
  expect(await ok('pve_create_guest', VM)).toMatchObject({ node: 'elm' });
});

test('no guest moves to it', async () => {
  const { call, addGuest, writes } = await withUnappliedBridge();
  addGuest('elm');
  expect((await call('pve_migrate', { vmid: '777', target: 'oak' })).text).toMatch(UNMADE);
  expect(writes()).toEqual([]);
});

test('diagnosis names it as an obstacle to a start', async () => {
  const { call, addGuest } = await withUnappliedBridge();
  addGuest('oak');
  expect((await call('pve_diagnose', { vmid: '777' })).text).toMatch(UNMADE);
});

test('a bridge that is only edited counts, and one that is to go is refused as such', async () => {
  const { ok, error, sim } = await startLab();
  sim.node('oak').networkChanges =
    '@@ -1,2 +1,1 @@\n-iface vmbr0 inet manual\n+iface vmbr0 inet static\n-iface vmbr9 inet manual\n';
  expect(await error('pve_create_guest', { ...VM, node: 'oak' })).toMatch(/edits that remove vmbr9/);
  expect(await ok('pve_create_guest', { ...VM, bridge: 'vmbr0', node: 'oak' })).toMatchObject({ status: 'done' });
});
