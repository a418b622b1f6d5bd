import type { EstateName, Simulator } from '../../../src/sim/index.ts';

/** The seeds up to this one all use the default estate, on which they are known to catch the planted bugs. */
export const LAST_DEFAULT_SEED = 200;

/** Where the calls and the faults of a sequence find what they need. */
interface Layout {
  /** A storage for disks on every node. */
  local: string;
  /** Another storage for disks. */
  spare: string;
  /** A storage that keeps all backups. */
  backups: string;
  /** The nodes that are drained, and that can be further hosts. */
  others: string[];
  /** New guests get ids below this. */
  firstHighId: number;
  /** Adds what the intents need and the estate lacks. Returns the guests that get backups to prune. */
  extend(sim: Simulator): number[];
}

const LAYOUTS: Record<EstateName, Layout> = {
  default: {
    local: 'local-lvm',
    spare: 'ceph',
    backups: 'nas',
    others: ['elm', 'ash'],
    firstHighId: 120,
    extend(sim) {
      const config = { tags: 'test' };
      sim.addGuest({ vmid: 140, name: 'ha-a', node: 'elm', storage: 'ceph', state: 'running', ha: true, config });
      sim.addGuest({ vmid: 150, name: 'old-a', node: 'oak' });
      Object.assign(sim.guest(210).config, config);
      for (const vmid of [130, 150]) sim.addSnapshot(vmid, 'base');
      sim.addBackup({ vmid: 150, storage: 'nas', daysAgo: 1 });
      return [120, 130, 210];
    },
  },
  homelab: {
    local: 'local-zfs',
    spare: 'tank',
    backups: 'usb-backup',
    others: [],
    firstHighId: 150,
    extend(sim) {
      sim.storage('usb-backup').retention = undefined;
      for (const vmid of [104, 105, 107]) sim.guest(vmid).config.tags = 'test';
      sim.guest(102).config.tags = 'prod;smarthome';
      for (const vmid of [106, 108]) sim.addBackup({ vmid, storage: 'usb-backup', daysAgo: 1 });
      return [102, 103, 110];
    },
  },
  enterprise: {
    local: 'local-lvm',
    spare: 'nas',
    backups: 'pbs',
    others: ['elm', 'ash', 'fir', 'yew'],
    firstHighId: 200,
    extend(sim) {
      for (const vmid of [201, 302]) sim.addSnapshot(vmid, 'base');
      for (const vmid of [402, 403]) sim.addBackup({ vmid, storage: 'pbs', daysAgo: 1 });
      return [210, 250, 301];
    },
  },
};

export function estateOf(seed: number): EstateName {
  return seed <= LAST_DEFAULT_SEED || seed % 3 === 0 ? 'default' : seed % 3 === 1 ? 'homelab' : 'enterprise';
}

const estates = new WeakMap<Simulator, EstateName>();

export function layoutOf(sim: Simulator) {
  const estate = estates.get(sim);
  if (!estate) throw new Error('the estate has not been extended yet');
  return LAYOUTS[estate];
}

export function nodesOf({ nodes }: Simulator) {
  return [...nodes.keys()];
}

export function extendEstate(sim: Simulator, estate: EstateName) {
  estates.set(sim, estate);
  // Polls of healthy tasks would be most of the requests.
  Object.assign(sim.timings, {
    fullClone: 1200,
    backup: 1200,
    migrate: 1200,
    download: 800,
    shutdown: 800,
    start: 400,
  });
  const pruned = layoutOf(sim).extend(sim);
  sim.storage('local').retention = 'keep-last=3';
  for (const vmid of pruned) for (const daysAgo of [6, 5, 4]) sim.addBackup({ vmid, storage: 'local', daysAgo });
}
