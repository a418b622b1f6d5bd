import { expect } from 'vitest';
import { offerKernel } from '../../../src/sim/model/packages.ts';
import { type Lab, startLab } from '../../support/lab.ts';

export const TIMEOUT = 3600;

export const placesOf = ({ sim }: Lab) =>
  Object.fromEntries([...sim.guests.values()].map(({ vmid, node, state }) => [vmid, `${node} ${state}`]));

export const rebootsOf = ({ writes }: Lab) =>
  writes(/^\/nodes\/\w+\/status$/).flatMap(({ path, accepted }) => (accepted ? (path.split('/')[2] ?? []) : []));

export const hasNoout = ({ sim }: Lab) => sim.cephChecks.OSDMAP_FLAGS !== undefined;

export const inMaintenance = ({ sim }: Lab) =>
  [...sim.nodes.values()].flatMap(({ name, maintenance }) => (maintenance ? name : []));

/** Sees every guest that stops, and judges the cluster each time that a node goes down. */
export function watch(lab: Lab) {
  const { sim } = lab;
  const seen = { stopped: new Set<number>(), faults: [] as string[], withoutNoout: [] as string[] };
  const onChange = <T extends object, K extends keyof T>(subject: T, key: K, changed: (now: T[K]) => void) => {
    let value = subject[key];
    const set = (next: T[K]) => {
      const isNew = next !== value;
      value = next;
      if (isNew) changed(next);
    };
    Object.defineProperty(subject, key, { get: () => value, set, enumerable: true });
  };
  for (const guest of sim.guests.values())
    onChange(guest, 'state', (state) => state === 'stopped' && seen.stopped.add(guest.vmid));
  const nodes = [...sim.nodes.values()];
  for (const node of nodes)
    onChange(node, 'online', (online) => {
      if (online) return;
      const down = nodes.filter((each) => !each.online);
      if (down.length > 1) seen.faults.push(`${node.name} went down beside another node`);
      if (nodes.length > 1 && 2 * down.length >= nodes.length) seen.faults.push(`${node.name} took quorum with it`);
      if (node.cephOsds.length === 0) return;
      if (sim.cephChecks.PG_DEGRADED || sim.cephChecks.OSD_DOWN) seen.faults.push(`${node.name} stopped Ceph's I/O`);
      if (!hasNoout(lab)) seen.withoutNoout.push(node.name);
    });
  return seen;
}

/** Three nodes with Ceph. ash has a new kernel, a VM, an HA guest, a container, and a guest that cannot move. */
export async function busyLab(options: Parameters<typeof startLab>[0] = {}) {
  const lab = await startLab({ ssh: true, ...options, env: { PVE_CONFIRM: 'off', ...options.env } });
  const { sim } = lab;
  Object.assign(sim.timings, { nodeReboot: 8000, cephRecovery: 3000, ha: 1500, migrate: 1000 });
  sim.addGuest({ vmid: 131, name: 'ct', node: 'ash', kind: 'lxc', state: 'running' });
  sim.addGuest({ vmid: 132, name: 'gpu', node: 'ash', state: 'running', config: { hostpci0: '0000:01:00' } });
  sim.addGuest({ vmid: 133, name: 'ha', node: 'ash', state: 'running', storage: 'ceph', ha: true });
  sim.addGuest({ vmid: 134, name: 'off', node: 'ash' });
  offerKernel(sim.node('ash'), '6.17.4-1');
  return { ...lab, before: placesOf(lab), seen: watch(lab) };
}

export function expectRestored(lab: Awaited<ReturnType<typeof busyLab>>, reboots: string[]) {
  expect(placesOf(lab)).toEqual(lab.before);
  expect(rebootsOf(lab)).toEqual(reboots);
  expect([hasNoout(lab), inMaintenance(lab), lab.seen.faults]).toEqual([false, [], []]);
  expect([120, 130, 133].filter((vmid) => lab.seen.stopped.has(vmid))).toEqual([]);
}
