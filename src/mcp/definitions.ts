import type { Tool as McpTool } from '@modelcontextprotocol/server';
import type { ToolEntry } from '../service/entry.ts';
import { hintsOf } from '../toolkit/hints.ts';

/** A tool as `tools/list` shows it. */
export function definitionOf(tool: ToolEntry): McpTool {
  return {
    name: tool.name,
    title: tool.title,
    description: tool.description,
    inputSchema: tool.inputSchema as McpTool['inputSchema'],
    outputSchema: { ...tool.outputSchema },
    annotations: hintsOf(tool),
  };
}
