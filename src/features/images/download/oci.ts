import type { Context } from '../../../cluster/context.ts';
import { type OciReference, readOciReference, requireOciSupport } from '../../../cluster/storage/oci.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { hasReason } from '../../../pve/errors.ts';

export interface Pull extends OciReference {
  /** The caller chose the file's name, which then says nothing of the image in it. */
  isRenamed: boolean;
}

export function pullOf(oci: string, wanted: string | undefined): Pull {
  const parsed = readOciReference(oci);
  if (parsed instanceof Failure) throw parsed;
  const filename = wanted ? `${wanted.replace(/\.tar$/i, '').replace(/[^\w.-]/g, '_')}.tar` : parsed.filename;
  return { ...parsed, filename, isRenamed: filename !== parsed.filename };
}

/** In a cluster that is being upgraded, only some nodes can pull. */
export async function nodesThatPull(context: Context, nodes: readonly string[]): Promise<string[]> {
  const refusals = await Promise.all(nodes.map((node) => attempt(requireOciSupport(context, node))));
  const able = nodes.filter((_, index) => !refusals[index]);
  if (able.length === 0 && refusals[0]) throw refusals[0];
  return able;
}

/** A tag with a version in it is taken to stay the same image. Others, such as `latest`, are meant to move. */
export function acceptExisting(context: Context, { reference, tag, isRenamed }: Pull, image: string): void {
  if (isRenamed || !/\d/.test(tag) || /latest/.test(tag))
    throw new Failure(
      'conflict',
      `${image} exists, and is never overwritten. It may not be what ${reference} is now. Use it, or give another filename to pull afresh.`,
    );
  context.warn(`the existing file was not compared with ${reference}. Give another filename to pull afresh.`);
}

/** The registry's reason is only in the task's log, which the failure quotes. */
export function explainPull(failure: Failure): Failure {
  if (!hasReason(failure, /^command 'skopeo /)) return failure;
  return new Failure(
    'failed',
    `nothing was kept. Check the image's name and tag, that it is public, and that the node reaches the registry; ${failure.message}`,
  );
}
