import type { Context } from '../../../cluster/context.ts';
import { describeSilence, type Inventory } from '../../../cluster/inventory.ts';
import { privilegesOn, requirePrivileges } from '../../../cluster/permissions.ts';
import { onlineNodes } from '../../../cluster/placement/nodes.ts';
import { type ImageContent, imageContent, readImageStorages } from '../../../cluster/storage/images.ts';
import { looksLikeOci, readOciReference, requireOciSupport } from '../../../cluster/storage/oci.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import { getVolume } from '../../../pve/api/node-storage.ts';
import { AUDIT, USE } from '../../../pve/privileges.ts';
import type { GuestAddress } from '../../../pve/request.ts';

export interface Image {
  volid: string;
  content: ImageContent;
  /** The nodes that have it, the one with the most free memory first. */
  nodes: string[];
  /** The size of its file. */
  bytes?: number;
}

const fileOf = (volid: string): string => volid.slice(volid.lastIndexOf('/') + 1);

/** An exact name wins over the file that an OCI reference is pulled to, and over an ESXi guest's name in another case. */
function matching<T extends { volid: string; name?: string }>(files: readonly T[], wanted: string): T[] {
  const oci = readOciReference(wanted);
  const tests: ((file: T) => boolean)[] = [
    ({ volid, name }) => [volid, fileOf(volid), name].includes(wanted),
    ({ volid }) => !(oci instanceof Failure) && fileOf(volid) === oci.filename,
    ({ name }) => name?.toLowerCase() === wanted.toLowerCase(),
  ];
  return tests.map((test) => files.filter(test)).find((found) => found.length > 0) ?? [];
}

/** Finds an image by its volume id, file name, OCI reference or name on ESXi, on `node` if that is given. */
export async function findImage(context: Context, inventory: Inventory, name: string, node?: string): Promise<Image> {
  const isOci = looksLikeOci(name);
  if (name.includes('://') && !isOci)
    throw new Failure('invalid_input', 'image is a file on a storage, not a URL. Fetch it with pve_download first.');
  const storage = isOci ? undefined : /^([a-z][\w.-]*):/i.exec(name)?.[1];
  if (storage && !(await privilegesOn(context, `/storage/${storage}`)).has(USE.storage))
    await requirePrivileges(context, [`/storage/${storage}`], [AUDIT.storage]);
  const nodes = onlineNodes(inventory, node);
  const { imageStorages, gaps } = await readImageStorages(context, nodes, {
    contents: imageContent.options,
    storage,
    sources: true,
  });
  const files = imageStorages.flatMap((imageStorage) =>
    imageStorage.images.map(({ volid, name, size }) => ({ ...imageStorage, volid, name, size })),
  );
  const matches = matching(files, name);
  const volids = [...new Set(matches.map(({ volid }) => volid))];
  if (volids.length > 1)
    throw new Failure('ambiguous', `several images are named ${name}: ${joinFirst(volids)}. Give the volume id.`);
  const [match] = matches;
  if (match)
    return { volid: match.volid, content: match.content, bytes: match.size, nodes: matches.map((at) => at.node) };
  if (storage && imageStorages.length === 0 && gaps.length > 0)
    throw new Failure('unreachable', `whether ${quote(name)} exists is unknown: ${gaps.slice(0, 3).join(' ')}`);
  if (isOci) await requireOciSupport(context, nodes[0] ?? '');

  const seen = [...new Set(files.map(({ volid }) => volid))];
  const unseen = [...gaps, ...(!node && inventory.silent.size > 0 ? [`${describeSilence(inventory)}.`] : [])];
  throw new Failure(
    'not_found',
    [
      `no image ${quote(name)} is in the storages that this login may see on ${joinFirst(nodes)}.`,
      seen.length > 0 ? `There are: ${joinFirst(seen)}.` : [],
      unseen,
      `${node ? 'Omit node, or fetch' : 'Fetch'} it with pve_download${isOci ? ', as oci' : ''}.`,
    ]
      .flat()
      .join(' '),
  );
}

export function checkImageKind(context: Context, { volid, content }: Image, type: GuestAddress['type']): void {
  const makes = content === 'vztmpl' ? 'container' : 'vm';
  if (makes !== type)
    throw new Failure('invalid_input', `${volid} makes a ${makes}. Give that type, or another image.`);
  if (content === 'iso' && /\.img$/i.test(volid))
    context.warn(`${volid} is attached as a CD. If it is a cloud image, fetch it with pve_download instead.`);
}

/** The size of the disk that a cloud image holds, if Proxmox tells it. */
export async function readImageSize({ api }: Context, { volid }: Image, node: string): Promise<number | undefined> {
  const storage = volid.slice(0, volid.indexOf(':'));
  const found = await attempt(getVolume(api, node, storage, volid));
  return found instanceof Failure ? undefined : found.size;
}
