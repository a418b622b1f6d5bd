import { Client, type Transport } from '@modelcontextprotocol/client';
import { EXTENSION_ID, RESOURCE_MIME_TYPE } from '@modelcontextprotocol/ext-apps/server';
import { onTestFinished } from 'vitest';

/** A client that says it shows MCP Apps. */
export async function appsClient(transport: Transport, { modern = false, apps = true } = {}) {
  const client = new Client(
    { name: 'test', version: '0' },
    {
      capabilities: apps ? { extensions: { [EXTENSION_ID]: { mimeTypes: [RESOURCE_MIME_TYPE] } } } : {},
      versionNegotiation: modern ? { mode: { pin: '2026-07-28' } } : undefined,
    },
  );
  await client.connect(transport);
  onTestFinished(() => client.close());
  return { client, tools: (await client.listTools()).tools };
}
