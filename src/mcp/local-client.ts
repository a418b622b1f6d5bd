import { Client, InMemoryTransport } from '@modelcontextprotocol/client';
import { VERSION } from '../core/version.ts';
import type { Dispatcher } from '../service/dispatcher.ts';
import { serve } from './server.ts';

export interface LocalClient {
  call(
    tool: string,
    args: Record<string, unknown>,
    onProgress: (message: string) => void,
  ): Promise<{ text: string; failed: boolean }>;
  close(): Promise<void>;
}

/** An MCP client connected to a server in this process. */
export async function connectLocally(dispatcher: Dispatcher): Promise<LocalClient> {
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  const server = serve(dispatcher, theirs);
  const client = new Client({ name: 'pve-mcp-demo', version: VERSION });
  await client.connect(ours);
  return {
    async call(name, args, onProgress) {
      const { content, isError = false } = await client.callTool(
        { name, arguments: args },
        { onprogress: ({ message = '' }) => onProgress(message) },
      );
      return { text: content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n'), failed: isError };
    },
    async close() {
      await client.close();
      await server.close();
    },
  };
}
