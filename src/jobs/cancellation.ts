import * as z from 'zod';
import { Failure } from '../core/errors.ts';
import { Interrupted } from './job.ts';
import type { JobRecord } from './record.ts';
import { slot } from './slot.ts';

/** How long a cancelled job may still read, to learn and journal what became of its last writes. */
export const WIND_DOWN_MS = 10_000;

/** What a job would leave in a passing state if it stopped now, in sentences for whoever cancels it. */
export const LEFT_BEHIND = slot('left behind', z.array(z.string()));

/** How a cancelled job ends. `cause` is what stopped it, such as the failure of its stopped task. */
export function cancelledFailure({ id, doing, wrote }: JobRecord, cause: unknown): Failure {
  const failure = cause instanceof Failure ? cause : undefined;
  const detail = failure?.message ?? (cause instanceof Interrupted ? cause.message : '');
  const left = wrote
    ? `Its last activity was ${doing || 'preparing'}. Nothing was rolled back.`
    : 'It had changed nothing.';
  return new Failure(
    failure?.code === 'outcome_unknown' ? failure.code : 'failed',
    `job ${id} was cancelled with pve_cancel. ${left}${detail ? `\n${detail}` : ''}`,
  );
}
