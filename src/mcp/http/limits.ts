import { MESSAGE_LIMITS } from '../message-limits.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** docs/reference/http.md lists these limits, and a test checks that it matches. */
export const LIMITS = {
  bodyBytes: MESSAGE_LIMITS.bytes,
  /** The total for all requests in flight. */
  heldBytes: 64 * MIB,
  /** A body up to this size is taken even when large ones have used up `heldBytes`. */
  smallBodyBytes: 256 * KIB,
  depth: MESSAGE_LIMITS.depth,
  values: MESSAGE_LIMITS.values,
  /** An issuer lists a person's groups in the token, and Node's own limit holds only about 300. */
  headerBytes: 64 * KIB,
  callsPerCaller: 100,
  sessions: 10_000,
  sessionsPerCaller: 1000,
  sessionIdleMs: 8 * 60 * 60_000,
  /** When a session limit is reached, a session that has been idle this long is dropped for a new one. */
  sessionSpareMs: 10 * 60_000,
  /** The size of the `initialize` parameters that a session stores. */
  openingBytes: 4 * KIB,
  uploadMs: 120_000,
  /** How long a stopping server waits for calls to finish. */
  drainMs: 15_000,
};

export type Limits = typeof LIMITS;
