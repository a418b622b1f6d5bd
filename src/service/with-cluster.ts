import * as z from 'zod';
import type { Tool } from '../toolkit/definition.ts';
import type { ToolEntry } from './entry.ts';

/** A tool as a server with several clusters offers it. */
export function withCluster(entry: ToolEntry, names: string[]): ToolEntry {
  const { everywhere, inputSchema } = entry;
  const cluster = { type: 'string', enum: names, description: everywhere?.without ?? 'The cluster to use.' };
  const extend = (tool: Tool): Tool => {
    const choice = everywhere ? z.enum(names).optional() : z.enum(names);
    return { ...tool, input: tool.input.extend({ cluster: choice }) };
  };
  let loaded: Promise<Tool> | undefined;
  return {
    ...entry,
    inputSchema: {
      ...inputSchema,
      properties: { ...inputSchema.properties, cluster },
      ...(!everywhere && { required: [...(inputSchema.required ?? []), 'cluster'] }),
    },
    outputSchema: everywhere?.outputSchema ?? entry.outputSchema,
    load: () => (loaded ??= entry.load().then(extend)),
  };
}
