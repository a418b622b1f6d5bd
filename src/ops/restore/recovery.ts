import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { haId, path } from '../../pve/request.ts';
import { maybe, text } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { label } from '../guest.ts';
import { type Inventory, isOffline, type ListedGuest } from '../inventory.ts';

/** HA moves a guest off a dead node unless it is in one of these states. */
export function awaitsRecovery({ ha }: ListedGuest): boolean {
  return ha !== undefined && !/^(ignored|disabled|error|freeze)$/.test(ha);
}

/** Whether HA is about to start a guest whose node has died. */
export async function willHaStart(context: Context, inventory: Inventory, guest: ListedGuest): Promise<boolean> {
  const { ha = '', node } = guest;
  if (!awaitsRecovery(guest) || !(isOffline(inventory, node) || /^(fence|recovery)$/.test(ha))) return false;
  const resource = await attempt(
    context.api.get(path`/cluster/ha/resources/${haId(guest)}`, z.object({ state: maybe(text) })),
  );
  // The requested state takes Sys.Audit. Without it, only a guest that HA holds stopped is known to stay so.
  if (resource instanceof Failure) return !/^(stopped|request_stop)$/.test(ha);
  return /^(started|enabled)$/.test(resource.state ?? 'started');
}

export function recoveryConflict(guest: ListedGuest): Failure {
  return new Failure(
    'conflict',
    `HA is about to start ${label(guest)} on another node, since ${guest.node} is down (HA state ${guest.ha}), so a restored copy would run beside it with older data. Wait a few minutes, and follow it with pve_diagnose. To restore all the same, give isolated, or first have HA leave it off: pve_api PUT /cluster/ha/resources/${haId(guest)} with state disabled.`,
  );
}
