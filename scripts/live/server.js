import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

const BINARY = fileURLToPath(new URL('../../dist/pve-mcp.js', import.meta.url));
const LONGEST_CALL_MINUTES = 30;

/** The built server behind an MCP client. Its stderr, which is the journal, is shown only if it cannot start. */
export async function startServer(env, signal) {
  const transport = new StdioClientTransport({ command: process.execPath, args: [BINARY], env, stderr: 'pipe' });
  let said = '';
  transport.stderr.on('data', (chunk) => {
    said = (said + chunk).slice(-2000);
  });
  const client = new Client({ name: 'pve-mcp-live-test', version: '0' });
  await client.connect(transport).catch((error) => {
    throw new Error(said.trim() || error.message);
  });
  const { tools } = await client.listTools();

  async function send(name, args) {
    const reply = await client.callTool({ name, arguments: args }, { signal, timeout: 600_000 });
    const text = reply.content.flatMap((part) => part.text ?? []).join('\n');
    if (reply.isError) throw new Error(text);
    return { ...reply.structuredContent, text };
  }

  return {
    version: client.getServerVersion().version,
    offers: (name) => tools.some((tool) => tool.name === name),
    close: () => client.close(),
    /** Confirms and waits. Anything but `done` throws. */
    async call(name, args = {}) {
      const deadline = Date.now() + LONGEST_CALL_MINUTES * 60_000;
      let result = await send(name, args);
      if (result.status === 'needs_confirmation') result = await send(name, { ...args, confirm: result.confirm });
      while (result.status === 'running' && Date.now() < deadline)
        result = await send('pve_wait', { handle: result.handle });
      if ((result.status ?? 'done') !== 'done') throw new Error(result.text);
      return result;
    },
  };
}
