import type { Check } from '../checks/check.ts';
import { checklist } from './checklist.ts';
import { qemu } from './qemu.ts';
import { refresh } from './refresh.ts';
import { repositories } from './repositories.ts';
import { reboot, updates } from './updates.ts';
import { versions } from './versions.ts';

/** Findings of one severity keep this order, in which they are best dealt with. */
export const UPGRADE_CHECKS: readonly Check[] = [repositories, refresh, updates, reboot, versions, qemu, checklist];
