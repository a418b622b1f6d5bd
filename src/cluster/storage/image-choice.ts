import { Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import { AUDIT } from '../../pve/privileges.ts';
import type { Context } from '../context.ts';
import { holdsAll, requirePrivileges } from '../permissions.ts';
import { rankStorages } from './choice.ts';
import { type ImageContent, type ImageStorage, readImageStorages } from './images.ts';

interface NamedImage {
  content: ImageContent;
  filename: string;
}

export function holds({ storage: { storage }, images }: ImageStorage, { content, filename }: NamedImage): boolean {
  return images.some(({ volid }) => volid === `${storage}:${content}/${filename}`);
}

/** Prefers a storage that has the file, then one with room, a shared one, and the first node's with most free space. */
export async function chooseImageStorage(
  context: Context,
  nodes: string[],
  file: NamedImage,
  wanted?: string,
  hasRoom: (each: ImageStorage) => boolean = () => true,
): Promise<ImageStorage> {
  const { imageStorages, gaps } = await readImageStorages(context, nodes, { contents: [file.content] });
  const candidates = imageStorages.filter(({ storage }) => storage.storage === (wanted ?? storage.storage));
  const ranked = rankStorages(
    candidates.map((each) => ({ ...each, avail: each.storage.avail })),
    (each) =>
      4 * Number(holds(each, file)) +
      2 * Number(hasRoom(each)) +
      Number(!!each.storage.shared) -
      nodes.indexOf(each.node) / nodes.length,
  );
  // The audit privilege is not required here, since Proxmox has already listed these storages.
  for (const imageStorage of ranked)
    if (await holdsAll(context, `/storage/${imageStorage.storage.storage}`, ['Datastore.AllocateTemplate']))
      return imageStorage;
  const best = ranked[0]?.storage.storage ?? wanted;
  await requirePrivileges(
    context,
    [best ? `/storage/${best}` : '/storage'],
    ['Datastore.AllocateTemplate', AUDIT.storage],
  );
  if (gaps.length > 0) throw new Failure('unreachable', `no storage for the file was found, but ${gaps.join(' ')}`);
  const others = [...new Set(imageStorages.map(({ storage }) => storage.storage))];
  const instead =
    others.length > 0
      ? `Give storage as one of: ${joinFirst(others)}.`
      : `Add ${file.content} to the content types of a file storage${file.content === 'import' ? ', which needs Proxmox VE 8.4 or later' : ''}.`;
  throw new Failure(
    'invalid_input',
    `no active storage${wanted ? ` named ${wanted}` : ''} on ${joinFirst(nodes)} takes ${file.content} content. ${instead}`,
  );
}
