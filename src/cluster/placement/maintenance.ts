import { getHaStatus } from '../../pve/api/ha.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';

/** The nodes in HA maintenance mode. */
export async function readMaintenance({ api }: Context): Promise<string[]> {
  const status = await getHaStatus(api, OPTIONAL_READ_MS);
  return status.flatMap((row) =>
    row.type === 'lrm' && row.status?.includes('maintenance mode') ? (row.node ?? []) : [],
  );
}
