import type { OutgoingHttpHeaders } from 'node:http';

const RETRY = { 'retry-after': '5' };

/** Each reason, as logs and metrics name it, with its HTTP status and any headers that go with it. */
const ANSWERS = {
  bad_json: [400],
  too_complex: [400],
  no_session: [400],
  no_token: [401],
  bad_token: [401],
  unknown_caller: [403],
  bad_host: [403],
  bad_origin: [403],
  unknown_path: [404],
  unknown_session: [404],
  bad_method: [405],
  too_large: [413],
  too_many_calls: [429, RETRY],
  too_many_sessions: [429],
  internal_error: [500],
  busy: [503, RETRY],
  issuer_down: [503, RETRY],
  stopping: [503, { ...RETRY, connection: 'close' }],
} satisfies Record<string, [number, OutgoingHttpHeaders?]>;

export type Reason = keyof typeof ANSWERS;

const RPC_CODES: Partial<Record<Reason, number>> = { bad_json: -32_700, unknown_session: -32_001 };

/** A rejected request. The message goes to the client and the log, so it never holds a token. */
export class Refusal extends Error {
  readonly status: number;
  readonly headers: OutgoingHttpHeaders;

  constructor(
    readonly reason: Reason,
    message: string,
    headers?: OutgoingHttpHeaders,
  ) {
    super(message);
    const [status, usual]: [number, OutgoingHttpHeaders?] = ANSWERS[reason];
    this.status = status;
    this.headers = { ...usual, ...headers };
  }

  /** Formats the refusal as a JSON-RPC error. */
  asJson(id: string | number | null = null): string {
    return JSON.stringify({
      jsonrpc: '2.0',
      id,
      error: { code: RPC_CODES[this.reason] ?? -32_000, message: this.message },
    });
  }
}
