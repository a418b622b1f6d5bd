import { Failure } from '../core/errors.ts';
import { joinFirst } from '../core/text.ts';
import { auditsAllGuests, readBarredPaths } from '../guard/visibility.ts';
import { getPermissions } from '../pve/api/permissions.ts';
import { AUDIT, grantLine, lacksPrivilege, nameOn, type Privilege } from '../pve/privileges.ts';
import type { Context } from './context.ts';
import { OLDEST_MAJOR, readVersion } from './version.ts';

export async function privilegesOn({ api }: Context, aclPath: string): Promise<Set<string>> {
  const granted = await getPermissions(api, { path: aclPath });
  return new Set(Object.keys(granted[aclPath] ?? {}));
}

/** Accepts the privilege's name in Proxmox VE 8 or 9, so that the version need not be read. */
function isAmong(held: Set<string>, privilege: Privilege): boolean {
  return held.has(privilege) || held.has(nameOn(OLDEST_MAJOR, privilege));
}

export async function holdsAll(context: Context, aclPath: string, needed: readonly Privilege[]): Promise<boolean> {
  const held = await privilegesOn(context, aclPath);
  return needed.every((privilege) => isAmong(held, privilege));
}

/** Refuses unless each privilege is held on one of the paths. The first path is the one to recommend. */
export async function requirePrivileges(
  context: Context,
  aclPaths: readonly [string, ...string[]],
  needed: readonly Privilege[],
  advice = '',
): Promise<void> {
  const held = await Promise.all(aclPaths.map((aclPath) => privilegesOn(context, aclPath)));
  const missing = needed.find((privilege) => !held.some((privileges) => isAmong(privileges, privilege)));
  if (!missing) return;
  const name =
    nameOn(OLDEST_MAJOR, missing) === missing ? missing : nameOn((await readVersion(context.api)).major, missing);
  throw new Failure('forbidden', advice + lacksPrivilege(context.api.login, aclPaths[0], [name]));
}

/** Tells for any number of guests, from one request, whether the login holds a privilege on them. */
export async function guestPrivileges({ api }: Context): Promise<(vmid: number, privilege: Privilege) => boolean> {
  const granted = await getPermissions(api);
  return (vmid, privilege) => {
    const own = granted[`/vms/${vmid}`];
    return own ? privilege in own : Number(granted['/vms']?.[privilege]) === 1;
  };
}

/**
 * Proxmox filters lists instead of refusing them. This says why one may lack guests, if it may. Finding a NoAccess entry
 * costs a read of the ACL, which an answer that concludes nothing from a guest's absence can skip.
 */
export async function whyGuestsMayBeHidden(context: Context, { skipAcl = false } = {}): Promise<string | undefined> {
  const { login } = context.api;
  const granted = await getPermissions(context.api);
  if (auditsAllGuests(granted)) {
    const barred = skipAcl ? [] : await readBarredPaths(context.api);
    if (barred.length === 0) return undefined;
    return `NoAccess on ${joinFirst(barred)} hides guests from ${login}. Use a login that sees them.`;
  }
  const why =
    Object.keys(granted).length > 0
      ? `${login} sees only the guests on which it has ${AUDIT.guest}`
      : `${login} may see nothing: it has no permissions${login.includes('!') ? " (a privilege-separated token does not inherit its user's)" : ''}`;
  return `${why}. To show it all guests: ${grantLine(login, '/vms', AUDIT.guest)}`;
}
