import type { Simulator } from '../../../src/sim/index.ts';
import { startLab } from '../../support/lab.ts';

export const GIB = 2 ** 30;

type Spec = Partial<Parameters<Simulator['addGuest']>[0]>;

/** Leaves the nodes without guests, each with 100 GiB of which 5 are in use, so that a GiB is a point. */
export function clear(sim: Simulator) {
  for (const { vmid } of sim.guests.values()) sim.removeGuest(vmid);
  for (const node of sim.nodes.values())
    Object.assign(node, { memoryTotal: 100 * GIB, memoryUsed: 5 * GIB, arc: 0, cpu: 0.02, loadChanges: [] });
}

/** A guest on shared storage that uses all of its `gib`, and `cores` of its 8. */
export function plant(sim: Simulator, vmid: number, node: string, gib: number, more: Spec & { cores?: number } = {}) {
  const { cores = 0, config, ...spec } = more;
  return sim.addBusyGuest(
    { vmid, name: `app-${vmid}`, node, storage: 'ceph', ...spec, config: { memory: gib * 1024, cores: 8, ...config } },
    { memory: 1, cpu: cores / 8 },
  );
}

export async function startEmptyLab(options?: Parameters<typeof startLab>[0]) {
  const lab = await startLab(options);
  clear(lab.sim);
  return {
    ...lab,
    add: (vmid: number, node: string, gib: number, more?: Parameters<typeof plant>[4]) =>
      plant(lab.sim, vmid, node, gib, more),
    /** The moves of a dry run, as `301 elm`. */
    async planned(args = {}) {
      return movesIn(await lab.ok('pve_balance', { ...args, dry_run: true }));
    },
    nodeOf: (vmid: number) => lab.sim.guest(vmid).node,
  };
}

export function movesIn({ plan }: { plan: { vmid?: number; after?: string }[] }) {
  return plan.flatMap(({ vmid, after }) => (vmid ? `${vmid} ${after}` : []));
}
