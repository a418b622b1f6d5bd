import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { Client, type ElicitResult, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { expect, onTestFinished } from 'vitest';
import { readSettings } from '../../src/core/settings/index.ts';
import { LIMITS, type Limits } from '../../src/mcp/http/limits.ts';
import { jsonLog } from '../../src/mcp/http/log.ts';
import { serveHttp } from '../../src/mcp/http/server.ts';
import { Service } from '../../src/service/service.ts';
import { BINARY } from './binary.ts';
import { checkedSimulator, type Env, envFor, scratchFolder, withShortTasks } from './lab.ts';

export const ERAS = ['legacy', 'modern'] as const;
export const LONG_TIMEOUT = { timeout: 60_000 };
export const YES: ElicitResult = { action: 'accept', content: { confirm: true } };

/** The caller `http` uses this as PVE_HTTP_TOKEN. */
export const tokenOf = (caller: string) => `token-for-tests-of-${caller}`;

/** A config file's table for a caller who logs in with `tokenOf(name)`. */
export function callerTable(name: string, ...lines: string[]) {
  const hash = createHash('sha256').update(tokenOf(name)).digest('hex');
  return [`[callers.${name}]`, `token_sha256 = "${hash}"`, ...lines, ''].join('\n');
}

/** A simulator in real time with short tasks, and the settings of a server in front of it. */
export async function httpCluster(config = callerTable('ann') + callerTable('bob')) {
  const sim = withShortTasks(await checkedSimulator(), 10);
  const PVE_CONFIG = join(scratchFolder(), 'config.toml');
  writeFileSync(PVE_CONFIG, config);
  const stateDir = scratchFolder();
  const writes = (path: RegExp) => sim.requests.filter((sent) => sent.method !== 'GET' && path.test(sent.path));
  return { sim, stateDir, writes, env: { ...envFor(sim, stateDir), PVE_CONFIG, PVE_HTTP_TOKEN: tokenOf('http') } };
}

/** The server in this process, on a free port. */
export async function serveHere(env: Env, limits: Partial<Limits> = {}) {
  const lines: string[] = [];
  const echo = (line: string) => void lines.push(line);
  const settings = readSettings(env);
  const server = await serveHttp(new Service(settings, { echo }), settings, {
    listen: { name: '127.0.0.1', port: 0 },
    log: jsonLog(echo),
    limits: { ...LIMITS, drainMs: 0, ...limits },
  });
  onTestFinished(server.stop);
  return { ...server, logs: () => lines.map((line) => JSON.parse(line)) };
}

/** The built `pve-mcp serve` in a process of its own, on a free port. */
export async function spawnServe(env: Env, ...args: string[]) {
  const child = spawn(process.execPath, [BINARY, 'serve', '--listen', '127.0.0.1:0', ...args], {
    env: { PVE_CONFIG: devNull, ...env },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = once(child, 'close');
  /** Sends the signal and returns the exit code. */
  const signal = async (name: NodeJS.Signals) => {
    child.kill(name);
    return (await ended)[0];
  };
  onTestFinished(() => signal('SIGTERM'));
  const lines: string[] = [];
  const reader = createInterface(child.stderr).on('line', (line) => lines.push(line));
  await Promise.race([once(reader, 'line'), ended]);
  expect(lines[0]).toContain('"listening"');
  const logs = () => lines.map((line) => JSON.parse(line));
  return { url: String(logs()[0].url), logs, signal };
}

interface ClientOptions {
  era?: (typeof ERAS)[number];
  clientName?: string;
  /** Answers elicitation requests. Without it, the client cannot ask. */
  person?: (question: string, withdrawn: AbortSignal) => ElicitResult | Promise<ElicitResult>;
  transport?: ConstructorParameters<typeof StreamableHTTPClientTransport>[1];
}

/** The SDK's v2 client. */
export async function connectHttp(url: string, token?: string, { era, person, ...options }: ClientOptions = {}) {
  const headers: Record<string, string> = token ? { authorization: `Bearer ${token}` } : {};
  const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers }, ...options.transport });
  const client = new Client(
    { name: options.clientName ?? 'test', version: '0' },
    {
      capabilities: person && { elicitation: {} },
      versionNegotiation: era === 'modern' ? { mode: { pin: '2026-07-28' } } : undefined,
    },
  );
  if (person)
    client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) => person(params.message, mcpReq.signal));
  await client.connect(transport);
  onTestFinished(() => client.close());
  const { tools } = await client.listTools();
  async function call(name: string, args: object, failed: boolean, extra?: Parameters<Client['callTool']>[1]) {
    const reply = await client.callTool({ name, arguments: { ...args } }, extra);
    const said = reply.content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n');
    expect(reply.isError ?? false, said).toBe(failed);
    return failed ? said : JSON.parse(JSON.stringify(reply.structuredContent));
  }
  return {
    client,
    transport,
    tools: tools.map(({ name }) => name),
    ok: (name: string, args = {}, extra?: Parameters<Client['callTool']>[1]) => call(name, args, false, extra),
    error: (name: string, args = {}): Promise<string> => call(name, args, true),
  };
}

export const rpc = (method: string, params: object = {}) => ({ jsonrpc: '2.0', id: 1, method, params });

export const INITIALIZE = rpc('initialize', {
  protocolVersion: '2025-11-25',
  capabilities: {},
  clientInfo: { name: 'test', version: '0' },
});

interface Raw {
  token?: string;
  session?: string;
  method?: string;
  headers?: Record<string, string>;
  body?: object | string;
}

/** Sends a request exactly as given, including headers that fetch would replace. The response's body is left unread. */
export async function begin(url: string | URL, { token, session, body, method, headers }: Raw = {}) {
  const outgoing = request(url, {
    agent: false,
    method: method ?? (body === undefined ? 'GET' : 'POST'),
    headers: {
      accept: 'application/json, text/event-stream',
      'content-type': 'application/json',
      ...(token && { authorization: `Bearer ${token}` }),
      ...(session && { 'mcp-session-id': session }),
      ...headers,
    },
  });
  onTestFinished(() => void outgoing.destroy());
  outgoing.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  return (await once(outgoing, 'response'))[0] as IncomingMessage;
}

export async function send(url: string | URL, raw?: Raw) {
  const response = await begin(url, raw);
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

export async function openSession(url: string, token: string, body: object = INITIALIZE) {
  const { status, headers } = await send(url, { token, body });
  expect(status).toBe(200);
  return String(headers['mcp-session-id']);
}

/** The value of one series of /metrics. */
export async function metric(url: string, series: string) {
  const { text: page } = await send(new URL('/metrics', url), { token: tokenOf('http') });
  return Number(
    page
      .split('\n')
      .find((line) => line.startsWith(`${series} `))
      ?.slice(series.length),
  );
}
