import type { Tool } from '../toolkit/definition.ts';
import { advertisedInput, advertisedOutput, type ObjectSchema } from './json-schema.ts';

/** What it takes to offer and list a tool. All but `load` is plain data, which the build works out beforehand. */
export interface ToolEntry
  extends Pick<Tool, 'name' | 'title' | 'description' | 'effects' | 'overSsh' | 'destructive' | 'idempotent'> {
  inputSchema: ObjectSchema;
  outputSchema: ObjectSchema;
  /** If, of several clusters, a call need not name one: what that means, and what the answer then holds. */
  everywhere?: { without: string; outputSchema: ObjectSchema };
  load(): Promise<Tool>;
}

export function entryOf(tool: Tool): ToolEntry {
  const { name, title, description, effects, overSsh, destructive, idempotent, view, everywhere } = tool;
  return {
    name,
    title,
    description,
    effects,
    overSsh,
    destructive,
    idempotent,
    inputSchema: advertisedInput(tool.input),
    outputSchema: advertisedOutput(view.fields),
    everywhere: everywhere && {
      without: everywhere.without,
      outputSchema: advertisedOutput(view.fields.extend(everywhere.view?.fields.shape ?? {})),
    },
    load: () => Promise.resolve(tool),
  };
}
