import { getFilesystems } from '../../pve/api/agent.ts';
import type { GuestAddress } from '../../pve/request.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';

/** Read-only images and the kernel's own views have no free space by design. */
const ALWAYS_FULL =
  /^(erofs|squashfs|cramfs|romfs|composefs|iso9660|cd9660|udf|cdfs|fuse\.(snapfuse|squashfuse(_ll)?|erofsfuse|fuseiso|.*\.AppImage)|devfs|fdescfs|(lin)?(proc|sys)(fs)?|efivarfs)$/i;

export async function readFilesystems(
  context: Context,
  guest: GuestAddress,
): Promise<{ mount: string; used: number; total: number }[]> {
  const rows = await getFilesystems(context.api, guest, OPTIONAL_READ_MS);
  return rows.flatMap(({ mountpoint, type, 'used-bytes': used, 'total-bytes': total }) =>
    used === undefined || !total || ALWAYS_FULL.test(type ?? '') ? [] : [{ mount: mountpoint, used, total }],
  );
}
