import * as z from 'zod';
import { joinFirst } from '../../core/text.ts';
import { percent } from '../../core/units.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import type { Context } from '../context.ts';
import { askNodes } from '../gaps.ts';
import { readStorages } from '../storage/storage.ts';
import { type DefinedStorage, readDefinedStorages, type StorageScope } from '../storage/volumes.ts';
import { byField } from './rows.ts';

/** Sizes are bytes and `usage` is percent; only an active storage has them. */
export const storageRow = z.object({
  storage: z.string(),
  node: z.string().optional(),
  type: z.string(),
  shared: z.boolean().optional(),
  state: z.enum(['active', 'inactive', 'disabled', 'unknown']),
  usage: z.number().optional(),
  used: z.number().optional(),
  avail: z.number().optional(),
  total: z.number().optional(),
  content: z.array(z.string()),
});

export type StorageRow = z.infer<typeof storageRow>;

/** A shared storage is one row, and one more for each node that cannot reach it. */
function rowsOf(defined: DefinedStorage, reports: Map<string, Storage[]>): StorageRow[] {
  const { storage, type, shared, content } = defined;
  const row = (
    node: string | undefined,
    state: StorageRow['state'],
    { used, avail, total }: Partial<Storage> = {},
  ): StorageRow => ({
    storage,
    node,
    type,
    shared: shared || undefined,
    state,
    // Some types, such as iSCSI, report a size of 0.
    ...(total && used !== undefined ? { usage: percent(used / total), used, avail, total } : {}),
    content,
  });
  if (defined.disabled) return [row(undefined, 'disabled')];
  const perNode = defined.nodes.map((node) => {
    const report = reports.get(node)?.find((candidate) => candidate.storage === storage);
    return report?.active ? row(node, 'active', report) : row(node, report ? 'inactive' : 'unknown');
  });
  const active = shared && perNode.find(({ state }) => state === 'active');
  return active ? [{ ...active, node: undefined }, ...perNode.filter(({ state }) => state === 'inactive')] : perNode;
}

/** Lists the storages in scope, fullest first. */
export async function surveyStorages(context: Context, scope: StorageScope): Promise<StorageRow[]> {
  const [{ storages }, reports] = await Promise.all([
    readDefinedStorages(context, scope),
    askNodes(context, scope, 'storage use', (node) => readStorages(context, node)),
  ]);
  return storages.flatMap((defined) => rowsOf(defined, reports)).sort(byField('usage', true));
}

/** Works like `surveyStorages`, and warns of inactive storages. */
export async function readStorageRows(context: Context, scope: StorageScope): Promise<StorageRow[]> {
  const rows = await surveyStorages(context, scope);
  const inactive = rows.filter(({ state }) => state === 'inactive').map(({ storage, node }) => `${storage} on ${node}`);
  if (inactive.length > 0) context.warn(`inactive storage: ${joinFirst(inactive)}.`);
  return rows;
}
