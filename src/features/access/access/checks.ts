import { type AccessConfig, NO_ACCESS, ownerOf, ROOT, realmOf, stateOf } from '../../../cluster/access/model.ts';
import { readAccess } from '../../../cluster/access/read.ts';
import { isAdministrator, rightsOn } from '../../../cluster/access/rights.ts';
import type { Context } from '../../../cluster/context.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { getPermissions } from '../../../pve/api/permissions.ts';
import { PRIVILEGE_NAMES } from '../../../pve/privileges.ts';
import { differences, warnOfLosses } from './consequences.ts';
import { afterEdits, describeEdit, type Edit, entriesIn, requestOf } from './edit.ts';
import { PRIVILEGES } from './privileges.ts';
import { privilegesOf } from './roles.ts';

/** On one such object, this privilege lets its holder hand on what it has there. */
const DELEGATING: Record<string, string> = { vms: 'VM.Allocate', storage: 'Datastore.Allocate', pool: 'Pool.Allocate' };

/** Without all users and entries, a plan could make a twin of a hidden user, or miss whom it cuts off. */
export async function readWholeConfig(context: Context): Promise<AccessConfig> {
  return (await readAccess(context)).open(({ part, text }) => {
    if (part !== 'pools') throw new Failure('forbidden', `nothing was changed, since ${text}`);
    context.warn(text);
  });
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

function refuseCuttingOffLogin(
  { api: { login } }: Context,
  before: AccessConfig,
  after: AccessConfig,
  edits: Edit[],
): void {
  const isDeleted = edits.some((each) => each.verb === 'delete' && [login, ownerOf(login)].includes(each.id));
  const cut = differences(before, after, login, edits).flatMap(({ path, lost }) => {
    const used = PRIVILEGE_NAMES.filter((privilege) => lost.includes(privilege));
    return used.length > 0 ? `it would lose ${joinFirst(used, 3)} on ${path}` : [];
  });
  const [how] = isDeleted ? ['it would be deleted'] : cut;
  if (how)
    throw new Failure(
      'denied',
      `this would cut off ${login}, which this server logs in as: ${how}. Nothing was changed. If that is meant, do it with another login.`,
    );
}

/** The user behind this server's token does not count, since it may be one that no person can log in as. */
function checkAdministrators(context: Context, before: AccessConfig, after: AccessConfig): void {
  const { login } = context.api;
  const isOurs = (id: string): boolean => id !== ROOT && id !== login && id === ownerOf(login);
  const [were, are] = [before, after].map((config) =>
    [...config.users.keys()].filter(
      (id) => !isOurs(id) && stateOf(config, id, context.clock.now()) === 'active' && isAdministrator(config, id),
    ),
  );
  if (!were || !are || are.length >= were.length) return;
  if (are.length === 0)
    throw new Failure(
      'denied',
      `this would cut off the last administrator who can log in, ${joinFirst(were)}. Nothing was changed. Grant Administrator on / to another user first, or enable ${ROOT}.`,
    );
  if (are.join() === ROOT) context.warn(`apart from this server's login, ${ROOT} is then the only administrator.`);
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
  checkAdministrators(context, before, after);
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
