import * as z from 'zod';
import type { Tool } from './definition.ts';

/** A tool as a server with several clusters offers it. */
export function withCluster(tool: Tool, names: readonly string[]): Tool {
  const { everywhere, view, input } = tool;
  const choice = z.enum(names);
  const cluster = everywhere ? choice.optional().describe(everywhere.without) : choice.describe('Which cluster');
  const shape = { ...view.fields.shape, ...everywhere?.view?.fields.shape };
  return {
    ...tool,
    input: input.extend({ cluster }),
    view: everywhere?.view ? { ...view, fields: z.object(shape) } : view,
  };
}
