import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { tally } from '../../core/text.ts';
import { getHaResource, getHaStatus } from '../../pve/api/ha.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { type Inventory, isOffline, type ListedGuest } from '../inventory.ts';

export const haHealth = z.object({ services: z.record(z.string(), z.int()), problems: z.array(z.string()) });

export async function readHa({ api }: Context): Promise<z.infer<typeof haHealth>> {
  const rows = await getHaStatus(api, OPTIONAL_READ_MS);
  const troubled = rows.filter(({ type, state = '', status }) =>
    type === 'service'
      ? /^(error|fence|recovery|freeze)$/.test(state)
      : /dead\?|unable|lost|maintenance|disarm/.test(status),
  );
  return {
    services: tally(rows.filter(({ type }) => type === 'service').map(({ state }) => state ?? 'unknown')),
    problems: troubled.map(({ type, status }) => `${type} ${status}`),
  };
}

/** What keeps HA from working on a node that has just booted. A node in maintenance mode keeps its guests frozen. */
export async function readHaTroubleOn({ api }: Context, node: string): Promise<string[]> {
  const rows = await getHaStatus(api, OPTIONAL_READ_MS);
  if (!rows.some(({ type }) => type === 'service')) return [];
  const here = rows.filter((row) => row.node === node);
  const isResting = here.some(({ type, status }) => type === 'lrm' && status.includes('maintenance mode'));
  const isTroubled = ({ type, state = '', status }: (typeof rows)[number]): boolean =>
    type === 'service'
      ? /^(fence|recovery)$/.test(state) || (state === 'freeze' && !isResting)
      : type === 'lrm' && /dead\?|unable|lost|(restart|shutdown) mode/.test(status);
  return here.filter(isTroubled).map(({ type, status }) => `${type} ${status}`);
}

/** HA moves a guest off a dead node unless it is in one of these states. */
export function awaitsRecovery({ ha }: ListedGuest): boolean {
  return ha !== undefined && !/^(ignored|disabled|error|freeze)$/.test(ha);
}

/** Whether HA is about to start a guest whose node has died. */
export async function willHaStart(context: Context, inventory: Inventory, guest: ListedGuest): Promise<boolean> {
  const { ha = '', node } = guest;
  if (!awaitsRecovery(guest) || !(isOffline(inventory, node) || /^(fence|recovery)$/.test(ha))) return false;
  const resource = await attempt(getHaResource(context.api, guest));
  // Reading the requested state needs Sys.Audit. Without it, only a guest that HA has stopped is known to stay so.
  if (resource instanceof Failure) return !/^(stopped|request_stop)$/.test(ha);
  return /^(started|enabled)$/.test(resource.state ?? 'started');
}
