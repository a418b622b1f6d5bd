import { mkdtempSync, rmSync } from 'node:fs';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, type ElicitResult, InMemoryTransport } from '@modelcontextprotocol/client';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/client/validators/ajv';
import { expect, onTestFinished } from 'vitest';
import { readSettings, type SshStandIn, withSshStandIn } from '../../src/core/settings/index.ts';
// The virtual clock would run out a call's time while the product loads this.
import '../../src/features/provisioning/provision/user-data/builder.ts';
import { serve } from '../../src/mcp/server.ts';
import { Service } from '../../src/service/service.ts';
import { type SimOptions, type Simulator, startSimulator } from '../../src/sim/index.ts';
import { connectInMemory } from './in-memory.ts';
import { schemaViolations } from './official-schema.ts';
import { referenceDir } from './reference.ts';
import { VirtualClock } from './virtual-clock.ts';

export type Env = Record<string, string | undefined>;

export const VERSIONS = [8, 9] as const;

export function scratchFolder() {
  const folder = mkdtempSync(join(process.env.PVE_TEST_SCRATCH ?? tmpdir(), 'pve-mcp-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A simulator whose requests are all checked against the official schema when the test ends. */
export async function checkedSimulator(options: SimOptions = {}) {
  const sim = await startSimulator(options);
  onTestFinished(async () => {
    await sim.close();
    if (!referenceDir) return;
    const distinct = new Map(
      sim.requests.map((request) => [JSON.stringify([request.method, request.path, request.params]), request]),
    );
    expect([...distinct.values()].flatMap((request) => schemaViolations(sim.version, request))).toEqual([]);
  });
  return sim;
}

/** Shortens the tasks of a simulator that runs in real time. */
export function withShortTasks(sim: Simulator, ms = 20) {
  Object.assign(sim.timings, Object.fromEntries(Object.keys(sim.timings).map((key) => [key, ms])));
  return sim;
}

export function envFor(sim: Simulator, stateDir: string): Record<string, string> {
  return {
    PVE_HOST: `127.0.0.1:${sim.port}`,
    PVE_FINGERPRINT: sim.fingerprint,
    PVE_TOKEN_ID: sim.admin.tokenId,
    PVE_TOKEN_SECRET: sim.admin.tokenSecret,
    PVE_ALLOW_WRITES: 'true',
    PVE_STATE_DIR: stateDir,
    // Tests must never load the config file of whoever runs them.
    PVE_CONFIG: devNull,
  };
}

export function tokenEnv(sim: Simulator, acl: Record<string, string[]>, id = 'ops@pve!limited'): Env {
  return { PVE_TOKEN_ID: id, PVE_TOKEN_SECRET: sim.addToken(id, acl).tokenSecret };
}

export interface ServerOptions {
  env?: Env;
  era?: 'legacy' | 'modern';
  /** The name that the client reports. */
  clientName?: string;
  /** One of the config file's callers. */
  caller?: string;
  /** Answers elicitation requests. Without it, the client cannot ask. */
  person?: (question: string) => ElicitResult | Promise<ElicitResult>;
}

const ajv = new AjvJsonSchemaValidator();
const validators = new Map();

/** Every client checks results against the same few schemas, and compiling them is slow. */
const jsonSchemaValidator = {
  getValidator(schema: object) {
    const key = JSON.stringify(schema);
    if (!validators.has(key)) validators.set(key, ajv.getValidator(schema));
    return validators.get(key);
  },
};

type CallOptions = Parameters<Client['callTool']>[1];

export async function startServer(clock: VirtualClock, env: Env, options: ServerOptions, ssh?: SshStandIn) {
  const { era = 'legacy', person, caller, clientName = 'test' } = options;
  const echoed: string[] = [];
  const settings = ssh ? withSshStandIn(readSettings(env), ssh) : readSettings(env);
  const service = new Service(settings, { clock, echo: (line) => echoed.push(line) });
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  const server = serve(
    service.dispatcher(
      caller,
      settings.callers.find(({ name }) => name === caller),
    ),
    theirs,
  );
  const client = new Client(
    { name: clientName, version: '0' },
    {
      jsonSchemaValidator,
      capabilities: person && { elicitation: {} },
      versionNegotiation: era === 'modern' ? { mode: { pin: '2026-07-28' } } : undefined,
    },
  );
  if (person) client.setRequestHandler('elicitation/create', ({ params }) => person(params.message));
  await client.connect(ours);
  // Having listed the tools, the client checks each result against its output schema.
  const { tools } = await client.listTools();
  let stopped: Promise<void> | undefined;
  const stop = () => {
    stopped ??= clock.during(client.close().then(() => Promise.all([server.close(), service.close()]))).then(() => {});
    return stopped;
  };
  onTestFinished(stop);

  async function call(name: string, args: Record<string, unknown> = {}, options?: CallOptions) {
    const reply = await clock.during(client.callTool({ name, arguments: args }, options));
    const text = reply.content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n');
    expect(text.length).toBeLessThanOrEqual(20_000);
    expect(JSON.stringify(reply.structuredContent ?? '').length).toBeLessThanOrEqual(20_000);
    // The round trip through JSON matches what a real transport does.
    return { text, failed: reply.isError ?? false, data: JSON.parse(JSON.stringify(reply.structuredContent ?? null)) };
  }

  return {
    client,
    tools,
    call,
    stop,
    /** The journal records that went to stderr. */
    echoed,
    /** Makes a call, and repeats it with `confirm` if it asks for that. */
    async confirmed(name: string, args: Record<string, unknown>) {
      const first = await call(name, args);
      return first.data?.status === 'needs_confirmation' ? call(name, { ...args, confirm: first.data.confirm }) : first;
    },
    /** The structured result of a call that must not fail. */
    async ok(name: string, args?: Record<string, unknown>, options?: CallOptions) {
      const { failed, text, data } = await call(name, args, options);
      expect(failed, text).toBe(false);
      return data;
    },
    /** The text of a call that must fail. */
    async error(name: string, args?: Record<string, unknown>) {
      const { failed, text, data } = await call(name, args);
      expect(failed, text).toBe(true);
      expect(data).toBeNull();
      return text;
    },
  };
}

/**
 * A simulated cluster and a server on one virtual clock, with an MCP client connected. `tls` joins them by real sockets.
 * `ssh` turns SSH on, to the simulated nodes of `sim.ssh`.
 */
export async function startLab({
  env,
  era,
  person,
  clientName,
  tls,
  ssh,
  ...simOptions
}: SimOptions & ServerOptions & { tls?: boolean; ssh?: boolean } = {}) {
  const clock = new VirtualClock();
  const sim = await checkedSimulator({ clock, ...simOptions });
  clock.held = () => sim.held;
  if (!tls) connectInMemory(sim);
  const stateDir = scratchFolder();
  /** Another server on the same cluster and state folder. */
  const connect = (options: ServerOptions = {}) =>
    startServer(
      clock,
      { ...envFor(sim, stateDir), ...(ssh && { PVE_SSH_ENABLED: 'true' }), ...env, ...options.env },
      { era, person, clientName, ...options },
      ssh ? async (call) => sim.ssh.run(call) : undefined,
    );
  return {
    sim,
    clock,
    stateDir,
    connect,
    ...(await connect()),
    /** The requests that could change something. */
    writes: (path = /./) =>
      sim.requests.filter(
        (request) => request.method !== 'GET' && request.path !== '/access/ticket' && path.test(request.path),
      ),
  };
}

export type Lab = Awaited<ReturnType<typeof startLab>>;
