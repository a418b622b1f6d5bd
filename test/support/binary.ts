import { devNull } from 'node:os';
import { resolve } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { onTestFinished } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };

/** Built before the tests run. */
export const BINARY = resolve(manifest.bin['pve-mcp']);

export function builtServer(env: Record<string, string>, args: string[] = []) {
  return new StdioClientTransport({
    command: process.execPath,
    args: [BINARY, ...args],
    env: { PVE_CONFIG: devNull, ...env },
    stderr: 'ignore',
  });
}

/** The built server in a process of its own, with the SDK's v2 client. */
export async function spawnServer(env: Record<string, string>, { args = [] as string[], modern = false } = {}) {
  const transport = builtServer(env, args);
  const client = new Client(
    { name: 'test', version: '0' },
    modern ? { versionNegotiation: { mode: { pin: '2026-07-28' } } } : {},
  );
  await client.connect(transport);
  onTestFinished(() => client.close());
  await client.listTools();
  return {
    client,
    pid: transport.pid,
    /** The structured result; a failure throws its text. */
    async ok(name: string, args: Record<string, unknown>) {
      const reply = await client.callTool({ name, arguments: args });
      if (reply.isError) throw new Error(JSON.stringify(reply.content));
      return JSON.parse(JSON.stringify(reply.structuredContent));
    },
    async kill() {
      const { pid } = transport;
      if (!pid) throw new Error('the server is not running');
      const closed = new Promise<void>((done) => {
        client.onclose = done;
      });
      process.kill(pid, 'SIGKILL');
      await closed;
    },
  };
}
