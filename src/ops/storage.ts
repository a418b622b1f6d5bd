import * as z from 'zod';
import { path } from '../pve/request.ts';
import { flag, maybe, numeric, splitList, text } from '../pve/values.ts';
import type { Context } from './context.ts';

const storages = z.array(
  z.object({
    storage: text,
    type: text,
    content: text.transform(splitList),
    shared: maybe(flag),
    active: maybe(flag),
    enabled: maybe(flag),
    avail: maybe(numeric),
  }),
);

export type Storage = z.infer<typeof storages>[number];

/** The storages enabled on a node, as far as the login may use or see them. */
export async function readStorages({ api }: Context, node: string, withinMs?: number): Promise<Storage[]> {
  const rows = await api.get(path`/nodes/${node}/storage`, storages, {}, withinMs);
  return rows.filter((row) => row.enabled !== false).sort((a, b) => a.storage.localeCompare(b.storage));
}

export const DISK_CONTENT = { vm: 'images', container: 'rootdir' } as const;
