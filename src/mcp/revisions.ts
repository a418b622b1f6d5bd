import {
  type JSONRPCMessage,
  McpServer,
  PROTOCOL_VERSION_META_KEY,
  ProtocolErrorCode,
  type Transport,
  UnsupportedProtocolVersionError,
} from '@modelcontextprotocol/server';
import { isRecord } from '../core/json.ts';

const FIRST_WITHOUT_SESSIONS = '2026-07-28';

/** The SDK sends -32602 for an unknown resource in every revision, but those with sessions specify -32002. */
function withEarlierCodes(message: JSONRPCMessage): JSONRPCMessage {
  if (!('error' in message)) return message;
  const { code, data } = message.error;
  return code === Number(ProtocolErrorCode.InvalidParams) && isRecord(data) && 'uri' in data
    ? { ...message, error: { ...message.error, code: ProtocolErrorCode.ResourceNotFound } }
    : message;
}

/** On stdio, the SDK checks only the first request's revision, though each request names its own. */
function refusalOfRevision(request: JSONRPCMessage, served: string): JSONRPCMessage | undefined {
  if (!('method' in request && 'id' in request)) return undefined;
  const requested: unknown = request.params?._meta?.[PROTOCOL_VERSION_META_KEY];
  if (typeof requested !== 'string' || requested === served) return undefined;
  const { code, message, data } = new UnsupportedProtocolVersionError({ supported: [served], requested });
  return { jsonrpc: '2.0', id: request.id, error: { code, message, data } };
}

/** A server that follows its client's revision where the SDK does not, and where no handler can. */
export class RevisionAwareServer extends McpServer {
  get #revision(): string {
    return this.server.getNegotiatedProtocolVersion() ?? '';
  }

  get #hasSessions(): boolean {
    return this.#revision < FIRST_WITHOUT_SESSIONS;
  }

  override async connect(transport: Transport): Promise<void> {
    // Work can outlive its request, but progress must stop at the request's reply or cancellation.
    const open = new Set<unknown>();
    const send = transport.send.bind(transport);
    transport.send = async (message, options) => {
      if (!('method' in message)) open.delete(message.id);
      else if (message.method === 'notifications/progress' && !open.has(options?.relatedRequestId)) return;
      await send(this.#hasSessions ? withEarlierCodes(message) : message, options);
    };
    await super.connect(transport);
    const deliver = transport.onmessage;
    transport.onmessage = (message, extra) => {
      const refusal = this.#hasSessions ? undefined : refusalOfRevision(message, this.#revision);
      // Sending fails only if the client has disconnected.
      if (refusal) return void send(refusal).catch(() => {});
      if ('method' in message && 'id' in message) open.add(message.id);
      else if ('method' in message && message.method === 'notifications/cancelled')
        open.delete(message.params?.requestId);
      deliver?.(message, extra);
    };
  }
}
