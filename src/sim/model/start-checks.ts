import { fail } from '../common/errors.ts';
import type { Cluster } from './cluster.ts';
import type { SimGuest } from './guest.ts';
import { findVolume } from './inventory.ts';
import { parseProperties } from './property-string.ts';
import { disksOf } from './volumes.ts';

/** Fails as a start does for a missing hook script or bind mount, too many CPUs, or PCIe without its machine type. */
export function checkStartable(cluster: Cluster, { kind, vmid, config }: SimGuest, node: string): void {
  const { hookscript, sockets = 1, cores = 1, machine } = config;
  if (hookscript && !findVolume(cluster, String(hookscript), node))
    fail(`hookscript error for ${vmid} on pre-start: script '${hookscript}' does not exist`);
  if (kind === 'lxc') {
    if (disksOf(config).some(({ volid }) => cluster.node(node).absent.includes(volid)))
      fail(`startup for container '${vmid}' failed`);
    return;
  }
  const wantsPcie = Object.keys(config).some(
    (key) => key.startsWith('hostpci') && parseProperties(config[key]).pcie === '1',
  );
  if (wantsPcie && !String(machine).includes('q35')) fail('q35 machine model is not enabled');
  const { cpus } = cluster.node(node);
  if (Number(sockets) * Number(cores) > cpus) fail(`MAX ${cpus} vcpus allowed per VM on this node`);
}
