import { MESSAGE_LIMITS } from '../message-limits.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** docs/http.md lists these, and a test holds it to them. */
export const LIMITS = {
  bodyBytes: MESSAGE_LIMITS.bytes,
  /** Of all requests in flight together. */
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
  /** A session that has been idle for this long gives way to a new one at a limit. */
  sessionSpareMs: 10 * 60_000,
  /** What a session remembers of its client. */
  openingBytes: 4 * KIB,
  uploadMs: 120_000,
  /** How long a stopping server lets calls go on. */
  drainMs: 15_000,
};

export type Limits = typeof LIMITS;
