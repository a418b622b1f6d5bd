import { label } from '../../../cluster/guest.ts';
import type { ListedGuest } from '../../../cluster/inventory.ts';
import { Failure } from '../../../core/errors.ts';
import { haId } from '../../../pve/request.ts';

export function recoveryConflict(guest: ListedGuest): Failure {
  return new Failure(
    'conflict',
    `HA is about to start ${label(guest)} on another node, since ${guest.node} is down (HA state ${guest.ha}), so a restored copy would run beside it with older data. Wait a few minutes, and follow it with pve_diagnose. To restore all the same, give isolated, or first have HA leave it off: pve_api PUT /cluster/ha/resources/${haId(guest)} with state disabled.`,
  );
}
