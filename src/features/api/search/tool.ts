import * as z from 'zod';
import { requireSearchIndex } from '../../../cluster/schema/load.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { table } from '../../../toolkit/format.ts';
import { defineView } from '../../../toolkit/view.ts';

const DEFAULT_LIMIT = 10;

const view = defineView(
  z.object({ items: z.array(z.object({ method: z.string(), path: z.string(), summary: z.string() })) }),
  {
    blocks: ({ items }) => [
      items.length > 0 ? table(items) : 'no endpoint matches. Name the thing and the action, as in "list users".',
    ],
    shrink: ({ items }, room) => ({
      kept: { items: items.slice(0, room) },
      note: room < items.length ? `only the best ${room} fit. Use more exact words.` : undefined,
    }),
  },
);

export const apiSearchTool = defineReading({
  name: 'pve_api_search',
  title: 'Find an API endpoint',
  description: 'Find Proxmox API endpoints for what no other tool does; then use pve_api_describe.',
  privileges: { main: {} },
  parameters: {
    // The length is limited, since fuzzy matching takes memory quadratic in a word's length.
    query: z
      .string()
      .trim()
      .refine((text) => text.length <= 500, 'must be at most 500 characters')
      .describe('Plain words, e.g. "disk health"'),
    limit: z.int().min(1).optional().describe(`Rows (${DEFAULT_LIMIT})`),
  },
  async read({ query, limit = DEFAULT_LIMIT }, call) {
    // The vocabulary is loaded while Proxmox is asked for its version.
    const [index, { search }] = await Promise.all([requireSearchIndex(call), import('../../../pve/schema/search.ts')]);
    const items = search(index, query)
      .slice(0, limit)
      .map(({ method, path, summary }) => ({ method, path, summary }));
    return { fields: { items } };
  },
  view,
});
