import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import { parseBackupConfig } from '../../pve/backup-config.ts';
import type { GuestConfig } from '../../pve/guest-config.ts';
import { type GuestAddress, path } from '../../pve/request.ts';
import { guestOfBackup, type Store, searchBackups, takesBackups } from '../backups.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { label } from '../guest.ts';
import { describeSilence, type Inventory, type ListedGuest, readInventory } from '../inventory.ts';
import { requirePrivileges } from '../permissions.ts';
import { candidateNodes } from '../shelves.ts';
import { readStorages, type Storage } from '../storage.ts';

/** What all restores of one call choose from. */
export interface Survey {
  inventory: Inventory;
  /** Of the nodes that answer, those with the most free memory first. */
  storagesOn: Map<string, Storage[]>;
}

/** A backup that is to be restored. */
export interface Archive extends Pick<GuestAddress, 'vmid' | 'type'> {
  volid: string;
  ctime?: number;
  config: GuestConfig;
  /** The nodes that can read it. */
  nodes: string[];
  /** The guest that has its id today. */
  original?: ListedGuest;
}

export async function surveyCluster(context: Context, exactStates: boolean): Promise<Survey> {
  const inventory = await readInventory(context, { ask: 'all', exactStates });
  const nodes = candidateNodes(inventory, undefined).filter((node) => !inventory.silent.has(node));
  const answers = await Promise.all(nodes.map((node) => attempt(readStorages(context, node, OPTIONAL_READ_MS))));
  const storagesOn = new Map<string, Storage[]>();
  for (const [index, node] of nodes.entries()) {
    const storages = answers[index];
    if (Array.isArray(storages)) storagesOn.set(node, storages);
    else inventory.silent.set(node, 'does not list its storages');
  }
  return { inventory, storagesOn };
}

/** Each backup storage with the nodes that see the same content on it. A shared one is listed once. */
function backupStores({ storagesOn }: Survey): (Store & { nodes: string[] })[] {
  const stores = new Map<string, Store & { nodes: string[] }>();
  for (const [node, storages] of storagesOn) {
    for (const { storage, shared, active } of storages.filter(takesBackups)) {
      const key = shared ? storage : `${storage}@${node}`;
      const nodes = [...(stores.get(key)?.nodes ?? []), ...(active === false ? [] : [node])];
      stores.set(key, { storage, node: nodes[0] ?? node, nodes });
    }
  }
  return [...stores.values()];
}

export function ownerOf(volid: string): number {
  const owner = guestOfBackup(volid);
  if (owner) return owner.vmid;
  throw new Failure(
    'invalid_input',
    `backup ${quote(volid)} is not the volume id of a guest's backup, such as nas:backup/vzdump-qemu-120-2025_01_31-02_00_00.vma.zst. pve_list with kind backups shows them; vmid takes a guest's newest.`,
  );
}

/** The backup `volid` of guest `vmid`, or else its newest on any node. */
export async function findArchive(context: Context, survey: Survey, vmid: number, volid?: string): Promise<Archive> {
  const { inventory } = survey;
  const original = inventory.guests.find((guest) => guest.vmid === vmid);
  const owner = label(original ?? { vmid });
  const named = volid?.split(':')[0];
  await requirePrivileges(context, [`/vms/${vmid}`], ['VM.Backup']);
  if (named) await requirePrivileges(context, [`/storage/${named}`], ['Datastore.AllocateSpace']);
  const stores = backupStores(survey).filter(({ storage }) => storage === (named ?? storage));
  const { backups, gaps } = await searchBackups(context, stores, vmid);
  if (inventory.silent.size > 0)
    gaps.push(`${describeSilence(inventory)}, so backups on its own disks are out of reach.`);

  // An id that was recycled may still have backups of the other type.
  const fits = (id: string): boolean =>
    guestOfBackup(id) !== undefined && (!original || guestOfBackup(id)?.type === original.type);
  const found = backups.find((backup) => (volid ? backup.volid === volid : fits(backup.volid)));
  const type = found && guestOfBackup(found.volid)?.type;
  if (!found || !type) {
    const what = volid ? `the backup ${quote(volid)} was not found` : `no backup of ${owner} was found`;
    const next = gaps.length > 0 ? `, but ${gaps.join(' ')}` : '. pve_list with kind backups shows what there is.';
    throw new Failure('not_found', what + next);
  }
  if (!volid) for (const gap of gaps) context.warn(`a newer backup may exist: ${gap}`);
  if (found.verification?.state === 'failed') {
    if (!volid)
      throw new Failure(
        'conflict',
        `the newest backup of ${owner}, ${found.volid}, failed its verification. Give backup to choose an older one, or to try this one.`,
      );
    context.warn(`${volid} failed its verification, so it may be damaged.`);
  }
  const file = await context.api.get(path`/nodes/${found.node}/vzdump/extractconfig`, z.string(), {
    volume: found.volid,
  });
  const holders = backups.filter((backup) => backup.volid === found.volid);
  const nodes = stores.flatMap((store) =>
    holders.some(({ node, storage }) => node === store.node && storage === store.storage) ? store.nodes : [],
  );
  return { vmid, type, volid: found.volid, ctime: found.ctime, config: parseBackupConfig(file), nodes, original };
}
