import { type AccessConfig, NO_ACCESS, ownerOf, ROOT } from '../../../cluster/access/model.ts';
import type { Context } from '../../../cluster/context.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { planEdits } from './checks.ts';
import { warnOfAccessLeft } from './consequences.ts';
import { afterEdits, type Edit, entryEdits } from './edit.ts';
import { findHolder } from './holder.ts';
import { findRoles, privilegesOf } from './roles.ts';
import { findTarget } from './target.ts';
import type { AccessInput, AccessWork } from './work.ts';

export async function planRevoke(
  context: Context,
  config: AccessConfig,
  input: AccessInput,
): Promise<Plan<AccessWork>> {
  if (input.expires !== undefined)
    throw new Failure(
      'invalid_input',
      'a revoke takes effect at once, since permissions cannot expire. Leave expires out.',
    );
  const holder = findHolder(config, input);
  const { type, id, account } = holder;
  if (id === ROOT)
    throw new Failure(
      'denied',
      `${ROOT} is the administrator that Proxmox always keeps, and nothing can be revoked from it.`,
    );
  const target = await findTarget(context, config, input, 'revoke');
  const wanted = input.role === undefined ? undefined : findRoles(config, input.role);
  const deletesToken = type === 'token' && !target && !wanted;
  if (!deletesToken && config.tokens.get(id)?.separated === false)
    throw new Failure(
      'invalid_input',
      `${id} is not privilege-separated: it has all the rights of ${account}, and none of its own. Revoke from that user, or name only the token to delete it.`,
    );

  // A user's tokens lose their entries too, or a later grant to the user would revive them.
  const paths = target && new Set(target.paths);
  const entries = config.entries.filter(
    ({ holder: of, path, role }) =>
      (of === id || ownerOf(of) === id) && (paths?.has(path) ?? true) && (wanted?.includes(role) ?? true),
  );
  const edits: Edit[] = deletesToken ? [{ verb: 'delete', kind: 'token', id }] : entryEdits('revoke', entries);
  const roles = [...new Set(entries.map(({ role }) => role))];
  const touched = target?.paths ?? [...new Set(entries.map(({ path }) => path))];
  const action = deletesToken
    ? `delete the token ${id}, which cannot be undone`
    : `revoke ${joinFirst(roles, 4)} on ${joinFirst(touched, 3)} from ${type} ${id}`;
  const steps = await planEdits(context, config, edits, { action, isAsked: !target });
  const left = deletesToken ? [] : warnOfAccessLeft(context, afterEdits(config, edits), holder, target?.paths);
  const rolesLeft = left.map(({ role }) => role);
  const kept = privilegesOf(config, rolesLeft);
  // Other roles may stay when one is named, unless they give all that it gave.
  const isKept = (role: string): boolean =>
    role !== NO_ACCESS && privilegesOf(config, [role]).every((privilege) => kept.includes(privilege));
  const isLeft = left.length > 0 && (wanted?.some(isKept) ?? true);

  const onGuests = new Set(touched.filter((path) => path.startsWith('/vms/')));
  const listed = onGuests.size > 0 ? (await readInventory(context)).guests : [];
  const guests = listed.flatMap(({ vmid, name }) => (onGuests.has(`/vms/${vmid}`) ? { vmid, name } : []));
  return { steps, work: { action: 'revoke', holder, paths: touched, roles, edits, found: [], guests, isLeft } };
}
