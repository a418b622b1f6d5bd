import type { ClientRequest } from 'node:http';
import { Agent, type RequestOptions, request } from 'node:https';
import type { Duplex } from 'node:stream';
import { messageOf, systemCode } from '../core/errors.ts';
import { formatHost, type Host } from '../core/hosts.ts';
import type { Trust } from '../core/settings/index.ts';
import { ApiFailure, type HttpReply } from './errors.ts';
import { connectTrusted } from './tls.ts';

/** Proxmox closes a connection that idles for 5 s. Closing it earlier keeps a write from racing with that. */
const IDLE_MS = 3000;
const MIB = 2 ** 20;

/** A parsed reply takes about ten times its size in memory. `node:v8` is loaded only for a large one. */
function refuseOversized(bytes: number, method: string): ApiFailure | undefined {
  if (bytes <= 8 * MIB) return undefined;
  const heap = process.getBuiltinModule('node:v8').getHeapStatistics().heap_size_limit;
  const most = Math.min(64, Math.floor(heap / 16 / MIB));
  if (bytes <= most * MIB) return undefined;
  const message = `Proxmox's reply is larger than ${most} MiB, and was dropped. Ask for less at a time.`;
  // A read counts as refused, since a retry would get the same reply.
  return new ApiFailure('failed', message, method === 'GET' ? 'refused' : 'unknown');
}

export interface HttpRequest {
  method: string;
  target: string;
  headers: Record<string, string>;
  body?: string;
}

/** Signals that abort a request early. `connecting` applies only until it has a connection. */
interface EarlyEnds {
  connecting?: AbortSignal;
  replying?: AbortSignal;
}

interface ConnectOptions extends RequestOptions {
  expired?: AbortSignal;
}

class TrustingAgent extends Agent {
  isClosed = false;
  /** The agent does not track sockets that are still connecting, so `destroy` aborts these itself. */
  readonly #connecting = new Set<AbortController>();

  constructor(
    private readonly host: Host,
    private readonly trust: Trust,
  ) {
    super({ keepAlive: true, timeout: IDLE_MS });
  }

  override createConnection(options: ConnectOptions, done: (error: Error | null, socket: Duplex) => void): undefined {
    const fail = done as (error: Error) => void;
    const attempt = new AbortController();
    options.expired?.addEventListener('abort', () => attempt.abort());
    this.#connecting.add(attempt);
    connectTrusted(this.host, this.trust, attempt.signal)
      .then((socket) => done(null, socket), fail)
      .finally(() => this.#connecting.delete(attempt));
  }

  override destroy(): void {
    this.isClosed = true;
    for (const attempt of this.#connecting) attempt.abort();
    super.destroy();
  }
}

function firstEnd(limit: AbortSignal, { connecting, replying }: EarlyEnds, isConnected: () => boolean): AbortSignal {
  const end = new AbortController();
  limit.addEventListener('abort', () => end.abort());
  connecting?.addEventListener('abort', () => isConnected() || end.abort());
  replying?.addEventListener('abort', () => end.abort());
  return end.signal;
}

/** HTTPS with keep-alive to one host. Its failures say whether the request can have arrived. */
export class Transport {
  readonly #agent: TrustingAgent;

  constructor(
    readonly host: Host,
    trust: Trust,
  ) {
    this.#agent = new TrustingAgent(host, trust);
  }

  /** Begins a request, whose body and reply are the caller's to handle. */
  open({ method, target, headers }: HttpRequest, expired: AbortSignal): ClientRequest {
    // This counts as a refusal, so that it is not retried.
    if (this.#agent.isClosed) throw new ApiFailure('unreachable', 'this server is stopping.', 'refused');
    const { name: host, port } = this.host;
    const options: ConnectOptions = {
      agent: this.#agent,
      host,
      port,
      method,
      path: target,
      headers,
      signal: expired,
      expired,
    };
    return request(options);
  }

  exchange({ method, target, headers, body }: HttpRequest, limit: AbortSignal, early?: EarlyEnds): Promise<HttpReply> {
    return new Promise((resolve, reject) => {
      let connected = false;
      const expired = early ? firstEnd(limit, early, () => connected) : limit;
      const fail = (error: unknown): void => reject(this.failureOf(error, connected, expired.aborted));
      const length = method === 'GET' ? undefined : { 'content-length': String(Buffer.byteLength(body ?? '')) };
      const outgoing = this.open({ method, target, headers: { ...headers, ...length } }, expired);
      outgoing.on('response', (incoming) => {
        const chunks: Buffer[] = [];
        let size = 0;
        incoming.on('data', (chunk: Buffer) => {
          chunks.push(chunk);
          size += chunk.length;
          const refusal = refuseOversized(size, method);
          if (refusal) incoming.destroy(refusal);
        });
        incoming.on('error', fail);
        incoming.on('end', () =>
          resolve({
            status: incoming.statusCode ?? 0,
            reason: incoming.statusMessage ?? '',
            body: Buffer.concat(chunks).toString(),
          }),
        );
      });
      outgoing.once('socket', () => {
        connected = true;
      });
      outgoing.on('error', fail);
      outgoing.end(body);
    });
  }

  /** Returns the URL and agent for a websocket to the same host, with the same certificate check. */
  upgrade(target: string): { url: string; agent: Agent } {
    return { url: `wss://${formatHost(this.host)}${target}`, agent: this.#agent };
  }

  close(): void {
    this.#agent.destroy();
  }

  failureOf(error: unknown, connected: boolean, timedOut: boolean): ApiFailure {
    if (error instanceof ApiFailure) return error;
    const host = formatHost(this.host);
    const cause = timedOut ? 'timed out' : (systemCode(error) ?? messageOf(error));
    return connected
      ? new ApiFailure('unreachable', `no answer came from ${host} (${cause}).`, 'unknown', cause)
      : new ApiFailure(
          'unreachable',
          `cannot connect to ${host} (${cause}). Check PVE_HOST, and that the node is up.`,
          'unsent',
          cause,
        );
  }
}
