import { CLIENT_CAPABILITIES_META_KEY, type McpServer, type ServerContext } from '@modelcontextprotocol/server';
import * as z from 'zod';

export const APP_MIME_TYPE = 'text/html;profile=mcp-app';
export const APPS_EXTENSION = 'io.modelcontextprotocol/ui';

const withApps = z.object({
  extensions: z.object({ [APPS_EXTENSION]: z.object({ mimeTypes: z.array(z.string()) }) }),
});

/**
 * From protocol 2026-07-28 on, a client declares its capabilities in each request.
 * Older ones do so in `initialize`.
 */
export function showsApps({ server }: McpServer, { mcpReq }: ServerContext): boolean {
  const envelope: Record<string, unknown> = { ...mcpReq.envelope };
  const declared = withApps.safeParse(envelope[CLIENT_CAPABILITIES_META_KEY] ?? server.getClientCapabilities());
  return declared.data?.extensions[APPS_EXTENSION].mimeTypes.includes(APP_MIME_TYPE) ?? false;
}
