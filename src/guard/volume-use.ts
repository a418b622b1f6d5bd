import * as z from 'zod';
import { mapLimited } from '../core/concurrency.ts';
import { attempt, Failure } from '../core/errors.ts';
import { type Disk, disksOf, guestConfig } from '../pve/guest-config.ts';
import { type GuestAddress, guestPath, path } from '../pve/request.ts';
import { flag, maybe, text } from '../pve/values.ts';
import { isBackup, ownersOf, volumeKey } from '../pve/volume-id.ts';
import { type Placed, readPlaces } from './guest-facts.ts';
import type { Judgement } from './judgement.ts';
import type { Reader } from './reader.ts';

const SKIP_AFTER_MS = 3000;

/** Something that could not be read, and that could hide a loss. */
export interface Doubt {
  /** A sentence of at most 120 characters, which leads the question. */
  text: string;
  /** The cause passes by itself, as a node's silence does and a missing privilege does not. */
  temporary: boolean;
}

const storages = z.array(z.object({ storage: text, shared: maybe(flag) }));
const snapshots = z.array(z.object({ name: text }));

async function useBy(reader: Reader, guest: Placed, volume: string, isOwner: boolean): Promise<string | undefined> {
  const names = isOwner ? (await reader.get(guestPath(guest, '/snapshot'), snapshots)).map(({ name }) => name) : [];
  const views = [
    { current: true },
    {},
    ...names.filter((name) => name !== 'current').map((snapshot) => ({ snapshot })),
  ];
  for (const view of views) {
    const config = await reader.get(guestPath(guest, '/config'), guestConfig, view);
    const held = [...disksOf(config), { key: 'vmstate', volume: String(config.vmstate ?? '') }];
    const disk = held.find((candidate) => volumeKey(candidate.volume) === volume);
    if (disk)
      return `guest ${guest.vmid} has it as ${disk.key}${'snapshot' in view ? ` in snapshot ${view.snapshot}` : ''}`;
  }
  return undefined;
}

/** Proxmox deletes a volume from under a guest without asking. */
export async function refuseVolumeInUse(
  reader: Reader,
  { node, volume }: { node: string; volume: string },
): Promise<void> {
  if (isBackup(volume)) return;
  const refuse = (why: string): Failure => new Failure('conflict', `the volume ${volume} was not deleted: ${why}`);
  const [guests, onNode] = await Promise.all([readPlaces(reader), reader.get(path`/nodes/${node}/storage`, storages)]);
  const isLocal = onNode.some(({ storage, shared }) => volume.startsWith(`${storage}:`) && !shared);
  const owners = ownersOf(volume);
  for (const vmid of owners.filter((owner) => !guests.some((guest) => guest.vmid === owner))) {
    const isFree = !((await attempt(reader.get('/cluster/nextid', z.unknown(), { vmid }))) instanceof Failure);
    if (!isFree) throw refuse(`it belongs to guest ${vmid}, which is hidden without VM.Audit and may use it.`);
  }
  await mapLimited(
    guests.filter((guest) => !isLocal || guest.node === node),
    8,
    async (guest) => {
      const use = await attempt(useBy(reader, guest, volume, owners.includes(guest.vmid)));
      if (use instanceof Failure) throw refuse(`whether guest ${guest.vmid} uses it cannot be read. ${use.message}`);
      if (use) throw refuse(`${use}. Remove it from the guest instead, with pve_configure unset.`);
    },
  );
}

/**
 * Proxmox frees a guest's volumes without looking whether another guest has one attached, as it may after a disk was
 * moved by hand. This reads every other guest's config, so it is done once for a plan, and skips those it cannot read.
 */
export async function refuseFreeingSharedDisks(
  reader: Reader,
  places: readonly Placed[],
  judgements: readonly Judgement[],
): Promise<Doubt[]> {
  const disksHeldBy = async (guest: GuestAddress): Promise<Disk[]> => {
    const config = await attempt(
      reader.get(guestPath(guest, '/config'), guestConfig, { current: true }, SKIP_AFTER_MS),
    );
    return config instanceof Failure ? [] : disksOf(config);
  };
  const freed = new Map<string, GuestAddress>();
  await mapLimited(judgements, 8, async ({ address, frees }) => {
    for (const { key, volume } of address && frees ? await disksHeldBy(address) : []) {
      const isFreed = address && (frees === 'all' || frees?.includes(key)) && ownersOf(volume).includes(address.vmid);
      if (isFreed) freed.set(volumeKey(volume), address);
    }
  });
  const [first] = freed.values();
  if (!first) return [];
  const known = await reader.get(path`/nodes/${first.node}/storage`, storages);
  const reaches = (guest: Placed, volume: string): boolean =>
    freed.get(volume)?.node === guest.node ||
    !known.some(({ storage, shared }) => volume.startsWith(`${storage}:`) && !shared);
  const deleted = new Set(judgements.flatMap(({ address, frees }) => (frees === 'all' ? address?.vmid : [])));
  const others = places.filter(
    (guest) => !deleted.has(guest.vmid) && [...freed.keys()].some((volume) => reaches(guest, volume)),
  );
  await mapLimited(others, 8, async (guest) => {
    for (const { key, volume } of await disksHeldBy(guest)) {
      const owner = freed.get(volumeKey(volume));
      if (!owner || owner.vmid === guest.vmid || !reaches(guest, volumeKey(volume))) continue;
      throw new Failure(
        'conflict',
        `this would delete ${volume} of guest ${owner.vmid}, which guest ${guest.vmid} has as ${key}. Detach it there, or reassign it with move_disk.`,
      );
    }
  });
  return [];
}
