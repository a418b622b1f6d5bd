import * as z from 'zod';
import { maybe, text } from '../../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';

const statusRows = z.array(z.object({ type: text, node: maybe(text), status: maybe(text) }));

/** The nodes in HA maintenance mode. */
export async function readMaintenance({ api }: Context): Promise<string[]> {
  const status = await api.get('/cluster/ha/status/current', statusRows, {}, OPTIONAL_READ_MS);
  return status.flatMap((row) =>
    row.type === 'lrm' && row.status?.includes('maintenance mode') ? (row.node ?? []) : [],
  );
}
