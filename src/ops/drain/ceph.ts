import { Failure } from '../../core/errors.ts';
import { some } from '../../core/text.ts';
import type { Context } from '../context.ts';
import { readCeph } from '../status.ts';
import { orWarn } from '../survey/gaps.ts';

const LOST_REDUNDANCY = /^(MON_DOWN|OSD_(HOST_)?DOWN|PG_DEGRADED|PG_AVAILABILITY):/;

/** With a monitor or a copy already missing, losing a node can freeze every guest's disks. */
export async function requireCephToSpare(context: Context): Promise<void> {
  const ceph = await orWarn(context, "Ceph's health", readCeph(context));
  if (!ceph) return;
  const { health, problems } = ceph;
  if (health === 'none' || health === 'HEALTH_OK') return;
  const state = `Ceph is at ${health} (${some(problems)})`;
  if (health === 'HEALTH_WARN' && !problems.some((line) => LOST_REDUNDANCY.test(line)))
    return context.warn(`${state}.`);
  throw new Failure('conflict', `${state}, and a reboot could stop its I/O. Let it recover first, or omit reboot.`);
}
