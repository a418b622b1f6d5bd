import { type AccessConfig, NO_ACCESS, ownerOf, realmOf } from '../../../cluster/access/model.ts';
import { type AccessGap, readAccess } from '../../../cluster/access/read.ts';
import { rightsOn } from '../../../cluster/access/rights.ts';
import type { Context } from '../../../cluster/context.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { getPermissions } from '../../../pve/api/permissions.ts';
import { AUDIT, lacksPrivilege } from '../../../pve/privileges.ts';
import { differences, warnOfLosses } from './consequences.ts';
import { afterEdits, describeEdit, type Edit, entriesIn, requestOf } from './edit.ts';
import { checkAdministrators, refuseCuttingOffLogin } from './lockout.ts';
import { PRIVILEGES } from './privileges.ts';
import { privilegesOf } from './roles.ts';

/** On one such object, this privilege lets its holder hand on what it has there. */
const DELEGATING: Record<string, string> = { vms: 'VM.Allocate', storage: 'Datastore.Allocate', pool: 'Pool.Allocate' };

/** Without all users and entries, a plan could make a twin of a hidden user, or miss whom it cuts off. */
export async function readWholeConfig(context: Context): Promise<AccessConfig> {
  const gaps: AccessGap[] = [];
  const config = (await readAccess(context)).open((gap) => gaps.push(gap));
  const lacks = (part: AccessGap['part']): boolean => gaps.some((gap) => gap.part === part);
  if (lacks('users') || lacks('entries')) {
    // A grant on /access propagates to /access/groups, so one is enough.
    const remedy = lacksPrivilege(context.api.login, lacks('entries') ? '/access' : '/access/groups', [AUDIT.cluster]);
    throw new Failure(
      'forbidden',
      `nothing was changed, since the users and permissions could not be read in full. Even for one pool or guest, they are needed to see whom a change demotes or cuts off. An administrator can allow that reading: ${remedy}`,
    );
  }
  for (const { text } of gaps) context.warn(text);
  return config;
}

async function requireRightToEdit(context: Context, config: AccessConfig, each: Edit): Promise<void> {
  if ('entries' in each) {
    const [{ path, propagates }] = each.entries;
    const roles = each.entries.map(({ role }) => role);
    const held = (await getPermissions(context.api, { path }))[path] ?? {};
    const mayHandOn = (privilege: string): boolean =>
      each.verb === 'grant' && propagates ? Number(held[privilege]) === 1 : privilege in held;
    const delegates = (DELEGATING[/^\/(\w+)\/./.exec(path)?.[1] ?? ''] ?? '') in held && !roles.includes(NO_ACCESS);
    if ('Permissions.Modify' in held || (delegates && privilegesOf(config, roles).every(mayHandOn))) return;
    return requirePrivileges(context, [path], ['Permissions.Modify']);
  }
  const { kind, id } = each;
  if (kind === 'pool') return requirePrivileges(context, [`/pool/${id}`], ['Pool.Allocate']);
  const groups = config.users.get(ownerOf(id))?.groups.map((group) => `/access/groups/${group}`) ?? [];
  await requirePrivileges(context, ['/access/groups', ...groups], PRIVILEGES.token.cluster);
  if (kind === 'user') await requirePrivileges(context, [`/access/realm/${realmOf(id)}`], ['Realm.AllocateUser']);
}

/** A revoke widens rights when it uncovers a wider entry above. The guard cannot tell that from the request. */
function findWidening(before: AccessConfig, after: AccessConfig, edits: Edit[]): string | undefined {
  const revoked = new Set(entriesIn(edits, 'revoke').map(({ holder }) => holder));
  const members = [...after.users.values()].flatMap(({ id, groups }) =>
    groups.some((group) => revoked.has(group)) ? id : [],
  );
  for (const id of new Set([...revoked, ...members])) {
    const gain = differences(before, after, id, edits).find(({ gained }) => gained.length > 0);
    if (!gain) continue;
    const roles = new Set(rightsOn(after, id, gain.path).through.map(({ role, path }) => `${role} on ${path}`));
    return `this gives ${id} MORE rights on ${gain.path}, since ${joinFirst([...roles])} then applies there.`;
  }
  return undefined;
}

/**
 * Refuses edits that may not be made, warns of what they do besides, and gives their steps. `action` sums them up for a
 * question, which `isAsked` demands even where no request does.
 */
export async function planEdits(
  context: Context,
  before: AccessConfig,
  edits: Edit[],
  { action, isAsked = false }: { action: string; isAsked?: boolean },
): Promise<PlanStep[]> {
  const after = afterEdits(before, edits);
  await mapLimited(edits, 8, (each) => requireRightToEdit(context, before, each));
  refuseCuttingOffLogin(context, before, after, edits);
  checkAdministrators(context, before, after, edits);
  warnOfLosses(context, before, after, edits);
  const widening = findWidening(before, after, edits);
  if (widening) context.warn(widening);
  return edits.map((each) => {
    const vmid = 'entries' in each ? /^\/vms\/(\d+)$/.exec(each.entries[0].path)?.[1] : undefined;
    return {
      vmid: vmid ? Number(vmid) : undefined,
      action: describeEdit(each),
      request: requestOf(each),
      summary: { action, vmids: [] },
      concerns: isAsked || widening ? [action] : undefined,
    };
  });
}
