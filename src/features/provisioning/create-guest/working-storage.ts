import type { Context } from '../../../cluster/context.ts';
import { holdsAll, requirePrivileges } from '../../../cluster/permissions.ts';
import { rankStorages } from '../../../cluster/storage/choice.ts';
import { holdsImageFiles } from '../../../cluster/storage/formats.ts';
import { takesDisks } from '../../../cluster/storage/storage.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { USE } from '../../../pve/privileges.ts';
import type { NodeResources } from './node-resources.ts';

interface Extraction {
  volid: string;
  /** The OVA's size, which no file in it exceeds. Proxmox unpacks one disk at a time. */
  bytes: number;
  /** What the new disks take of each storage. */
  space: ReadonlyMap<string, number>;
  wanted?: string;
}

function noneOn({ node, storages }: NodeResources): Failure {
  const files = storages.filter((storage) => holdsImageFiles(storage) && storage.active !== false);
  const [roomiest] = rankStorages(files, () => 0);
  const remedy = roomiest
    ? `An administrator can allow that with: pvesm set ${roomiest.storage} --content ${[...roomiest.content, 'images'].join(',')}`
    : 'Add a directory or NFS storage with that content.';
  return new Failure(
    'invalid_input',
    `Proxmox unpacks an OVA on a file storage with images content, and this login sees none on ${node}. ${remedy}`,
  );
}

/** Chooses where Proxmox unpacks an OVA: its own storage if that has room, or else the one with the most. */
export async function chooseWorkingStorage(
  context: Context,
  site: NodeResources,
  { volid, bytes, space, wanted }: Extraction,
): Promise<string> {
  const able = site.storages.filter((storage) => holdsImageFiles(storage) && takesDisks(storage, 'vm'));
  if (able.length === 0) throw noneOn(site);
  const allowed = able.filter(({ storage }) => storage === (wanted ?? storage));
  if (allowed.length === 0)
    throw new Failure(
      'invalid_input',
      `import-working-storage ${quote(wanted)} is no file storage with images content on ${site.node}. Omit it, or give one of: ${joinFirst(able.map(({ storage }) => storage))}.`,
    );
  // The copy is made while the unpacked file still exists, and is at least as large.
  const needOn = (storage: string): number => bytes * (space.has(storage) ? 2 : 1);
  const roomy = rankStorages(
    allowed.filter(({ storage, avail = Infinity }) => avail >= needOn(storage)),
    ({ storage }) => Number(volid.startsWith(`${storage}:`)),
  ).map(({ storage }) => storage);
  for (const storage of roomy) if (await holdsAll(context, `/storage/${storage}`, [USE.storage])) return storage;
  if (roomy[0]) await requirePrivileges(context, [`/storage/${roomy[0]}`], [USE.storage], 'An OVA is unpacked first. ');
  const lacks = allowed.map(
    ({ storage, avail = 0 }) => `${storage} has ${formatSize(avail)} free and needs ${formatSize(needOn(storage))}`,
  );
  throw new Failure(
    'conflict',
    `no file storage on ${site.node} has room to unpack ${volid}: ${joinFirst(lacks)}. Free some space.`,
  );
}
