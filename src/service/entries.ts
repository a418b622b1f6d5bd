import { TOOLS } from './catalog.ts';
import { entryOf, type ToolEntry } from './entry.ts';

// The build replaces this file with its value (scripts/precompute-entries.js), so that tools load only when called.
export const ENTRIES: readonly ToolEntry[] = TOOLS.map(entryOf);
