import { Failure } from '../core/errors.ts';
import type { Pending } from '../guard/confirmation.ts';
import type { Result } from './operation.ts';

/** Ends a call that has changed nothing, and that must come again with a confirmation. */
export class Unconfirmed extends Error {
  constructor(
    readonly pending: Pending,
    /** For the person. */
    readonly question: string,
    /** For a caller who confirms by repeating the call. */
    readonly result: Result,
  ) {
    super();
  }
}

/** The failure of a job. The job has journalled it already. */
export class JobFailure extends Failure {}
