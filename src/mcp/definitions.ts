import type { Tool as McpTool } from '@modelcontextprotocol/server';
import type { ToolEntry } from '../service/entry.ts';

/** A tool as `tools/list` shows it. */
export function definitionOf(tool: ToolEntry): McpTool {
  return {
    name: tool.name,
    title: tool.title,
    description: tool.description,
    inputSchema: tool.inputSchema as McpTool['inputSchema'],
    outputSchema: { ...tool.outputSchema },
    annotations: {
      readOnlyHint: tool.effects.every((effect) => effect === 'read'),
      destructiveHint: tool.destructive,
      idempotentHint: tool.idempotent,
      // Only a command in a guest or on a node can affect anything outside the cluster.
      openWorldHint: tool.effects.includes('exec'),
    },
  };
}
