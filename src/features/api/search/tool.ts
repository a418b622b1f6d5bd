import * as z from 'zod';
import { requireSearchIndex } from '../../../cluster/schema/load.ts';
import { hint } from '../../../toolkit/blocks.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { table } from '../../../toolkit/format.ts';
import { defineView } from '../../../toolkit/view.ts';

const DEFAULT_LIMIT = 10;

const view = defineView(
  z.object({ items: z.array(z.object({ method: z.string(), path: z.string(), summary: z.string() })) }),
  {
    blocks: ({ items }) =>
      items.length > 0
        ? [table(items)]
        : ['no endpoint matches', hint('Name the thing and the action, as in "list users".')],
    shrink: ({ items }, room) => ({
      kept: { items: items.slice(0, room) },
      note: room < items.length ? `only the best ${room} fit. Use more exact words.` : undefined,
    }),
  },
);

export const apiSearchTool = defineReading({
  name: 'pve_api_search',
  title: 'Find a Proxmox API endpoint',
  description:
    "Search the cluster's own API schema, and return each matching endpoint's method, path and summary, best first. Use it only when no named tool fits, as for SDN or realms; then read pve_api_describe and call pve_api. In `query`, name an action and a thing: verbs favour the matching method, and synonyms and typos match. Neither privileges nor policy filter the results.",
  returns: '`items` is empty if nothing matches. Raise `limit` for more.',
  privileges: { main: {} },
  parameters: {
    // The length is limited, since fuzzy matching takes memory quadratic in a word's length.
    query: z
      .string()
      .trim()
      .refine((text) => text.length <= 500, 'must be at most 500 characters')
      .describe('Plain words, such as "create vnet".'),
    limit: z.int().min(1).optional().describe(`Most rows. Default: ${DEFAULT_LIMIT}.`),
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
