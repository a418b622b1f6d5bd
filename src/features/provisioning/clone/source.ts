import type { Context } from '../../../cluster/context.ts';
import { type LiveGuest, label, readConfig, readSnapshots, refuseLocked, supports } from '../../../cluster/guest.ts';
import { requireDeviceAccess } from '../../../cluster/guests/device-access.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import { type Disk, disksOf, type GuestConfig } from '../../../pve/guest-config.ts';
import { USE } from '../../../pve/privileges.ts';

/** What is to be cloned: a guest as it is, or one of its snapshots. */
export interface Source {
  guest: LiveGuest;
  snapname?: string;
  config: GuestConfig;
  /** Unused disks are left out, since a clone does not get them. */
  disks: Disk[];
}

export async function readSource(context: Context, guest: LiveGuest, snapname?: string): Promise<Source> {
  // A container is locked while another clone of it runs; that one is waited for.
  refuseLocked(guest, guest.type === 'container' ? ['disk'] : []);
  if (snapname) {
    const names = (await readSnapshots(context, guest)).map(({ name }) => name);
    if (!names.includes(snapname)) {
      const choice = names.length > 0 ? `It has ${joinFirst(names)}.` : 'It has none; omit snapname.';
      throw new Failure('not_found', `${label(guest)} has no snapshot ${quote(snapname)}. ${choice}`);
    }
  }
  const config = await readConfig(context, guest, snapname);
  const disks = disksOf(config).filter((disk) => disk.role !== 'unused');
  const foreign = disks.find((disk) => disk.role === 'data' && !disk.storage);
  if (foreign) {
    throw new Failure(
      'invalid_input',
      `${label(guest)} cannot be cloned: ${foreign.key} is the host's ${foreign.volume}, not a volume. Detach it first.`,
    );
  }
  const source = { guest, snapname, config, disks };
  if (guest.type === 'vm') await requireHostAccess(context, source);
  return source;
}

async function requireHostAccess(context: Context, { guest, config, disks }: Source): Promise<void> {
  const name = label(guest);
  await requireDeviceAccess(context, name, config, 'clone');
  const drive = disks.find(({ volume }) => volume === 'cdrom');
  if (drive)
    await requirePrivileges(context, ['/'], ['Sys.Console'], `${name} has its node's CD drive as ${drive.key}. `);
  const { vmstatestorage } = config;
  if (vmstatestorage)
    await requirePrivileges(context, [`/storage/${vmstatestorage}`], [USE.storage], `${name} has a vmstatestorage. `);
}

export function storagesOf(disks: readonly Disk[]): string[] {
  return [...new Set(disks.flatMap((disk) => disk.storage ?? []))];
}

export async function refuseImpossibleCopy(context: Context, source: Source): Promise<void> {
  const { guest, snapname, config, disks } = source;
  if (guest.state !== 'stopped' && !snapname && (guest.type === 'container' || 'tpmstate0' in config)) {
    const what = guest.type === 'container' ? 'a running container' : 'a running VM with a TPM';
    throw new Failure(
      'conflict',
      `${label(guest)} is ${what}, which Proxmox clones only from a snapshot. Give snapname, or shut it down first.`,
    );
  }
  if (guest.type === 'vm' && !(await supports(context, guest, 'copy', snapname))) {
    const [what, instead] = snapname
      ? ['a snapshot', 'Omit snapname to clone its present state.']
      : ['its disks', 'Move them to another storage first.'];
    throw new Failure(
      'invalid_input',
      `${label(guest)} is on ${joinFirst(storagesOf(disks))}, which cannot copy ${what}. ${instead}`,
    );
  }
}
