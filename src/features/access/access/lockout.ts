import { type AccessConfig, ownerOf, ROOT, realmOf, stateOf, type User } from '../../../cluster/access/model.ts';
import { rightsOn } from '../../../cluster/access/rights.ts';
import type { Context } from '../../../cluster/context.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { purposeOf } from '../../../pve/levels.ts';
import { PRIVILEGE_NAMES } from '../../../pve/privileges.ts';
import { differences } from './consequences.ts';
import { type Edit, entriesIn, MARK } from './edit.ts';

export function refuseCuttingOffLogin(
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

/** A user that pve-mcp made starts without a password, and the API does not show whether it has got one since. */
function mayLackPassword({ id, comment }: User): boolean {
  return realmOf(id) === 'pve' && (comment?.startsWith(MARK) ?? false);
}

/** The users behind the tokens of pve-mcp do not count, since no person may be able to log in as one. */
function administratorsOf({ api: { login }, clock }: Context, config: AccessConfig, path: string): User[] {
  const isProgram = (id: string): boolean =>
    (id !== ROOT && id !== login && id === ownerOf(login)) || purposeOf(`${id}!`) !== undefined;
  return [...config.users.values()].filter(
    ({ id }) =>
      !isProgram(id) &&
      stateOf(config, id, clock.now()) === 'active' &&
      rightsOn(config, id, path).privileges.has('Permissions.Modify'),
  );
}

/** An entry on a top-level path such as /vms takes that whole area from an administrator, who then cannot remove it. */
export function checkAdministrators(context: Context, before: AccessConfig, after: AccessConfig, edits: Edit[]): void {
  const areas = entriesIn(edits).flatMap(({ path }) => (/^\/\w+$/.test(path) ? path : []));
  const isSure = (user: User): boolean => !user.expires && !mayLackPassword(user);
  for (const path of new Set(['/', ...areas])) {
    const [were, are] = [administratorsOf(context, before, path), administratorsOf(context, after, path)];
    const cut = were.filter(({ id }) => !are.some((user) => user.id === id));
    if (cut.length === 0) continue;
    const names = (users: User[]): string => joinFirst(users.map(({ id }) => id));
    if (are.length === 0 || (cut.some(isSure) && !are.some(isSure))) {
      const doubt =
        are.length > 0
          ? ` That leaves only ${names(are)}, and a user does not count while it has an expiry, or the comment "${MARK}" of one made without a password.`
          : '';
      throw new Failure(
        'denied',
        `this would cut off the last administrator who can log in, ${names(cut)}${path === '/' ? '' : `, from ${path}`}.${doubt} Nothing was changed. Grant Administrator on / to another user first, or enable ${ROOT}.`,
      );
    }
    if (path === '/' && names(are) === ROOT)
      context.warn(`apart from this server's login, ${ROOT} is then the only administrator.`);
  }
}
