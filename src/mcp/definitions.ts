import type { Tool as McpTool } from '@modelcontextprotocol/server';
import type { Tool } from '../tools/definition.ts';
import { advertisedInput, advertisedOutput } from '../tools/json-schema.ts';

/** A tool as `tools/list` shows it. */
export function definitionOf(tool: Tool): McpTool {
  return {
    name: tool.name,
    title: tool.title,
    description: tool.description,
    inputSchema: advertisedInput(tool.input) as McpTool['inputSchema'],
    outputSchema: { ...advertisedOutput(tool.view.fields) },
    annotations: {
      readOnlyHint: tool.effects.every((effect) => effect === 'read'),
      destructiveHint: tool.destructive,
      idempotentHint: tool.idempotent,
      // Only a command can reach past the cluster.
      openWorldHint: tool.effects.includes('exec'),
    },
  };
}
