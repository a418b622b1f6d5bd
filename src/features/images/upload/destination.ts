import type { Context } from '../../../cluster/context.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { onlineNodes } from '../../../cluster/placement/nodes.ts';
import { chooseImageStorage } from '../../../cluster/storage/image-choice.ts';
import type { ImageStorage } from '../../../cluster/storage/images.ts';
import { type Receiver, roomNeeded } from '../../../cluster/storage/upload-room.ts';
import { isAtLeast } from '../../../cluster/version.ts';
import { Failure } from '../../../core/errors.ts';
import type { UploadTarget } from '../../../jobs/upload.ts';

type Named = Pick<UploadTarget, 'content' | 'filename'>;

const SINCE: [extension: RegExp, major: number, minor: number, instead: string][] = [
  [/\.tar$/, 9, 1, 'Compress it with zstd or gzip first.'],
  [/\.ova$/, 8, 3, 'Update Proxmox first.'],
  [/\.(qcow2|raw|vmdk)$/, 8, 4, 'Update Proxmox first.'],
];

/** The connected node comes first, since a file for another is copied once more. */
export async function chooseDestination(
  context: Context,
  receiver: Receiver,
  file: Named & { size: number },
  wanted: { node?: string; storage?: string },
): Promise<ImageStorage> {
  for (const [extension, major, minor, instead] of SINCE)
    if (extension.test(file.filename) && !(await isAtLeast(context.api, major, minor)))
      throw new Failure(
        'invalid_input',
        `${file.filename} can be uploaded only to Proxmox VE ${major}.${minor} or later. ${instead}`,
      );
  const nodes = onlineNodes(await readInventory(context, { ask: 'none' }), wanted.node).sort(
    (a, b) => Number(b === receiver.node) - Number(a === receiver.node),
  );
  const hasRoom = ({ node, storage }: ImageStorage): boolean =>
    (storage.avail ?? Infinity) >= roomNeeded(receiver, node, storage, file.size);
  return chooseImageStorage(context, nodes, file, wanted.storage, hasRoom);
}
