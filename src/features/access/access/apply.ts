import * as z from 'zod';
import { readAccess, readEntries } from '../../../cluster/access/read.ts';
import { rightsOn } from '../../../cluster/access/rights.ts';
import type { Context } from '../../../cluster/context.ts';
import { orWarn } from '../../../cluster/gaps.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { Failure } from '../../../core/errors.ts';
import { formatTime } from '../../../core/units.ts';
import type { Job } from '../../../jobs/job.ts';
import { type Result, withWarnings } from '../../../jobs/operation.ts';
import { write } from '../../../jobs/write.ts';
import { getUsers } from '../../../pve/api/access.ts';
import { getPools } from '../../../pve/api/cluster.ts';
import { getPermissions } from '../../../pve/api/permissions.ts';
import { describeEdit, type Edit, markOf, requestOf, without } from './edit.ts';
import type { AccessFields, AccessWork } from './work.ts';

const newToken = z.object({ value: z.string() });

export function howToReplace(token: string): string {
  return `Proxmox shows a token's secret only once. For a new one, call pve_access ${JSON.stringify({ action: 'revoke', user: token })}, which deletes the token, and grant again.`;
}

/** The comments of all pools, or of all users and tokens, by id. */
export async function readComments({ api }: Context, kind: 'pool' | 'user' | 'token'): Promise<Map<string, string>> {
  if (kind === 'pool') return new Map((await getPools(api)).map(({ poolid, comment = '' }) => [poolid, comment]));
  const logins = (await getUsers(api, { full: true })).flatMap(({ userid, comment, tokens = [] }) => [
    { id: userid, comment },
    ...tokens.map((token) => ({ id: `${userid}!${token.tokenid}`, comment: token.comment })),
  ]);
  return new Map(logins.map(({ id, comment = '' }) => [id, comment]));
}

async function tookEffect(job: Job, each: Edit): Promise<boolean> {
  if ('entries' in each) {
    const absent = without(each.entries, await readEntries(job));
    return absent.length === (each.verb === 'grant' ? 0 : each.entries.length);
  }
  const comment = (await readComments(job, each.kind)).get(each.id);
  return each.verb === 'make' ? comment === markOf(job.id) : comment === undefined;
}

/** Sends the edits in order. It gives a new token's secret, which only the run that got the reply knows. */
export async function applyEdits(
  job: Job,
  edits: readonly Edit[],
  onDone?: (count: number) => void,
): Promise<string | undefined> {
  let secret: string | undefined;
  for (const [index, each] of edits.entries()) {
    const { reply } = await write(job, `edit ${index}`, {
      request: requestOf(each, markOf(job.id)),
      doing: describeEdit(each),
      did: describeEdit(each),
      tookEffect: () => tookEffect(job, each),
    });
    secret ??= newToken.safeParse(reply).data?.value;
    onDone?.(index + 1);
  }
  return secret;
}

/** After a grant, what is held on all of the paths. After a revoke, what is left on any. */
async function readPrivileges(job: Job, { action, holder, paths }: AccessWork): Promise<string[]> {
  let held: string[][];
  if (holder.type === 'group') {
    // Proxmox cannot be asked about a group.
    const config = (await readAccess(job)).open(({ text }) => job.warn(text));
    held = paths.map((path) => [...rightsOn(config, holder.id, path).privileges]);
  } else {
    const ask = async (path: string): Promise<string[]> =>
      Object.keys((await getPermissions(job.api, { path, userid: holder.id }))[path] ?? {});
    held = await mapLimited(paths, 8, ask);
  }
  const onAny = [...new Set(held.flat())].sort();
  return action === 'revoke' ? onAny : onAny.filter((privilege) => held.every((own) => own.includes(privilege)));
}

export async function applyAccess(work: AccessWork, job: Job): Promise<AccessFields & Partial<Result>> {
  const { action, holder, paths, roles, expires, edits, found, guests, isLeft } = work;
  const makesToken = edits.findIndex((each) => each.verb === 'make' && each.kind === 'token');
  let done = 0;
  const noteUndo = (count: number): void => {
    done = count;
    const isFinal = edits.some(({ verb }) => verb === 'delete');
    const note = { by: 'access', change: job.id, edits: edits.slice(0, count), found, guests };
    job.undoable('access', isFinal ? { cannot: `the deletion of the token ${holder.id}` } : note);
  };
  const secret = await applyEdits(job, edits, noteUndo).catch((error: unknown) => {
    // An undo reverts only what it finds, so it can cover a write that may have arrived.
    if (error instanceof Failure && error.code === 'outcome_unknown') noteUndo(done + 1);
    if (error instanceof Failure && makesToken >= 0 && done > makesToken)
      error.message += ` ${howToReplace(holder.id)}`;
    throw error;
  });
  const isLost = makesToken >= 0 && !secret;
  if (isLost)
    job.warn(`${holder.id} was made, but its secret did not arrive, so nobody can use it. ${howToReplace(holder.id)}`);
  return {
    status: isLost || isLeft ? 'partial' : 'done',
    action,
    [holder.type === 'group' ? 'group' : 'user']: holder.account,
    token: holder.type === 'token' ? holder.id : undefined,
    secret,
    expires: expires ? formatTime(expires * 1000) : undefined,
    paths,
    roles,
    steps: edits.map(describeEdit),
    access_remains: isLeft || undefined,
    // A failed read must not cost the caller the secret.
    privileges:
      paths.length > 0 ? await orWarn(job, 'the effective privileges are', readPrivileges(job, work)) : undefined,
  };
}

export function withoutSecret({ secret, ...result }: Result): Result {
  if (secret === undefined) return result;
  return withWarnings(result, [`this server keeps no copy of what it showed. ${howToReplace(String(result.token))}`]);
}
