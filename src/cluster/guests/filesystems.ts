import { getFilesystems } from '../../pve/api/agent.ts';
import type { GuestAddress } from '../../pve/request.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';

export async function readFilesystems(
  context: Context,
  guest: GuestAddress,
): Promise<{ mount: string; used: number; total: number }[]> {
  const rows = await getFilesystems(context.api, guest, OPTIONAL_READ_MS);
  return rows.flatMap(({ mountpoint, type, 'used-bytes': used, 'total-bytes': total }) =>
    // Read-only images are always full.
    used === undefined || !total || /^(squashfs|iso9660|udf|cdfs)$/i.test(type ?? '')
      ? []
      : [{ mount: mountpoint, used, total }],
  );
}
