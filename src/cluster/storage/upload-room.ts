import { attempt, Failure } from '../../core/errors.ts';
import { formatSize } from '../../core/units.ts';
import { getClusterStatus, getNodes } from '../../pve/api/cluster.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { getNodeStatus } from '../../pve/api/nodes.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { uncheckedBy } from '../unchecked.ts';

/** Two readings of one filesystem's free space differ by what was written between them. */
const SAME_FREE_BYTES = 32 * 2 ** 20;

/** The node that takes our requests. An upload lands in its `/var/tmp`, and its task runs there. */
export interface Receiver {
  node?: string;
  /** Its root filesystem, or why that could not be read. */
  root: { avail: number; total: number } | Failure;
}

export async function readConnectedNode({ api }: Context): Promise<string | Failure> {
  const members = await attempt(getClusterStatus(api, OPTIONAL_READ_MS));
  const local = members instanceof Failure ? undefined : members.find((member) => member.local)?.name;
  if (local) return local;
  const [only, another] = await getNodes(api);
  if (only && !another) return only.node;
  return members instanceof Failure ? members : new Failure('failed', 'Proxmox does not say which node answers.');
}

export async function readReceiver(context: Context): Promise<Receiver> {
  const node = await readConnectedNode(context);
  if (node instanceof Failure) return { root: node };
  const status = await attempt(getNodeStatus(context.api, node, OPTIONAL_READ_MS));
  if (status instanceof Failure) return { node, root: status };
  return { node, root: status.rootfs ?? new Failure('failed', `${node} does not report its root filesystem.`) };
}

/** Datasets of one ZFS pool differ in size but share their free space, so that is what is compared. */
function sharesRoot({ node: receiving, root }: Receiver, node: string, { type, avail }: Storage): boolean {
  const isFolder = node === receiving && (type === 'dir' || type === 'btrfs');
  return isFolder && !(root instanceof Failure) && Math.abs((avail ?? Infinity) - root.avail) <= SAME_FREE_BYTES;
}

/** The free space that a storage needs. The temporary file is deleted only after it has been copied. */
export function roomNeeded(receiver: Receiver, node: string, storage: Storage, size: number): number {
  return sharesRoot(receiver, node, storage) ? 2 * size : size;
}

/** How a refusal names what is uploaded, and the ways out beside freeing space. */
export interface UploadWords {
  file: string;
  ifReceiverIsFull: string;
}

const LOCAL_FILE: UploadWords = {
  file: 'the file',
  ifReceiverIsFull: 'connect to another node, or use pve_download, which writes straight to the storage',
};

/** Refuses an upload that would fill a filesystem, which Proxmox would notice only after the transfer. */
export function checkUploadRoom(
  context: Context,
  receiver: Receiver,
  { node, storage }: { node: string; storage: Storage },
  size: number,
  { file, ifReceiverIsFull }: UploadWords = LOCAL_FILE,
): void {
  const { root } = receiver;
  if (root instanceof Failure) {
    const what = `the room in /var/tmp of the node that receives ${file}`;
    context.warn(`${what} was not checked: ${root.message}`, uncheckedBy(root, what));
  } else if (root.avail < size) {
    throw new Failure(
      'conflict',
      `${file} has ${formatSize(size)}, but every upload first lands in /var/tmp of ${receiver.node}, the node that this server connects to, which has ${formatSize(root.avail)} free. Free space there, ${ifReceiverIsFull}.`,
    );
  }
  const needed = roomNeeded(receiver, node, storage, size);
  if ((storage.avail ?? Infinity) >= needed) return;
  const why = needed > size ? ', twice its size, since it first lands in /var/tmp on the same filesystem' : '';
  throw new Failure(
    'conflict',
    `storage ${storage.storage} on ${node} has ${formatSize(storage.avail ?? 0)} free, and ${file} needs ${formatSize(needed)}${why}. Free space there, or give another storage or node.`,
  );
}
