import type { Selector } from './selector.ts';

export const EFFECTS = ['read', 'write', 'exec', 'destroy', 'admin'] as const;

export type Effect = (typeof EFFECTS)[number];

export const CONFIRM_MODES = ['auto', 'human', 'repeat', 'off'] as const;

/** What the administrator lets this server do. */
export interface Policy {
  allowWrites: boolean;
  deny: readonly Effect[];
  scope?: Selector;
  protect?: Selector;
  confirm: (typeof CONFIRM_MODES)[number];
  /** Names or globs; a leading `-` removes. */
  tools: readonly string[];
}
