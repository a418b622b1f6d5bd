import type { ListedGuest } from '../../../../cluster/inventory.ts';
import { disksOf, type GuestConfig } from '../../../../pve/guest-config.ts';
import { otherHostPathsOf, rawSettingsOf } from '../../../../pve/host-paths.ts';
import { parseProperties } from '../../../../pve/property-string.ts';
import { isTrue } from '../../../../pve/values.ts';
import type { Check } from '../checks/check.ts';
import { type Evidence, onGuests } from '../checks/finding.ts';
import { readConfigs } from './guests.ts';

/** These hold the node's own system, its secrets, or other guests' disks. */
const SYSTEM_PATH =
  /^\/(etc|dev|run|usr|(usr\/)?(s?bin|lib)|var|var\/lib|var\/run|(etc\/(pve|ssh|cron\.\w+|systemd|sudoers\.d)|root|boot|proc|sys|var\/lib\/(pve-cluster|lxc|vz\/images))(\/.*)?|var\/lib\/vz)?$/;

function isPrivileged({ type }: ListedGuest, config: GuestConfig): boolean {
  return type === 'container' && !isTrue(config.unprivileged);
}

function loosenings(config: GuestConfig): string[] {
  const features = parseProperties(String(config.features ?? ''));
  const isUnconfined = rawSettingsOf(config).some(
    ({ key, value }) => key === 'lxc.apparmor.profile' && value.trim() === 'unconfined',
  );
  return [...(isTrue(features.get('nesting')) ? ['nesting is on'] : []), ...(isUnconfined ? ['AppArmor is off'] : [])];
}

export const privileged: Check = {
  name: 'privileged',
  async run(context, target) {
    const signs = [...(await readConfigs(context, target))]
      .filter(([guest, config]) => isPrivileged(guest, config))
      .map(([guest, config]) => ({ guest, seen: ['it lacks unprivileged=1', ...loosenings(config)].join('; ') }))
      .sort((a, b) => b.seen.length - a.seen.length);
    return onGuests(signs, () => ({
      severity: 'warning',
      problem: "privileged container: its root is the node's root, should it break out",
      advice:
        'The setting cannot be changed in place. Back it up with pve_backup, and on its node restore that with pct restore and --unprivileged 1. Run what you do not trust in a VM.',
    }));
  },
};

function hostPathsOf(guest: ListedGuest, config: GuestConfig): (Evidence & { isRisky: boolean })[] {
  const mounts = disksOf(config)
    .filter(({ volume, role }) => role === 'data' && volume.startsWith('/'))
    .map(({ key, volume }) => ({
      key,
      path: volume,
      isReadOnly: isTrue(parseProperties(String(config[key])).get('ro')),
    }));
  // A VM's `args` may name any file, such as its firmware, which the guest cannot reach.
  const others = otherHostPathsOf(config)
    .filter(({ key }) => key !== 'args')
    .map((each) => ({ ...each, isReadOnly: false }));
  return [...mounts, ...others].map(({ key, path, isReadOnly }) => ({
    guest,
    seen: `${key} is ${path}${isReadOnly ? ', read-only' : ''}`,
    isRisky: SYSTEM_PATH.test(path.replace(/\/+/g, '/').replace(/(?<=.)\/$/, '')),
  }));
}

export const hostPaths: Check = {
  name: 'host_paths',
  async run(context, target) {
    const signs = [...(await readConfigs(context, target))].flatMap(([guest, config]) => hostPathsOf(guest, config));
    return [true, false].flatMap((isRisky) =>
      onGuests(
        signs.filter((sign) => sign.isRisky === isRisky),
        (_, { vmid }) => ({
          severity: isRisky ? 'warning' : 'info',
          problem: isRisky
            ? 'has a system folder of its node mounted'
            : 'has direct access to paths or devices of its node',
          fix: { tool: 'pve_guest', args: { vmid: String(vmid) } },
          advice:
            'Share only the narrowest path, and with ro=1 where reading is enough. Only root@pam may change these.',
        }),
      ),
    );
  },
};
