import * as z from 'zod';
import { Failure } from '../../core/errors.ts';
import { listChanges } from '../../ops/change-list.ts';
import type { Context } from '../../ops/context.ts';
import { listGuests } from '../../ops/guest-list.ts';
import { type Listing, type ListQuery, pageOf } from '../../ops/listing.ts';
import { listNodes } from '../../ops/node-list.ts';
import { defineReading } from '../definition.ts';
import { table } from '../format.ts';
import { pageLine, shrinkPage } from '../paging.ts';
import { identifier, offset } from '../parameters.ts';
import { defineView } from '../view.ts';

const DEFAULT_LIMIT = 50;

const kind = z.enum(['guests', 'nodes', 'changes']);

const KINDS: Record<z.infer<typeof kind>, (context: Context, query: ListQuery) => Promise<Listing>> = {
  guests: listGuests,
  nodes: listNodes,
  changes: listChanges,
};

const page = z.object({
  items: z.array(z.record(z.string(), z.unknown())),
  total: z.int(),
  offset: z.int(),
  next_offset: z.int().optional(),
});

const view = defineView(page, {
  text: ({ items, ...page }) => `${items.length > 0 ? `${table(items)}\n` : ''}${pageLine(items.length, page)}`,
  shrink: (result, room) => shrinkPage(result, 'items', result.items, room),
});

export const listTool = defineReading({
  name: 'pve_list',
  title: 'List guests or nodes',
  description:
    'List guests (templates too) or nodes with state and load, up to 10 s old, or journalled changes. For one guest in depth use pve_guest. Shows what VM.Audit and Sys.Audit allow.',
  parameters: {
    kind: kind.optional().describe('Default guests'),
    select: z.string().trim().optional().describe('Guest selector, e.g. "tag:web state:running"'),
    node: identifier('Only this node'),
    fields: z.array(z.string()).optional().describe('Extra columns: guest config keys, or addresses'),
    sort: z.string().trim().optional().describe('Column; -mem for largest first'),
    limit: z.int().min(1).optional().describe(`Rows (${DEFAULT_LIMIT})`),
    offset,
  },
  async read({ kind = 'guests', limit = DEFAULT_LIMIT, offset = 0, fields, sort, ...query }, call) {
    if (query.select && kind === 'nodes')
      throw new Failure('invalid_input', 'select picks guests. For one node, give node.');
    const listing = await KINDS[kind](call, query);
    // More rows never fit a result, and each may cost requests.
    const items = await pageOf(listing, {
      fields: fields?.flatMap((field) => field.split(',')),
      sort,
      limit: Math.min(limit, 400),
      offset,
    });
    const [total, end] = [listing.rows.length, offset + items.length];
    return { fields: { items, total, offset, next_offset: end < total ? end : undefined } };
  },
  view,
});
