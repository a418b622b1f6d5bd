import { tiesOf } from '../../../cluster/placement/obstacles.ts';
import { joinFirst } from '../../../core/text.ts';
import type { StorageDefinition } from '../../../pve/api/storage.ts';
import { type Disk, disksOf, type GuestConfig } from '../../../pve/guest-config.ts';
import type { SnapshotVolumes } from '../../../pve/node-commands/output.ts';
import { parseProperties } from '../../../pve/property-string.ts';

/** What a guest's config says that it needs, and what of that went down with its node. */
export interface Needs {
  /** The storages that its next node must have. */
  storages: string[];
  /** The storages that the login may not see, so that it is unknown whether they are shared. */
  hidden: string[];
  /** Its disks on the dead node's own storages. It cannot run without a replica of each. */
  local: Disk[];
  hasSharedDisks: boolean;
  /** Why it may do harm on another node. It moves all the same to a node that the caller names. */
  risks: string[];
  /** What to know or do before it is started. */
  notes: string[];
}

/** Under these locks, the disks may be half written, or a copy may run on another node. */
const RISKY_LOCKS = /^(migrate|create|clone|rollback|destroyed|disk)$/;

const named = (disks: readonly Disk[]): string => joinFirst(disks.map(({ key, volume }) => `${key} (${volume})`));

export function needsOf(
  { vmid, node, type }: { vmid: number; node: string; type: 'vm' | 'container' },
  config: GuestConfig,
  snapshots: SnapshotVolumes,
  definitions: readonly StorageDefinition[],
): Needs {
  const disks = disksOf(config);
  const isShared = ({ storage }: Pick<Disk, 'storage'>): boolean | undefined =>
    definitions.find((definition) => definition.storage === storage)?.shared;
  const having = (role: Disk['role'], shared: boolean | undefined): Disk[] =>
    disks.filter((disk) => disk.storage && disk.role === role && isShared(disk) === shared);
  const storagesOf = (some: readonly Disk[]): string[] => [...new Set(some.flatMap(({ storage }) => storage ?? []))];

  const [media, unused] = [having('cdrom', false), having('unused', false)];
  const ties = tiesOf(config, disks, []);
  const mapped = Object.keys(config).filter(
    (key) =>
      /^virtiofs\d/.test(key) || (/^(hostpci|usb)\d/.test(key) && parseProperties(`${config[key]}`).has('mapping')),
  );
  // A disk that it still has is shared, or comes with its replica.
  const isLeft = (volume: string): boolean =>
    !isShared({ storage: volume.split(':')[0] }) && !having('data', false).some((disk) => disk.volume === volume);
  const broken = [...snapshots].flatMap(([name, volumes]) => (volumes.some(isLeft) ? name : []));
  const lock = config.lock?.toString();
  const unlock = `clear that with ${type === 'vm' ? 'qm' : 'pct'} unlock ${vmid} on its new node`;
  const some = (...texts: (string | false | undefined)[]): string[] => texts.flatMap((text) => text || []);
  return {
    // Proxmox makes a cloud-init drive anew at each start, so only its storage is needed.
    storages: storagesOf(disks.filter((disk) => disk.role !== 'unused' && !media.includes(disk))),
    hidden: storagesOf(having('data', undefined)),
    local: having('data', false),
    hasSharedDisks: having('data', true).length > 0,
    risks: some(
      ties.length > 0 &&
        `it uses ${joinFirst(ties)} of ${node}, and on another node would get whatever has that name there; change that with pve_configure before it starts`,
      lock &&
        RISKY_LOCKS.test(lock) &&
        `it is locked (${lock}), so its disks may be half written${lock === 'migrate' ? ", or a copy may run on the migration's target" : ''}; check that, and ${unlock}`,
    ),
    notes: some(
      lock === 'suspended' && 'it is hibernated, and can resume only if its saved memory is within reach',
      lock && lock !== 'suspended' && !RISKY_LOCKS.test(lock) && `it stays locked (${lock}); ${unlock}`,
      media.length > 0 && `${named(media)} stays on ${node}; eject that with pve_configure, or it may not start`,
      unused.length > 0 && `the data of ${named(unused)} stays on ${node}, unless it was replicated`,
      broken.length > 0 && `it may not roll back to ${joinFirst(broken)}, whose volumes are on the storage of ${node}`,
      mapped.length > 0 && `it starts only if the mapping of ${joinFirst(mapped)} has an entry for its new node`,
    ),
  };
}
