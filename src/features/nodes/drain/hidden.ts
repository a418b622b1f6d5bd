import type { Context } from '../../../cluster/context.ts';
import { whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { joinFirst } from '../../../core/text.ts';
import { readBarredPaths } from '../../../guard/visibility.ts';

/** Why a node that shows no guest may still have one, if it may. */
export async function whyNotProvablyEmpty(context: Context): Promise<string | undefined> {
  const why = await whyGuestsMayBeHidden(context);
  const barred = why ? [] : await readBarredPaths(context.api);
  return barred.length > 0
    ? `NoAccess on ${joinFirst(barred)} hides guests from ${context.api.login}. Use a login that sees them.`
    : why;
}
