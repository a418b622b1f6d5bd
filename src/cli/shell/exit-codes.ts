import type { ErrorCode } from '../../core/errors.ts';
import type { Result } from '../../jobs/operation.ts';

/** These codes are documented in docs/reference/command-line.md. */
const EXIT_CODES: Record<ErrorCode | Result['status'], number> = {
  done: 0,
  planned: 0,
  failed: 1,
  invalid_input: 2,
  partial: 3,
  denied: 4,
  forbidden: 4,
  needs_confirmation: 4,
  not_found: 5,
  ambiguous: 5,
  conflict: 6,
  unreachable: 7,
  outcome_unknown: 8,
  interrupted: 9,
  running: 124,
};

/** When the exit code is a remote program's, our own failures use one that programs rarely do, as ssh does. */
export const OWN_FAILURE_CODE = 255;

export const SIGNAL_CODE_BASE = 128;

export function exitCodeOf(outcome: ErrorCode | Result['status']): number {
  return EXIT_CODES[outcome];
}
