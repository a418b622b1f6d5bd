import * as z from 'zod';
import { type AccessConfig, type AclEntry, ownerOf } from '../../../cluster/access/model.ts';
import { formatTime } from '../../../core/units.ts';
import {
  createPoolRequest,
  createTokenRequest,
  createUserRequest,
  deletePoolRequest,
  deleteTokenRequest,
  deleteUserRequest,
  updateAclRequest,
} from '../../../pve/api/access.ts';
import type { ApiRequest } from '../../../pve/request.ts';

export const aclEntry = z.object({
  path: z.string(),
  type: z.enum(['user', 'group', 'token']),
  holder: z.string(),
  role: z.string(),
  propagates: z.boolean(),
});

export const edit = z.union([
  z.object({
    verb: z.enum(['make', 'delete']),
    kind: z.enum(['pool', 'user', 'token']),
    id: z.string(),
    expires: z.number().optional(),
  }),
  /** Its entries differ only in their role. */
  z.object({ verb: z.enum(['grant', 'revoke']), entries: z.tuple([aclEntry], aclEntry) }),
]);

/** One write to the users, pools or permissions. */
export type Edit = z.infer<typeof edit>;

function keyOf({ path, holder, role }: AclEntry): string {
  return `${path} ${holder} ${role}`;
}

export function without(entries: readonly AclEntry[], others: readonly AclEntry[]): AclEntry[] {
  const keys = new Set(others.map(keyOf));
  return entries.filter((entry) => !keys.has(keyOf(entry)));
}

/** Packs entries into as few requests as Proxmox allows without granting anything else. */
export function entryEdits(verb: 'grant' | 'revoke', entries: readonly AclEntry[]): Edit[] {
  const packs = new Map<string, [AclEntry, ...AclEntry[]]>();
  for (const entry of entries) {
    const key = `${entry.path} ${entry.holder} ${entry.propagates}`;
    const pack = packs.get(key);
    packs.set(key, pack ? [...pack, entry] : [entry]);
  }
  return [...packs.values()].map((pack) => ({ verb, entries: pack }));
}

export function entriesIn(edits: readonly Edit[], verb?: Edit['verb']): AclEntry[] {
  return edits.flatMap((each) => ('entries' in each && each.verb === (verb ?? each.verb) ? each.entries : []));
}

export const MARK = 'Made by pve-mcp in change';

/** The comment on what a change makes, by which a lost reply or an undo knows it from a namesake. */
export function markOf(change: string): string {
  return `${MARK} ${change}`;
}

export function requestOf(each: Edit, comment?: string): ApiRequest {
  if ('entries' in each) {
    const [{ path, type, holder, propagates }] = each.entries;
    const roles = each.entries.map(({ role }) => role).join();
    const how = each.verb === 'revoke' ? { delete: 1 as const } : propagates ? {} : { propagate: 0 as const };
    return updateAclRequest({ path, roles, [`${type}s`]: holder, ...how });
  }
  const { verb, kind, id, expires: expire } = each;
  if (kind === 'pool')
    return verb === 'make' ? createPoolRequest({ poolid: id, comment }) : deletePoolRequest({ poolid: id });
  if (kind === 'user')
    return verb === 'make' ? createUserRequest({ userid: id, comment, expire }) : deleteUserRequest(id);
  const [user, name] = [ownerOf(id), id.slice(ownerOf(id).length + 1)];
  return verb === 'make'
    ? createTokenRequest(user, name, { privsep: 1, comment, expire })
    : deleteTokenRequest(user, name);
}

export function describeEdit(each: Edit): string {
  if ('entries' in each) {
    const [{ path, type, holder }] = each.entries;
    const roles = each.entries.map(({ role }) => role).join(', ');
    return `${each.verb} ${roles} on ${path} ${each.verb === 'grant' ? 'to' : 'from'} ${type} ${holder}`;
  }
  const expiry = each.expires ? `, which expires at ${formatTime(each.expires * 1000)}` : '';
  return `${each.verb} ${each.kind} ${each.id}${expiry}`;
}

/** The config as it will be after the edits. */
export function afterEdits(config: AccessConfig, edits: readonly Edit[]): AccessConfig {
  const [users, tokens, pools] = [new Map(config.users), new Map(config.tokens), new Map(config.pools)];
  let entries = [...without(config.entries, entriesIn(edits)), ...entriesIn(edits, 'grant')];
  for (const each of edits) {
    if ('entries' in each) continue;
    const { verb, kind, id, expires } = each;
    if (verb === 'delete') {
      ({ pool: pools, user: users, token: tokens })[kind].delete(id);
      entries = entries.filter(({ path, holder }) => (kind === 'pool' ? path !== `/pool/${id}` : holder !== id));
    } else if (kind === 'pool') pools.set(id, []);
    else if (kind === 'user') users.set(id, { id, enabled: true, groups: [], expires });
    else tokens.set(id, { id, user: ownerOf(id), separated: true, expires });
  }
  return { ...config, users, tokens, pools, entries };
}
