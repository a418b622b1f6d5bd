import type { Context } from '../../../cluster/context.ts';
import { findById } from '../../../cluster/guests/find-guest.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { getGuestConfig } from '../../../pve/api/guests.ts';
import { getHaResource, getHaResourceIds } from '../../../pve/api/ha.ts';
import { isUnexplained } from '../../../pve/errors.ts';
import type { GuestConfig } from '../../../pve/guest-config.ts';
import { type GuestAddress, haId } from '../../../pve/request.ts';

/** Settings by key, as text. `pool` and `ha` are ours: Proxmox keeps them outside the config. */
export type Settings = Partial<Record<string, string>>;

/** The state that HA is asked to hold the guest in, if it manages it. */
async function readHaState({ api }: Context, guest: GuestAddress): Promise<string | undefined> {
  const resource = await attempt(getHaResource(api, guest));
  if (!(resource instanceof Failure)) return resource.state ?? 'started';
  if (/no such resource/.test(resource.message)) return undefined;
  if (isUnexplained(resource) && !(await getHaResourceIds(api)).includes(haId(guest))) return undefined;
  throw resource;
}

/** A guest's settings with its pending changes applied, which is what a write builds on. `keys` may ask for `pool` and `ha`. */
export async function readSettings(
  context: Context,
  guest: GuestAddress,
  keys: readonly string[],
  alreadyRead?: GuestConfig,
): Promise<{ settings: Settings; config: GuestConfig }> {
  const [config, pool, ha] = await Promise.all([
    alreadyRead ?? getGuestConfig(context.api, guest),
    keys.includes('pool') ? findById(context, guest.vmid).then(({ listed }) => listed.pool) : undefined,
    keys.includes('ha') ? readHaState(context, guest) : undefined,
  ]);
  return {
    config,
    settings: { ...Object.fromEntries(Object.entries(config).map(([key, value]) => [key, String(value)])), pool, ha },
  };
}
