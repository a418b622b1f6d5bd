import type { Cluster } from '../model/cluster.ts';
import { addGuest, addNodes } from '../model/estate.ts';
import type { Version } from '../model/roles.ts';
import { buildDefault } from './default.ts';
import { buildEnterprise } from './enterprise.ts';
import { buildHomelab } from './homelab.ts';
import { addEnterpriseUsers, addHomelabUsers } from './people.ts';

const FIRST_EXTRA_VMID = 10_000;

interface Estate {
  /** The release that it runs, unless a test asks for the other. */
  version: Version;
  /** Where extra guests get their disks. */
  storage: string;
  build(cluster: Cluster): void;
  addUsers?(cluster: Cluster): void;
}

export const ESTATES = {
  default: { version: 9, storage: 'local-lvm', build: buildDefault },
  homelab: { version: 8, storage: 'local-zfs', build: buildHomelab, addUsers: addHomelabUsers },
  enterprise: { version: 9, storage: 'local-lvm', build: buildEnterprise, addUsers: addEnterpriseUsers },
} satisfies Record<string, Estate>;

export type EstateName = keyof typeof ESTATES;

export function buildEstate(cluster: Cluster, name: EstateName, extraGuests: number, extraNodes = 0): void {
  const { storage, ...estate }: Estate = ESTATES[name];
  estate.build(cluster);
  estate.addUsers?.(cluster);
  addNodes(
    cluster,
    Array.from({ length: extraNodes }, (_, index) => `node-${cluster.nodes.size + index + 1}`),
  );
  const nodes = [...cluster.nodes.keys()];
  for (let index = 0; index < extraGuests; index++) {
    const vmid = FIRST_EXTRA_VMID + index;
    addGuest(cluster, {
      vmid,
      name: `guest-${vmid}`,
      node: nodes[index % nodes.length] ?? 'oak',
      kind: index % 4 === 3 ? 'lxc' : 'qemu',
      state: index % 5 === 4 ? 'stopped' : 'running',
      storage,
    });
  }
}
