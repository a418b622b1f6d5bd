import type { Context } from '../../../cluster/context.ts';
import { joinFirst } from '../../../core/text.ts';
import { cidataDriveOf } from '../../../pve/cidata.ts';
import { CLOUD_INIT_KEY, hostNameWarning, snippetsOf, whyIgnored, whyOverridden } from '../../../pve/cloud-init.ts';
import { type GuestConfig, hasCloudInit } from '../../../pve/guest-config.ts';
import { isTrue } from '../../../pve/values.ts';

/** `after` is the VM's config as the call leaves it, and `keys` are what the call sets or removes. */
export function warnOfIgnoredSettings(context: Context, name: string, after: GuestConfig, keys: string[]): void {
  for (const key of keys.filter((each) => CLOUD_INIT_KEY.test(each) && each in after)) {
    const why = whyIgnored(after, key);
    if (why) context.warn(`${key} has no effect in ${name}, since ${why}.`);
  }
  const hostName = keys.includes('name') && hostNameWarning(after);
  if (hostName) context.warn(hostName);
}

/** Warns where a change to an existing VM does less, or more, than its keys suggest. */
export function warnOfSideEffects(
  context: Context,
  name: string,
  before: GuestConfig,
  after: GuestConfig,
  changed: string[],
): void {
  const isChanged = (key: string): boolean => changed.includes(key);
  const keys = Object.keys({ ...before, ...after }).filter((key) => CLOUD_INIT_KEY.test(key));
  for (const key of keys) {
    const why = whyOverridden(after, key);
    if (why && !(key in after)) context.warn(`removing ${key} has no effect in ${name}, since ${why}.`);
    else if (why && !isChanged(key) && !whyOverridden(before, key))
      context.warn(`${key} will no longer have an effect in ${name}, since ${why}.`);
  }
  if (cidataDriveOf(before) && !hasCloudInit(before)) {
    if (hasCloudInit(after))
      context.warn(
        `${name} was set up from user_data. Cloud-init ignores the new drive until "cloud-init clean" is run in it, and then runs first boot again, with new host keys.`,
      );
    else
      for (const key of [...keys.filter((each) => !(each in after)), 'name'].filter(isChanged))
        context.warn(`changing ${key} has no effect inside ${name}, since ${whyIgnored(before, key)}.`);
  }
  // Proxmox derives the instance id from the settings, and cloud-init applies them once for each id.
  const meta = snippetsOf(after).get('meta');
  const stuck = [...keys, 'name'].filter(
    (key) => !/^ci(custom|type)$/.test(key) && isChanged(key) && !whyIgnored(after, key),
  );
  if (meta && meta === snippetsOf(before).get('meta') && stuck.length > 0 && !isTrue(after.template))
    context.warn(
      `if ${name} has booted before, cloud-init may not apply ${joinFirst(stuck)}, since cicustom takes the instance id from ${meta}. Change the id in that file, or drop meta from cicustom.`,
    );
  if (after.bios === 'ovmf' && isChanged('bios') && !('efidisk0' in after))
    context.warn(
      `${name} has no EFI disk, so it will lose its boot entries whenever it stops. Add one, as in efidisk0 "STORAGE:1,efitype=4m".`,
    );
}
