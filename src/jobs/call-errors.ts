import { Failure } from '../core/errors.ts';
import type { Pending } from '../guard/confirmation.ts';
import { type Result, warningLine, withWarnings } from './operation.ts';

/** Ends a call that has changed nothing, and that must come again with a confirmation. */
export class Unconfirmed extends Error {
  constructor(
    readonly pending: Pending,
    /** The text that the person is asked. */
    readonly question: string,
    /** The result for a caller who confirms by repeating the call. */
    readonly result: Result,
  ) {
    super();
  }

  withWarnings(warnings: readonly string[]): Unconfirmed {
    const question = [this.question, ...warnings.map(warningLine)].join('\n');
    return new Unconfirmed(this.pending, question, withWarnings(this.result, warnings));
  }
}

/** The failure of a job. The job has journalled it already. */
export class JobFailure extends Failure {}
