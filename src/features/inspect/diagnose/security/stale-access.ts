import { type AccessConfig, type AclEntry, describeEntry, ownerOf } from '../../../../cluster/access/model.ts';
import type { Context } from '../../../../cluster/context.ts';
import type { Inventory } from '../../../../cluster/inventory.ts';
import { privilegesOn } from '../../../../cluster/permissions.ts';
import { mapLimited } from '../../../../core/concurrency.ts';
import { joinFirst, plural } from '../../../../core/text.ts';
import { getStorageDefinitions } from '../../../../pve/api/storage.ts';
import { AUDIT, type Privilege } from '../../../../pve/privileges.ts';
import type { Check } from '../checks/check.ts';
import type { ToolCall } from '../checks/finding.ts';
import { accessFor } from './access.ts';

interface Kind {
  prefix: string;
  noun: string;
  names: readonly string[];
  /** Without this privilege on its path, an object is missing from the lists although it may exist. */
  shownBy?: Privilege;
}

/** The paths of these entries that name an object which does not exist, each with that object in words. */
async function findMissing(
  context: Context,
  { guests, nodes }: Inventory,
  config: AccessConfig,
  entries: readonly AclEntry[],
): Promise<Map<string, string>> {
  const storages = await getStorageDefinitions(context.api);
  const kinds: Kind[] = [
    { prefix: '/vms/', noun: 'guest', names: guests.map(({ vmid }) => String(vmid)), shownBy: AUDIT.guest },
    { prefix: '/pool/', noun: 'pool', names: [...config.pools.keys()], shownBy: AUDIT.pool },
    { prefix: '/storage/', noun: 'storage', names: storages.map(({ storage }) => storage), shownBy: AUDIT.storage },
    { prefix: '/access/groups/', noun: 'group', names: [...config.groups], shownBy: AUDIT.cluster },
    { prefix: '/nodes/', noun: 'node', names: nodes.map(({ node }) => node) },
  ];
  const hidden: string[] = [];
  const missing = await mapLimited([...new Set(entries.map(({ path }) => path))], 8, async (path) => {
    const kind = kinds.find(({ prefix }) => path.startsWith(prefix));
    const name = path.slice(kind?.prefix.length);
    if (!kind || kind.names.includes(name)) return [];
    if (!kind.shownBy || (await privilegesOn(context, path)).has(kind.shownBy))
      return [[path, `${kind.noun} ${name}`] as const];
    hidden.push(path);
    return [];
  });
  if (hidden.length > 0)
    context.warn(
      `${joinFirst(hidden.sort())} could not be read by ${context.api.login}, so they may or may not exist.`,
    );
  return new Map(missing.flat());
}

function revocation({ path, type, holder, role }: AclEntry): ToolCall {
  const user = type === 'group' ? `@${holder}` : ownerOf(holder);
  const token = type === 'token' && { token: holder.slice(user.length + 1) };
  return { tool: 'pve_access', args: { action: 'revoke', user, ...token, role, path, dry_run: true } };
}

export const staleAccess: Check = {
  name: 'stale_access',
  async run(context, target) {
    const { inventory, live, guests, guest: only } = target;
    const { config, partial } = await accessFor(context, target, ['users', 'entries']);
    const paths = new Set([...guests.map(({ vmid }) => `/vms/${vmid}`), ...(only ? [] : [`/nodes/${live.node}`])]);
    const entries = config.entries.filter(({ path }) => !live.node || paths.has(path));
    const missing = await findMissing(context, inventory, config, entries);
    const holders = { user: config.users, token: config.tokens, group: config.groups };
    const signs = entries.flatMap((entry) => {
      const { type, holder, path } = entry;
      const isGone = !partial.has('users') && !holders[type].has(holder);
      const what = isGone ? `${type} ${holder}` : missing.get(path);
      const seen = `${holder} has ${describeEntry({ ...entry, type: 'user' })}, but there is no ${what}`;
      return what ? { entry, seen, isGone } : [];
    });
    if (signs.length === 0) return [];
    const removable = signs.find(({ isGone }) => !isGone);
    // Proxmox refuses to delete the entry of a holder that it does not know.
    const advice = [
      ...(removable ? ['The call shows the removal of one; without dry_run it removes it.'] : []),
      ...(signs.some(({ isGone }) => isGone)
        ? ['For a missing user or group, add it again and delete it, which takes its entries along.']
        : []),
    ];
    return [
      {
        severity: 'warning',
        subject: plural(signs.length, 'permission'),
        problem: 'left for something that no longer exists, and in force again once its id is reused',
        evidence: signs.map(({ seen }) => seen),
        advice: advice.join(' '),
        fix: removable && revocation(removable.entry),
        fixAdministers: true,
      },
    ];
  },
};
