import * as z from 'zod';
import { path } from '../request.ts';
import { maybe, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

const zfsPoolRows = z.array(z.object({ name: text, health: text }));

const thinPoolRows = z.array(
  z.object({ lv: text, vg: text, metadata_size: maybe(numeric), metadata_used: maybe(numeric) }),
);

/** `wearout` is `N/A` for a disk that does not report it. */
const diskRows = z.array(
  z.object({ devpath: text, model: maybe(text), serial: maybe(text), health: maybe(text), wearout: maybe(text) }),
);

export function getZfsPools(api: Reader, node: string): Promise<z.infer<typeof zfsPoolRows>> {
  return api.get(path`/nodes/${node}/disks/zfs`, zfsPoolRows);
}

export function getThinPools(api: Reader, node: string): Promise<z.infer<typeof thinPoolRows>> {
  return api.get(path`/nodes/${node}/disks/lvmthin`, thinPoolRows);
}

export function getDisks(api: Reader, node: string, withinMs?: number): Promise<z.infer<typeof diskRows>> {
  return api.get(path`/nodes/${node}/disks/list`, diskRows, undefined, withinMs);
}
