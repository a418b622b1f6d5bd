import {
  type AccessConfig,
  type AclEntry,
  describeEntry,
  expiryOf,
  NO_ACCESS,
  ROOT,
  realmOf,
  stateOf,
} from '../../../cluster/access/model.ts';
import { entriesFor, rightsOn } from '../../../cluster/access/rights.ts';
import type { Context } from '../../../cluster/context.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, plural, shellWord } from '../../../core/text.ts';
import { formatTime } from '../../../core/units.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { getRealms } from '../../../pve/api/access.ts';
import { AUDIT, USE } from '../../../pve/privileges.ts';
import { howToReplace } from './apply.ts';
import { planEdits } from './checks.ts';
import { below, differences } from './consequences.ts';
import { afterEdits, type Edit, entryEdits, without } from './edit.ts';
import { readExpiry } from './expiry.ts';
import { findHolder, type Holder, nameOf } from './holder.ts';
import { defaultRoles, findRoles, privilegesOf } from './roles.ts';
import { findTarget, type Target } from './target.ts';
import type { AccessInput, AccessWork } from './work.ts';

/** A separated token has only what its user has too. A user that has enough gets no entry, which could only demote it. */
function missingEntries(
  config: AccessConfig,
  holder: Holder,
  paths: string[],
  roles: string[],
): [own: AclEntry[], token: AclEntry[]] {
  const entriesOn = (at: string[], type: AclEntry['type'], id: string): AclEntry[] =>
    without(
      at.flatMap((path) => roles.map((role) => ({ path, type, holder: id, role, propagates: true }))),
      config.entries,
    );
  if (holder.type !== 'token') return [entriesOn(paths, holder.type, holder.id), []];
  const needed = privilegesOf(config, roles);
  const lacks = (path: string): boolean => {
    const { privileges } = rightsOn(config, holder.account, path);
    return needed.some((privilege) => !privileges.has(privilege));
  };
  const lacking = paths.filter((path) => lacks(path) || (!path.startsWith('/vms/') && lacks(below(path))));
  return [entriesOn(lacking, 'user', holder.account), entriesOn(paths, 'token', holder.id)];
}

function checkHolder(config: AccessConfig, { id, account }: Holder): void {
  if (id === ROOT) throw new Failure('invalid_input', `${ROOT} always has every privilege, whatever its entries say.`);
  if (config.tokens.get(id)?.separated === false)
    throw new Failure(
      'invalid_input',
      `${id} is not privilege-separated: it has all the rights of ${account}, and none of its own. Grant to that user, or name a new token.`,
    );
}

/** Proxmox has one entry for each holder, path and role, so granting it again would overwrite its flag. */
function refuseNonPropagating({ entries }: AccessConfig, { id }: Holder, paths: string[], roles: string[]): void {
  const local = entries.find(
    ({ holder, path, role, propagates }) =>
      !propagates && holder === id && paths.includes(path) && !path.startsWith('/vms/') && roles.includes(role),
  );
  if (local)
    throw new Failure(
      'conflict',
      `${id} has ${describeEntry(local)}, and not on what lies below it. Nothing was changed. To widen that, revoke it and grant it again.`,
    );
}

/** The plan after a yes keeps the time that the question showed. */
function expiryFor({ clock, choices }: Context, { expires }: AccessInput): number | undefined {
  if (expires === undefined) return undefined;
  return choices?.expires ? Number(choices.expires) : readExpiry(expires, Math.floor(clock.now() / 1000));
}

function cannotExpire({ type, id }: Holder): Failure {
  const remedy = {
    group: 'Leave expires out, and revoke later.',
    user: 'Add token for a new token that expires, or leave expires out and revoke later.',
    token: `Leave expires out, or name a new token. ${howToReplace(id)}`,
  }[type];
  return new Failure(
    'invalid_input',
    `Proxmox's permissions cannot expire, so expires applies only to a user or token that this call makes, and ${id} exists already. Nothing was changed. ${remedy}`,
  );
}

function howNewUserLogsIn(user: string, realmType: string | undefined): string {
  if (realmType === 'pve')
    return `the new user ${user} has no password, so it cannot log in to the web interface until an administrator sets one: pveum passwd ${shellWord(user)}`;
  const where =
    realmType === 'pam'
      ? 'a Linux account of that name on the node'
      : `an account of that name in the realm ${realmOf(user)}`;
  return `the new user ${user} can log in only with ${where}, which this does not make or check.`;
}

/** Warns of whatever keeps the grant from being usable. */
function warnOfObstacles(
  context: Context,
  after: AccessConfig,
  { id, account }: Holder,
  { paths }: Target,
  roles: string[],
): void {
  const state = stateOf(after, id, context.clock.now());
  const stopped = stateOf(after, account, context.clock.now()) === 'active' ? id : account;
  if (state !== 'active')
    context.warn(
      `${stopped} is ${state}, so these rights cannot be used. pve_api can change that: PUT /access/users/${stopped.replace('!', '/token/')}`,
    );
  if (roles.includes(NO_ACCESS)) return;
  const [path = ''] = paths;
  const members = path.startsWith('/pool/') ? after.pools.get(path.slice('/pool/'.length)) : undefined;
  const barriers = [...paths, ...(members ?? [])].flatMap((at) => rightsOn(after, id, at).barredBy ?? []);
  if (barriers.length > 0)
    context.warn(
      `${joinFirst([...new Set(barriers.map(describeEntry))], 5)} overrides this grant there. Revoke that too.`,
    );
  if (!members) return;
  const { privileges } = rightsOn(after, id, path);
  if (![...after.pools].some(([pool, own]) => own.length > 0 && `/pool/${pool}/`.startsWith(`${path}/`)))
    context.warn(`${path} has no guests yet. Add some with pve_configure, by setting pool.`);
  if (privileges.size > 0 && !privileges.has(AUDIT.pool))
    context.warn(`${id} will see the pool's guests, but not the pool itself. Add PVEPoolUser to role for that.`);
  const places = [...members, ...entriesFor(after, id).map((entry) => entry.path), '/storage', '/sdn'];
  const holds = (privilege: string, family: string): boolean =>
    places.some((at) => at.startsWith(family) && rightsOn(after, id, at).privileges.has(privilege));
  const lacking = [
    ...(holds(USE.storage, '/storage') ? [] : ['PVEDatastoreUser on a path /storage/NAME']),
    ...(holds(USE.bridge, '/sdn') ? [] : ['PVESDNUser on a path /sdn/zones/localnetwork/BRIDGE']),
  ];
  if (privileges.has('VM.Allocate') && lacking.length > 0)
    context.warn(`to create guests in the pool, ${id} also needs ${lacking.join(', and ')}.`);
}

/** The policy binds only this server's calls, and the login's own rights are the boundary behind it. */
function warnOfEscapes(context: Context, before: AccessConfig, after: AccessConfig, edits: Edit[]): void {
  const { login } = context.api;
  const gain = differences(before, after, login, edits).find(({ gained }) => gained.length > 0);
  if (gain)
    context.warn(`this widens the rights of ${login}, which this server logs in as: ${joinFirst(gain.gained, 4)}.`);
  const denier = context.api.allowance().policy.origins.find(({ deny }) => deny?.length);
  if (denier && after.tokens.size > before.tokens.size)
    context.warn(`the assistant is shown the new token's secret, and ${denier.setting} does not limit that token.`);
}

export async function planGrant(context: Context, config: AccessConfig, input: AccessInput): Promise<Plan<AccessWork>> {
  const realms = await getRealms(context.api);
  const holder = findHolder(
    config,
    input,
    realms.map(({ realm }) => realm),
  );
  checkHolder(config, holder);
  const target = await findTarget(context, config, input, 'grant');
  if (!target)
    throw new Failure('invalid_input', 'say where to grant: give pool, vmid or path. The path / is everything.');
  const { paths, newPools, guests } = target;
  const roles = input.role === undefined ? defaultRoles(paths[0] ?? '') : findRoles(config, input.role);
  refuseNonPropagating(config, holder, paths, roles);
  const { type, id, account } = holder;
  const makesUser = type !== 'group' && !config.users.has(account);
  const makesToken = type === 'token' && !config.tokens.has(id);
  const expires = expiryFor(context, input);
  // An interrupted job may already have made them.
  if (expires && !makesUser && !makesToken && !context.resumed) throw cannotExpire(holder);

  const [ofAccount, ofToken] = missingEntries(config, holder, paths, roles);
  const make = (kind: 'pool' | 'user' | 'token', name: string): Edit => ({
    verb: 'make',
    kind,
    id: name,
    expires: kind === 'pool' ? undefined : expires,
  });
  // The token comes as late as it can, so that few failures can lose its secret.
  const edits = [
    ...newPools.map((pool) => make('pool', pool)),
    ...(makesUser ? [make('user', account)] : []),
    ...entryEdits('grant', ofAccount),
    ...(makesToken ? [make('token', id)] : []),
    ...entryEdits('grant', ofToken),
  ];
  const where = paths.length > 3 ? plural(paths.length, 'guest') : paths.join(', ');
  const who = `${makesUser || makesToken ? 'the new ' : ''}${type} ${id}`;
  const action = `grant ${roles.join(', ')} on ${where} to ${who}${expires ? `, until ${formatTime(expires * 1000)}` : ''}`;
  const steps = await planEdits(context, config, edits, { action });

  const after = afterEdits(config, edits);
  const found = config.entries.filter(
    (entry) => (makesUser && entry.holder === account) || newPools.some((pool) => entry.path === `/pool/${pool}`),
  );
  if (found.length > 0)
    context.warn(
      `entries that were left behind take effect again: ${joinFirst(found.map((entry) => `${describeEntry(entry)} for ${entry.holder}`))}.`,
    );
  const namesakes = makesUser ? [...config.users.keys()].filter((user) => nameOf(user) === nameOf(account)) : [];
  if (namesakes.length > 0) context.warn(`${account} is made as another user than ${joinFirst(namesakes)}.`);
  if (makesUser && !makesToken)
    context.warn(howNewUserLogsIn(account, realms.find(({ realm }) => realm === realmOf(account))?.type));
  if (type === 'token' && !makesToken && !context.resumed) context.warn(`${id} exists already. ${howToReplace(id)}`);
  if (type === 'token' && !makesUser && ofAccount.length > 0 && !context.resumed)
    context.warn(
      `a token has only what its user has too, so ${account} gets these rights as well${expires ? ', and keeps them after the token expires' : ''}.`,
    );
  const end = expiryOf(after, id);
  if (expires && end && end < expires && !context.resumed)
    context.warn(`the token stops with its user ${account}, which expires earlier, at ${formatTime(end * 1000)}.`);
  warnOfObstacles(context, after, holder, target, roles);
  warnOfEscapes(context, config, after, edits);
  return {
    steps: steps.map((step) => (expires ? { ...step, choices: { expires: String(expires) } } : step)),
    work: {
      action: 'grant',
      holder,
      paths,
      roles,
      expires: end,
      edits,
      found,
      guests: guests.map(({ vmid, name }) => ({ vmid, name })),
    },
  };
}
