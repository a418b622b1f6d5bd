import { joinFirst } from '../../core/text.ts';
import type { GuestConfig } from '../../pve/guest-config.ts';
import { rawSettingsOf } from '../../pve/host-paths.ts';
import type { Context } from '../context.ts';
import { isRoot } from './device-access.ts';

/** What Proxmox silently leaves out of a container that anyone but root restores. It completes "The assistant asks to". */
export function droppedSettings(context: Context, config: GuestConfig): string[] {
  const keys = [...new Set(rawSettingsOf(config).map(({ key }) => key))];
  if (keys.length === 0 || isRoot(context)) return [];
  const owners = keys.includes('lxc.idmap') ? ', so its files get other owners on the host' : '';
  return [`DROP the backup's raw settings ${joinFirst(keys, 20)}, which Proxmox restores only for root@pam${owners}`];
}

export function warnOfDroppedSettings(context: Context, config: GuestConfig): void {
  for (const dropped of droppedSettings(context, config))
    context.warn(
      `this will ${dropped}. To keep them, log in as root@pam with PVE_USERNAME and PVE_PASSWORD, or add them to the config file on the node afterwards.`,
    );
}
