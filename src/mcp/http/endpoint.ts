import {
  createMcpHandler,
  isInitializeRequest,
  isJSONRPCNotification,
  isJSONRPCRequest,
  isJSONRPCResponse,
  isLegacyRequest,
  type JSONRPCRequest,
  type McpServer,
} from '@modelcontextprotocol/server';
import { EarlyCancellations } from './early-cancellations.ts';
import { cancelledBy, Exchange } from './exchange.ts';
import type { Limits } from './limits.ts';
import { Refusal } from './refusal.ts';
import type { Sessions } from './sessions.ts';

const SESSION_HEADER = 'mcp-session-id';

/** An authenticated POST. The request's signal aborts when the response is over, for whatever reason. */
export interface Post {
  caller: string;
  request: Request;
  body: unknown;
  newServer(): McpServer;
}

function messagesIn(body: unknown): unknown[] {
  return Array.isArray(body) ? body : [body];
}

export function requestsIn(body: unknown): JSONRPCRequest[] {
  return messagesIn(body).filter((message) => isJSONRPCRequest(message));
}

function whenOver({ signal }: Request, tidy: () => void): void {
  if (signal.aborted) tidy();
  else signal.addEventListener('abort', tidy, { once: true });
}

/** Serves `/mcp`, for protocol versions with and without sessions. */
export class Endpoint {
  readonly #callsBy = new Map<string, number>();
  /** The open exchanges of each session. */
  readonly #exchanges = new Map<string, Set<Exchange>>();
  readonly #early = new EarlyCancellations();

  constructor(
    private readonly sessions: Sessions,
    private readonly limits: Limits,
  ) {}

  get callsInFlight(): number {
    return [...this.#callsBy.values()].reduce((sum, calls) => sum + calls, 0);
  }

  async post(post: Post): Promise<Response> {
    const { request, body } = post;
    this.#admit(post);
    if (await isLegacyRequest(request, body)) return this.#inSession(post);
    // A stream carries keep-alives, without which a proxy or client gives up on a long wait.
    const handler = createMcpHandler(() => post.newServer(), { legacy: 'reject', responseMode: 'sse' });
    return handler.fetch(request, { parsedBody: body });
  }

  endSession(request: Request, caller: string): void {
    const id = sessionOf(request);
    this.sessions.resume(id, caller);
    this.sessions.end(id);
    for (const exchange of this.#exchanges.get(id) ?? []) void exchange.close();
  }

  /** Only requests count, so a caller at the limit can still cancel one or answer a question. */
  #admit({ caller, request, body }: Post): void {
    const { callsPerCaller } = this.limits;
    const { length } = requestsIn(body);
    const count = (more: number): void => {
      const calls = (this.#callsBy.get(caller) ?? 0) + more;
      if (calls > 0) this.#callsBy.set(caller, calls);
      else this.#callsBy.delete(caller);
    };
    if ((this.#callsBy.get(caller) ?? 0) + length > callsPerCaller) {
      throw new Refusal(
        'too_many_calls',
        `You have reached the limit of ${callsPerCaller} calls in flight. Nothing was done: call again when one has ended.`,
      );
    }
    count(length);
    whenOver(request, () => count(-length));
  }

  /** Removes the calls that this POST or an earlier one has cancelled, so that they never start. */
  #withoutCancelled({ caller, body }: Post, session: string, open: readonly Exchange[]): unknown[] {
    const messages = messagesIn(body);
    const cancelled = new Set(messages.flatMap((message) => cancelledBy(message) ?? []));
    const own = new Set(requestsIn(body).map(({ id }) => id));
    for (const id of cancelled)
      if (!own.has(id) && !open.some((exchange) => exchange.awaits(id))) this.#early.add(caller, session, id);
    return messages.filter(
      (message) =>
        !isJSONRPCRequest(message) || !(cancelled.has(message.id) || this.#early.take(caller, session, message.id)),
    );
  }

  async #inSession(post: Post): Promise<Response> {
    const { caller, request, body } = post;
    const opens = isInitializeRequest(body);
    const id = opens ? this.sessions.open(caller, body.params) : sessionOf(request);
    const opening = opens ? undefined : this.sessions.resume(id, caller);
    const exchange = new Exchange();
    await exchange.attach(post.newServer(), opening);

    const open = this.#exchanges.get(id) ?? new Set();
    const wanted = opens ? [body] : this.#withoutCancelled(post, id, [...open]);
    exchange.expect(requestsIn(wanted).map((message) => message.id));
    for (const message of messagesIn(body)) {
      if (isJSONRPCNotification(message) || isJSONRPCResponse(message))
        for (const earlier of open) earlier.receiveLater(message);
    }
    this.#exchanges.set(id, open.add(exchange));
    whenOver(request, () => {
      // No stream can be resumed, so a client that has hung up has stopped waiting.
      void exchange.close();
      open.delete(exchange);
      if (open.size === 0) this.#exchanges.delete(id);
    });

    // A client expects a stream in answer to a call, even if the stream ends without a message.
    if (requestsIn(wanted).length === 0 && requestsIn(body).length > 0)
      return new Response('', { headers: { 'content-type': 'text/event-stream' } });
    const response = await exchange.handleRequest(request, { parsedBody: Array.isArray(body) ? wanted : body });
    if (opens && response.ok) response.headers.set(SESSION_HEADER, id);
    else if (opens) this.sessions.end(id);
    return response;
  }
}

function sessionOf({ headers }: Request): string {
  const id = headers.get(SESSION_HEADER);
  if (id) return id;
  throw new Refusal('no_session', 'Send initialize first, and then its Mcp-Session-Id header with every request.');
}
