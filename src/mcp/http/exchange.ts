import { randomInt } from 'node:crypto';
import {
  type JSONRPCMessage,
  type McpServer,
  type RequestId,
  WebStandardStreamableHTTPServerTransport,
} from '@modelcontextprotocol/server';
import * as z from 'zod';

const OPENING_ID = 'pve-mcp/opening';

const id = z.union([z.string(), z.number()]);
const cancellation = z.object({
  method: z.literal('notifications/cancelled'),
  params: z.looseObject({ requestId: id }),
});

/** The id of the call that a message cancels, if it is a cancellation. */
export function cancelledBy(message: unknown): RequestId | undefined {
  return cancellation.safeParse(message).data?.params.requestId;
}

/**
 * One POST of a session, served by a server that lives only as long. Cancellations and the answers to its questions
 * come in later POSTs, and are handed to it.
 */
export class Exchange extends WebStandardStreamableHTTPServerTransport {
  /** Every server numbers its requests from 0. Without this offset, a late yes to one question could answer another. */
  readonly #shift = randomInt(1, 2 ** 30);
  readonly #unanswered = new Set<RequestId>();
  #opened?: () => void;

  /** The stream stays open until each of these is answered or cancelled. */
  expect(requests: readonly RequestId[]): void {
    for (const request of requests) this.#unanswered.add(request);
  }

  /** Connects the server, and tells it what the session's client said in `initialize`. */
  async attach(server: McpServer, opening: unknown): Promise<void> {
    await server.connect(this);
    if (opening === undefined) return;
    await new Promise<void>((resolve) => {
      this.#opened = resolve;
      const params = z.record(z.string(), z.unknown()).parse(opening);
      this.onmessage?.({ jsonrpc: '2.0', id: OPENING_ID, method: 'initialize', params });
    });
  }

  awaits(request: RequestId): boolean {
    return this.#unanswered.has(request);
  }

  /** Handles a later message of the session, if it concerns this exchange. */
  receiveLater(message: JSONRPCMessage): void {
    if (!('method' in message)) {
      if (typeof message.id === 'number') this.onmessage?.({ ...message, id: message.id - this.#shift });
      return;
    }
    const cancelled = cancelledBy(message);
    if (cancelled === undefined || !this.#unanswered.delete(cancelled)) return;
    this.onmessage?.(message);
    this.#closeIfDone();
  }

  override async send(message: JSONRPCMessage, options?: { relatedRequestId?: RequestId }): Promise<void> {
    if ('method' in message) return super.send(this.#shifted(message), options);
    if (this.#opened) {
      this.#opened();
      this.#opened = undefined;
      return;
    }
    await super.send(message, options);
    if (message.id !== undefined) this.#unanswered.delete(message.id);
    this.#closeIfDone();
  }

  #shifted(message: Extract<JSONRPCMessage, { method: string }>): JSONRPCMessage {
    if ('id' in message) return { ...message, id: Number(message.id) + this.#shift };
    const params = cancellation.safeParse(message).data?.params;
    return params ? { ...message, params: { ...params, requestId: Number(params.requestId) + this.#shift } } : message;
  }

  /** A cancelled request gets no response, so nothing else would end its stream. */
  #closeIfDone(): void {
    // Closing is deferred, because a cancelled call first withdraws its question.
    if (this.#unanswered.size === 0) setImmediate(() => void this.close());
  }
}
