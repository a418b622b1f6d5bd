import type { McpServer, ServerContext } from '@modelcontextprotocol/server';
import type { CallChannel } from '../service/dispatcher.ts';
import { originOf } from './origin.ts';

/** Seconds after which a client gives up on a call, by the name that it reports. */
const CUT_OFFS = new Map<string, { seconds: number; progressExtends?: true }>([
  ['claude-ai', { seconds: 60 }],
  // Progress extends it, but one limit for stdio and HTTP is simpler, and costs a call every five minutes.
  ['claude-code', { seconds: 300 }],
  ['codex-mcp-client', { seconds: 300 }],
  ['cursor-vscode', { seconds: 300 }],
  ['gemini-cli-mcp-client', { seconds: 600 }],
  ['opencode', { seconds: 60, progressExtends: true }],
]);

/** The client's clock starts before ours, and the answer has to travel back. */
const MARGIN_SECONDS = 10;

export function clientNameOf(mcp: McpServer, context: ServerContext): string | undefined {
  return originOf(mcp, context).client?.name;
}

/** What keeps a call from being cut off. Other clients are programs, which choose their own limit and `timeout`. */
export function limitsOf(mcp: McpServer, context: ServerContext): Pick<CallChannel, 'longestWaitMs' | 'needsProgress'> {
  const cutOff = CUT_OFFS.get(clientNameOf(mcp, context) ?? '');
  if (!cutOff) return {};
  return cutOff.progressExtends && context.mcpReq._meta?.progressToken !== undefined
    ? { needsProgress: true }
    : { longestWaitMs: 1000 * (cutOff.seconds - MARGIN_SECONDS) };
}
