import { type Effect, onlyReads } from '../core/policy.ts';

/**
 * What a call can do with some of its arguments.
 *
 * - `creates`: makes something new each time.
 * - `fetches`: has a node get something from outside the cluster.
 * - `replaces`: puts something that exists into a given state, so that a repeat changes nothing more.
 * - `alters`: changes or interrupts something that exists, and may do so again when repeated.
 * - `deletes`: removes data.
 * - `runs`: runs the caller's commands or keys, which can do anything.
 */
export type Consequence = 'creates' | 'fetches' | 'replaces' | 'alters' | 'deletes' | 'runs';

export interface Declared {
  /** The effects that the tool always needs. They decide whether it is offered; the guard still checks each request. */
  effects: readonly Effect[];
  consequences: readonly Consequence[];
}

export interface Hints {
  readOnlyHint: boolean;
  destructiveHint: boolean;
  idempotentHint: boolean;
  openWorldHint: boolean;
}

/** MCP's annotations. Each describes the worst case, since a host decides by them without seeing the arguments. */
export function hintsOf({ effects, consequences }: Declared): Hints {
  const can = (...wanted: (Effect | Consequence)[]): boolean =>
    [...effects, ...consequences].some((each) => wanted.includes(each));
  return {
    readOnlyHint: onlyReads(effects),
    destructiveHint: can('destroy', 'exec', 'replaces', 'alters', 'deletes', 'runs'),
    idempotentHint: !can('creates', 'alters', 'deletes', 'runs'),
    openWorldHint: can('exec', 'fetches', 'runs'),
  };
}

export const READS: Declared = { effects: ['read'], consequences: [] };
