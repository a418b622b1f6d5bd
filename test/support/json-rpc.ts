import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { onTestFinished } from 'vitest';
import { readSettings } from '../../src/core/settings/index.ts';
import { boundedStdio } from '../../src/mcp/bounded-stdio.ts';
import { serve } from '../../src/mcp/server.ts';
import { Service } from '../../src/service/service.ts';
import { send, serveHere, tokenOf } from './http.ts';
import type { Env } from './lab.ts';

export const MODERN = '2026-07-28';

type Headers = Record<string, string>;
type Message = ReturnType<typeof JSON.parse>;

/** Sends one line or body. Returns the messages that came back, up to the reply if `answered`. */
type Exchange = (bytes: string | Buffer, headers: Headers, answered: boolean) => Promise<Message[]>;

function overStdio(env: Env): Exchange {
  const [input, output] = [new PassThrough(), new PassThrough()];
  const server = serve(new Service(readSettings(env), { echo() {} }).dispatcher(), boundedStdio(input, output));
  onTestFinished(() => server.close());
  const lines = createInterface(output)[Symbol.asyncIterator]();
  return async (bytes, _headers, answered) => {
    input.write(Buffer.concat([Buffer.from(bytes), Buffer.from('\n')]));
    const messages: Message[] = [];
    if (!answered) return messages;
    do messages.push(JSON.parse((await lines.next()).value));
    while ('method' in messages.at(-1));
    return messages;
  };
}

async function overHttp(env: Env): Promise<Exchange> {
  const { url } = await serveHere(env);
  let session: string | undefined;
  return async (body, headers) => {
    const reply = await send(url, { token: tokenOf('http'), session, headers, body });
    session ??= reply.headers['mcp-session-id']?.toString();
    const isStream = reply.headers['content-type'] === 'text/event-stream';
    const texts = isStream ? (reply.text.match(/(?<=^data: ).+/gm) ?? []) : [reply.text];
    return texts.filter(Boolean).map((text) => JSON.parse(text));
  };
}

/** A client with no SDK, which would refuse to send a faulty message and would tidy the replies. */
export async function bareClient(env: Env, transport: string, version: string, capabilities: object = {}) {
  const exchange = transport === 'stdio' ? overStdio(env) : await overHttp(env);
  const clientInfo = { name: 'bare', version: '0' };
  let id = 0;

  /** Returns the request's notifications and then its reply. */
  function stream(method: string, params: Record<string, unknown> = {}, claimed = version) {
    const envelope = version === MODERN && {
      'io.modelcontextprotocol/protocolVersion': claimed,
      'io.modelcontextprotocol/clientInfo': clientInfo,
      'io.modelcontextprotocol/clientCapabilities': capabilities,
    };
    const name = params.name ?? params.uri;
    const headers = {
      'mcp-protocol-version': claimed,
      ...(envelope && { 'mcp-method': method, ...(typeof name === 'string' && { 'mcp-name': name }) }),
    };
    const full = envelope ? { ...params, _meta: { ...envelope, ...Object(params._meta) } } : params;
    return exchange(JSON.stringify({ jsonrpc: '2.0', id: ++id, method, params: full }), headers, true);
  }
  const request = async (...args: Parameters<typeof stream>) => (await stream(...args)).at(-1);
  const headers = { 'mcp-protocol-version': version };
  const raw = async (bytes: string | Buffer) => (await exchange(bytes, headers, true)).at(-1);
  const tell = (text: string) => exchange(text, headers, false);

  const opening =
    version === MODERN
      ? await request('server/discover')
      : await request('initialize', { protocolVersion: version, capabilities, clientInfo });
  if (version !== MODERN) await tell('{"jsonrpc":"2.0","method":"notifications/initialized"}');
  return { opening: opening.result, request, stream, raw, tell };
}
