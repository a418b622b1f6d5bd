import * as z from 'zod';
import type { GuestAddress } from '../../pve/request.ts';
import { maybe, numeric, text } from '../../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { askAgent } from './agent.ts';

const filesystemRows = z.array(
  z.object({ mountpoint: text, type: maybe(text), 'used-bytes': maybe(numeric), 'total-bytes': maybe(numeric) }),
);

export async function readFilesystems(
  context: Context,
  guest: GuestAddress,
): Promise<{ mount: string; used: number; total: number }[]> {
  const rows = await askAgent(context, guest, 'get-fsinfo', filesystemRows, OPTIONAL_READ_MS);
  return rows.flatMap(({ mountpoint, type, 'used-bytes': used, 'total-bytes': total }) =>
    // Read-only images are always full.
    used === undefined || !total || /^(squashfs|iso9660|udf|cdfs)$/i.test(type ?? '')
      ? []
      : [{ mount: mountpoint, used, total }],
  );
}
