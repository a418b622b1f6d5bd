export const ERROR_CODES = [
  'invalid_input',
  'not_found',
  'ambiguous',
  'denied',
  'forbidden',
  'unreachable',
  'conflict',
  'failed',
  'outcome_unknown',
] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

/** An error meant for the caller. Its message says what failed, why, and what to do next. */
export class Failure extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    /** Replaces the message in the shell, where its advice would only suit a model. */
    readonly shellMessage?: string,
  ) {
    super(message);
  }

  override toString(): string {
    return `${this.code}: ${this.message}`;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function toFailure(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure('failed', `unexpected error in pve-mcp: ${messageOf(error)}`);
}

/** The `code` of a Node system error, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** Returns a `Failure` as a value. Any other error, such as a cancellation, is still thrown. */
export async function attempt<T>(work: Promise<T>): Promise<T | Failure> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
}
