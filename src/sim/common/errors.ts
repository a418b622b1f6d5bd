interface ErrorDetail {
  /** The error message for each parameter, in a 400 response. */
  errors?: Record<string, string>;
  /** Errors of the HTTP layer have no JSON body. */
  body?: 'empty' | 'text';
}

/** A refusal in Proxmox's words. Thrown in a task, its message becomes the exit status. */
export class PveError extends Error {
  readonly status: number;
  readonly detail: ErrorDetail;

  constructor(message: string, status = 500, detail: ErrorDetail = {}) {
    super(message);
    this.status = status;
    this.detail = detail;
  }
}

export function fail(message: string): never {
  throw new PveError(message);
}

export function rejectParams(errors: Record<string, string>): never {
  throw new PveError('Parameter verification failed.', 400, { errors });
}

export function forbid(detail?: string): never {
  throw new PveError(detail ? `Permission check failed (${detail})` : 'Permission check failed', 403);
}

export function messageOf(error: unknown): string {
  if (error instanceof PveError) return error.message;
  return `simulator error: ${error instanceof Error ? error.message : String(error)}`;
}

/** Proxmox adds a prefix to a plain failure, but passes a 400 or 403 on unchanged. */
export function withPrefix<T>(prefix: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof PveError && error.status === 500) fail(prefix + error.message);
    throw error;
  }
}
