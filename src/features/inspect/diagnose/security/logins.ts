import {
  type AccessConfig,
  describeEntry,
  expiryOf,
  ownerOf,
  ROOT,
  stateOf,
  type Token,
} from '../../../../cluster/access/model.ts';
import { readSecondFactors } from '../../../../cluster/access/read.ts';
import { entriesFor, isAdministrator, rightsOn } from '../../../../cluster/access/rights.ts';
import type { Context } from '../../../../cluster/context.ts';
import { joinFirst, plural } from '../../../../core/text.ts';
import { formatTime } from '../../../../core/units.ts';
import { purposeOf } from '../../../../pve/levels.ts';
import type { Check, Target } from '../checks/check.ts';
import type { Accepted, Draft } from '../checks/finding.ts';
import { accessFor } from './access.ts';

interface LoginEvidence {
  id: string;
  seen: string;
}

const LIST_ACCESS = { tool: 'pve_list', args: { kind: 'access' } };

/** One finding for all the users or tokens that show the same sign. This server's own comes first, and is marked. */
function onLogins(
  { api }: Pick<Context, 'api'>,
  noun: 'user' | 'token',
  signs: readonly LoginEvidence[],
  description: Pick<Draft, 'severity' | 'problem' | 'advice'>,
): Draft[] {
  const own = noun === 'user' ? ownerOf(api.login) : api.login;
  const named = (id: string): string => (id === own ? `${id} (this server's own ${noun})` : id);
  const sorted = signs.toSorted((a, b) => Number(b.id === own) - Number(a.id === own) || a.id.localeCompare(b.id));
  const [first] = sorted;
  if (!first) return [];
  const alone = sorted.length === 1;
  const without = (accepted: Accepted): Draft[] =>
    onLogins(
      { api },
      noun,
      signs.filter(({ id }) => !accepted.has(id)),
      description,
    );
  return [
    {
      ...description,
      subject: alone ? `${noun} ${named(first.id)}` : plural(sorted.length, noun),
      evidence: sorted.map(({ id, seen }) => (alone ? seen : `${named(id)}: ${seen}`)),
      logins: sorted.map(({ id }) => id),
      without,
      fix: LIST_ACCESS,
    },
  ];
}

function sourceOfRights(config: AccessConfig, id: string): string {
  if (id === ROOT) return 'it has every right';
  const token = config.tokens.get(id);
  if (token && !token.separated) return `it has all rights of ${token.user}, since its privileges are not separated`;
  return `it has ${joinFirst(rightsOn(config, id, '/').through.map(describeEntry), 3)}`;
}

/** The role PVEAdmin cannot grant rights, but it has every guest, the users and the nodes' consoles. */
function administers(config: AccessConfig, id: string): boolean {
  const { privileges } = rightsOn(config, id, '/');
  return (
    isAdministrator(config, id) || ['Sys.Console', 'VM.Allocate', 'User.Modify'].every((each) => privileges.has(each))
  );
}

/** Users and tokens belong to the cluster, so a diagnosis of one node or guest leaves them out. */
export const secondFactor: Check = {
  name: 'second_factor',
  async run(context, target) {
    if (target.live.node) return [];
    const [{ config }, reading] = await Promise.all([
      accessFor(context, target, ['users', 'entries']),
      readSecondFactors(context),
    ]);
    const gaps: string[] = [];
    const factors = reading.open(({ text }) => gaps.push(text));
    for (const gap of gaps) context.warn(gap);
    if (gaps.length > 0) return [];
    const signs = [...config.users.keys()]
      .filter((id) => stateOf(config, id, context.clock.now()) === 'active' && administers(config, id))
      // The users that setup makes have no password to log in with.
      .filter((id) => factors.of(id).length === 0 && !factors.byRealm(id) && !purposeOf(`${id}!`))
      .map((id) => ({ id, seen: sourceOfRights(config, id) }));
    return onLogins(context, 'user', signs, {
      severity: 'warning',
      problem: 'administrator without a second factor: a password alone gives the cluster away',
      advice:
        'Each adds one under Datacenter > Permissions > Two Factor. Tokens keep working, but a login with PVE_PASSWORD does not. A user that has only tokens and no password is safe, which the API does not show.',
    });
  },
};

async function activeTokens(context: Context, target: Target): Promise<{ config: AccessConfig; token: Token }[]> {
  if (target.live.node) return [];
  const { config } = await accessFor(context, target, ['users', 'entries']);
  return [...config.tokens.values()]
    .filter(({ id }) => stateOf(config, id, context.clock.now()) === 'active')
    .map((token) => ({ config, token }));
}

export const tokenRights: Check = {
  name: 'token_rights',
  async run(context, target) {
    const signs = (await activeTokens(context, target))
      .filter(({ config, token }) => isAdministrator(config, token.id))
      .map(({ config, token: { id } }) => {
        const expiry = expiryOf(config, id);
        const end = expiry ? `expires ${formatTime(expiry * 1000)}` : 'never expires';
        return { id, seen: `${sourceOfRights(config, id)}, and ${end}` };
      });
    return onLogins(context, 'token', signs, {
      severity: 'warning',
      problem: "token with root's rights: it can grant itself anything, and needs no second factor",
      advice:
        'Give each program a token with only the role and pool that it needs, with pve_access, and then remove the old one. For this server, pve-mcp setup makes one at any level below admin.',
    });
  },
};

export const tokenExpiry: Check = {
  name: 'token_expiry',
  async run(context, target) {
    const signs = (await activeTokens(context, target)).flatMap(({ config, token: { id, user, separated } }) => {
      const entries = entriesFor(config, id).filter(({ path }) => rightsOn(config, id, path).privileges.size > 0);
      const isRoot = user === ROOT && !separated;
      // A token that may do nothing is no risk.
      if (expiryOf(config, id) || (entries.length === 0 && !isRoot)) return [];
      return { id, seen: `it has ${isRoot ? 'every right' : joinFirst(entries.map(describeEntry), 3)}` };
    });
    return onLogins(context, 'token', signs, {
      severity: 'info',
      problem: 'token that never expires, so a leaked copy works for good',
      advice:
        'Its program stops on the date that you set: pveum user token modify USER NAME --expire EPOCH. Proxmox does not record when a token was last used.',
    });
  },
};
