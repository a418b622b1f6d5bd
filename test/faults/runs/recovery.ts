import type { Simulator } from '../../../src/sim/index.ts';
import { layoutOf } from './estates.ts';
import type { Intent, Scene } from './intents.ts';

/** Puts guests on shared disks on a node, and gives the call that recovers them once that node is dead. */
export function strandGuests({ sim, random }: Scene, node: string): Intent {
  const targets = [7001, 7002, 7003].slice(0, random.between(1, 3));
  for (const vmid of targets) {
    const kind = random.pick(['qemu', 'lxc'] as const);
    sim.addGuest({ vmid, name: `lost-${vmid}`, node, kind, state: 'running', storage: sharedStorage(sim) });
  }
  const apart = targets.length === 2 ? [`vmid:${targets.join()}`] : undefined;
  return {
    tool: 'pve_migrate',
    args: { vmid: `vmid:${targets.join()}`, recover: true, parallel: random.between(1, 3), apart },
    targets,
    holdsFor: (guest) => guest.node !== node && guest.state === 'stopped',
    holds: () => !apart || new Set(targets.map((vmid) => sim.guest(vmid).node)).size === targets.length,
  };
}

function sharedStorage(sim: Simulator) {
  return sim.storages.has('ceph') ? 'ceph' : layoutOf(sim).spare;
}
