import type { OutgoingHttpHeaders } from 'node:http';
import { ProtocolErrorCode } from '@modelcontextprotocol/server';
import type { BadMessage } from '../messages.ts';

const RETRY = { 'retry-after': '5' };

/** Each reason, as logs and metrics name it, with its HTTP status and any headers that go with it. */
const ANSWERS = {
  bad_json: [400],
  bad_message: [400],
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

/** The code that the SDK's servers give, and by which some clients know to open a new session. */
const SESSION_NOT_FOUND = -32_001;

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
    const usual = this.status < 500 ? ProtocolErrorCode.InvalidRequest : ProtocolErrorCode.InternalError;
    const code = this.reason === 'unknown_session' ? SESSION_NOT_FOUND : usual;
    return JSON.stringify({ jsonrpc: '2.0', id, error: { code, message: this.message } });
  }
}

/** Refuses a body that is not JSON-RPC, with the same reply as on stdio. */
export class MessageRefusal extends Refusal {
  constructor(private readonly bad: BadMessage) {
    super(bad.code === ProtocolErrorCode.ParseError ? 'bad_json' : 'bad_message', bad.message);
  }

  override asJson(): string {
    return this.bad.reply;
  }
}
