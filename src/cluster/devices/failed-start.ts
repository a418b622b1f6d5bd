import { attempt, Failure } from '../../core/errors.ts';
import { ApiFailure, hasReason } from '../../pve/errors.ts';
import type { Context } from '../context.ts';
import { type GuestSummary, readConfig } from '../guest.ts';
import { readInventory } from '../inventory.ts';
import { NodeDevices } from './node-devices.ts';
import { type DeviceObstacle, deviceObstacles } from './obstacles.ts';

/** QEMU itself refuses a busy IOMMU group, and the task then gives only its exit code. */
const MAY_BE_A_DEVICE =
  /\b(PCI|USB|IOMMU|vfio|hostpci\d+|q35|mapping|mdev)\b|assigned more than once|mediated device|QEMU exited/i;

/** Adds to the error of a VM's start what is wrong with its devices, if anything is. */
export async function withDeviceCause(context: Context, guest: GuestSummary, failure: Failure): Promise<Failure> {
  if (guest.type !== 'vm' || !hasReason(failure, MAY_BE_A_DEVICE)) return failure;
  // The start has failed either way, so what cannot be read only leaves Proxmox's words as they are.
  const quiet: Context = { ...context, warn: () => {} };
  const look = async (): Promise<DeviceObstacle[]> => {
    const [inventory, config] = await Promise.all([
      readInventory(quiet, { exactStates: true, probe: (node) => node === guest.node }),
      readConfig(quiet, guest),
    ]);
    return deviceObstacles(quiet, new NodeDevices(quiet, inventory, guest.node), { vmid: guest.vmid, config });
  };
  const found = await attempt(look());
  if (found instanceof Failure || found.length === 0) return failure;
  const remedies = new Set(found.flatMap(({ remedy }) => remedy ?? []));
  const cause = [`${found.map(({ seen }) => seen).join('; ')}.`, ...remedies].join(' ');
  const { code, message, delivery, reason, status } = failure;
  return new ApiFailure(code, `${message}\nIts devices keep it from starting: ${cause}`, delivery, reason, status);
}
