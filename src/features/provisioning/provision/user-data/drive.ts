import { type GuestSummary, label, readConfig } from '../../../../cluster/guest.ts';
import { attempt, Failure } from '../../../../core/errors.ts';
import { type Job, once } from '../../../../jobs/job.ts';
import { slot } from '../../../../jobs/slot.ts';
import { bytesInMemory, uploadFile } from '../../../../jobs/upload.ts';
import { wasSent, write } from '../../../../jobs/write.ts';
import { updateConfigRequest } from '../../../../pve/api/guest-changes.ts';
import { cidataDriveOf, cidataSetting } from '../../../../pve/cidata.ts';
import { disksOf, type GuestConfig, nameIn } from '../../../../pve/guest-config.ts';
import type { ApiRequest } from '../../../../pve/request.ts';
import {
  type CidataIso,
  cidataIso,
  cidataNameFor,
  deleteCidata,
  describeStaying,
  isStored,
} from '../../../guests/destroy/index.ts';
import type { CidataWork } from './plan.ts';

const ISO = slot('cidata/iso', cidataIso);
const UPLOAD = 'cidata/upload';

/** The call's arguments that go into the ISO, and that the job does not store. */
export type Secrets = () => { text: string; password?: string };

const fileNameOf = ({ volume }: CidataIso): string => volume.slice(volume.lastIndexOf('/') + 1);

/** Cloud-init runs its first boot once for each instance id. */
export function instanceIdOf(job: Job): string | undefined {
  const iso = job.recall(ISO);
  return iso && fileNameOf(iso).replace(/\.iso$/, '');
}

async function setMedium(
  job: Job,
  guest: GuestSummary,
  { drive }: CidataWork,
  volume: string,
  name: string,
): Promise<void> {
  const holdsIt = (config: GuestConfig): boolean =>
    disksOf(config).some((disk) => disk.key === drive && disk.volume === volume);
  const request = async (): Promise<ApiRequest> => {
    const config = await readConfig(job, guest);
    const iso = job.recall(ISO)?.volume;
    if (volume === 'none' && !holdsIt(config) && cidataDriveOf(config)?.volume !== iso)
      throw new Failure('conflict', `someone has changed ${drive} meanwhile.`);
    // Cloud-init would read either of two discs with the same label.
    const others = disksOf(config).filter(
      ({ key, role }) =>
        volume !== 'none' && key !== drive && (role === 'cloudinit' || key === cidataDriveOf(config)?.key),
    );
    const removed = others.map(({ key }) => key).join(',') || undefined;
    return updateConfigRequest(guest, { [drive]: cidataSetting(volume), delete: removed });
  };
  const words = `${label(guest)}: ${volume === 'none' ? 'eject' : 'insert'} the ISO with its user_data`;
  const tookEffect = async (): Promise<boolean> => holdsIt(await readConfig(job, guest));
  await write(job, name, { request, at: guest, volumes: [volume], tookEffect, doing: words, did: words });
}

/** Builds the ISO from the VM's own config, which has its MAC addresses, and puts it in place of Proxmox's drive. */
export async function insertCidata(job: Job, guest: GuestSummary, work: CidataWork, secrets: Secrets): Promise<void> {
  const { node, vmid } = guest;
  const { storage } = work;
  const iso = await once(job, ISO, async () => ({
    node,
    storage,
    volume: `${storage}:iso/${cidataNameFor(vmid, await readConfig(job, guest))}`,
  }));
  await uploadFile(job, UPLOAD, { node, storage, content: 'iso', filename: fileNameOf(iso) }, async () => {
    const { text, password } = secrets();
    const { buildCidata, parseUserData } = await import('./builder.ts');
    const config = await readConfig(job, guest);
    const wishes = { name: nameIn(config) ?? '', config, password };
    return bytesInMemory(buildCidata(parseUserData(text), wishes, instanceIdOf(job) ?? '', work.dns));
  });
  await setMedium(job, guest, work, iso.volume, 'cidata/insert');
}

/** An ISO that the job could not remove. */
export interface Staying {
  volume: string;
  words: string;
}

function staying(iso: CidataIso, why: string | undefined): Staying | undefined {
  return why ? { volume: iso.volume, words: describeStaying(iso, why) } : undefined;
}

/** Ejects and deletes the ISO of a running VM. `whyNot` is a reason to leave it in the drive. */
export async function removeCidata(
  job: Job,
  guest: GuestSummary,
  work: CidataWork,
  whyNot: string | undefined,
): Promise<Staying | undefined> {
  const iso = job.recall(ISO);
  if (!iso) return undefined;
  const inDrive = `It is still in ${work.drive}; eject it before you delete it, or ${label(guest)} cannot start.`;
  if (whyNot) return staying(iso, `${whyNot} ${inDrive}`);
  const refusal = await attempt(setMedium(job, guest, work, 'none', 'cidata/eject'));
  if (refusal instanceof Failure) return staying(iso, `ejecting it failed: ${refusal.message} ${inDrive}`);
  return staying(iso, work.whyUndeletable ?? (await deleteCidata(job, iso)));
}

/** Deletes the ISO of a VM that failed and is gone. A VM that was kept needs it to start. */
export async function cleanUpCidata(job: Job, work: CidataWork, isGone: boolean): Promise<string | undefined> {
  const iso = job.recall(ISO);
  if (!iso || !wasSent(job, UPLOAD) || (await attempt(isStored(job, iso))) === false) return undefined;
  const why = isGone ? (work.whyUndeletable ?? (await deleteCidata(job, iso))) : 'the guest was kept.';
  return staying(iso, why)?.words;
}
