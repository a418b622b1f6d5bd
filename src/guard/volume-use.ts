import * as z from 'zod';
import { mapLimited } from '../core/concurrency.ts';
import { attempt, Failure } from '../core/errors.ts';
import { disksOf, guestConfig } from '../pve/guest-config.ts';
import { guestPath, path } from '../pve/request.ts';
import { flag, maybe, text } from '../pve/values.ts';
import { isBackup, ownersOf, volumeKey } from '../pve/volume-id.ts';
import { type Placed, readPlaces } from './guest-facts.ts';
import type { Reader } from './reader.ts';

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
