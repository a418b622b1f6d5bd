import { Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import { mappingsOf } from '../../pve/api/mappings.ts';
import { type GuestConfig, hostDevicesOf } from '../../pve/guest-config.ts';
import { USE } from '../../pve/privileges.ts';
import { parseProperties } from '../../pve/property-string.ts';
import type { Context } from '../context.ts';
import { requirePrivileges } from '../permissions.ts';
import { isAtLeast } from '../version.ts';

export function isRoot({ api }: Context): boolean {
  return api.login === 'root@pam';
}

/**
 * Proxmox checks the PCI and USB devices, shared directories and random number source of a VM that is cloned or
 * restored. It copies serial ports, `args` and the hookscript unchecked. `name` is the source, as a message names it.
 */
export async function requireDeviceAccess(
  context: Context,
  name: string,
  config: GuestConfig,
  action: 'clone' | 'restore',
): Promise<void> {
  if (isRoot(context)) return;
  const unmapped = hostDevicesOf(config).filter((key) => /^(hostpci|usb)/.test(key));
  if (unmapped.length > 0)
    throw new Failure(
      'forbidden',
      `${name} has devices of the host without a mapping (${joinFirst(unmapped)}), which only root@pam may ${action}: no token qualifies. Log in with PVE_USERNAME and PVE_PASSWORD${action === 'clone' ? ', or give the source mappings for them' : ''}.`,
    );
  const uses: { key: string; aclPath: string }[] = mappingsOf(config);
  const valueOf = (key: string, property: string): string =>
    parseProperties(String(config[key] ?? ''), property).get(property) ?? '';
  if (valueOf('rng0', 'source') === '/dev/hwrng' && (await isAtLeast(context.api, 8, 4)))
    uses.push({ key: 'rng0', aclPath: '/mapping/hwrng' });
  const model = /^custom-(.+)/.exec(valueOf('cpu', 'cputype'))?.[1];
  if (model && action === 'clone' && (await isAtLeast(context.api, 9, 2)))
    uses.push({ key: 'cpu', aclPath: `/mapping/cpu/${model}` });
  await Promise.all(
    uses.map(({ key, aclPath }) =>
      requirePrivileges(context, [aclPath], [USE.mapping], `${name} uses a mapping in ${key}. `),
    ),
  );
}
