import {
  isJSONRPCNotification,
  isJSONRPCRequest,
  isJSONRPCResponse,
  type JSONRPCMessage,
  ProtocolErrorCode,
  type RequestId,
} from '@modelcontextprotocol/server';
import { isRecord, parseJson } from '../core/json.ts';

const FIELDS = new Set(['jsonrpc', 'id', 'method', 'params']);

/** A message that cannot be served, on any transport. */
export class BadMessage {
  readonly message: string;
  /** JSON-RPC replies with a null id when the request's own cannot be read. */
  readonly id: RequestId | null = null;
  /** A notification or a response gets no reply, however faulty it is. */
  readonly needsReply: boolean = true;

  /** `value` is as much of the message as could be read. */
  constructor(
    readonly code: ProtocolErrorCode,
    fault: string,
    value?: unknown,
  ) {
    this.message = `Nothing was done: the message ${fault}.`;
    if (!isRecord(value)) return;
    const { id, method } = value;
    const isResponse = method === undefined && ('result' in value || 'error' in value);
    this.needsReply = !isResponse && !(typeof method === 'string' && id === undefined);
    if (!isResponse && (typeof id === 'string' || typeof id === 'number')) this.id = id;
  }

  get reply(): string {
    return JSON.stringify({ jsonrpc: '2.0', id: this.id, error: { code: this.code, message: this.message } });
  }
}

/** Returns the JSON value, or a `BadMessage`. */
export function decodeJson(bytes: Uint8Array): unknown {
  let text: string;
  try {
    // Replacing bad bytes would silently change a file's content.
    text = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return new BadMessage(ProtocolErrorCode.ParseError, 'is not UTF-8');
  }
  const value = parseJson(text);
  return value === undefined ? new BadMessage(ProtocolErrorCode.ParseError, 'is not JSON') : value;
}

function envelopeFault(value: Record<string, unknown>): string | undefined {
  const { jsonrpc, id, method, params = {} } = value;
  if (jsonrpc !== '2.0') return 'needs "jsonrpc": "2.0"';
  if (typeof method !== 'string') return 'needs a method, as a string';
  if (id !== undefined && typeof id !== 'string' && !Number.isSafeInteger(id))
    return 'has an id that is neither a string nor an integer';
  if (Object.keys(value).some((key) => !FIELDS.has(key))) return `has a field other than ${[...FIELDS].join(', ')}`;
  return typeof params === 'object' && params !== null ? undefined : 'has params that are not an object';
}

export function checkMessage(value: unknown): JSONRPCMessage | BadMessage {
  if (value instanceof BadMessage) return value;
  if (isJSONRPCRequest(value) || isJSONRPCNotification(value) || isJSONRPCResponse(value)) return value;
  if (!isRecord(value)) return new BadMessage(ProtocolErrorCode.InvalidRequest, 'is not a single JSON object');
  const fault = envelopeFault(value);
  if (fault) return new BadMessage(ProtocolErrorCode.InvalidRequest, fault, value);
  const part = Array.isArray(value.params) ? 'params that are not an object' : 'an invalid params._meta';
  return new BadMessage(ProtocolErrorCode.InvalidParams, `has ${part}`, value);
}
