import { TOOLS } from './catalog.ts';
import { entryOf, type ToolEntry } from './entry.ts';

// The build replaces this file with its outcome (scripts/precompute-entries.js), so that no tool is loaded before its call.
export const ENTRIES: readonly ToolEntry[] = TOOLS.map(entryOf);
