import type { AccessConfig } from '../../../../cluster/access/model.ts';
import { type AccessGap, readAccess } from '../../../../cluster/access/read.ts';
import type { Context } from '../../../../cluster/context.ts';
import { sharedRead, type Target } from '../checks/check.ts';

const readOnce = sharedRead((context) => readAccess(context));

/** Who may do what. Only gaps in the parts that the check `needs` are warned of, and returned. */
export async function accessFor(
  context: Context,
  target: Target,
  needs: readonly AccessGap['part'][],
): Promise<{ config: AccessConfig; partial: Set<AccessGap['part']> }> {
  const partial = new Set<AccessGap['part']>();
  const config = (await readOnce(context, target)).open(({ part, text }) => {
    if (!needs.includes(part)) return;
    partial.add(part);
    context.warn(text);
  });
  return { config, partial };
}
