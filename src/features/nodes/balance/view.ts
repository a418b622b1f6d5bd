import * as z from 'zod';
import { plural } from '../../../core/text.ts';
import { manyResult } from '../../../jobs/guests/each-guest.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import type { Block } from '../../../toolkit/blocks.ts';
import { defineView, type View } from '../../../toolkit/view.ts';
import { migrationsView } from '../../guests/migrate/index.ts';
import { type Load, type NodeLoad, percentOf, spreadOf } from './load.ts';

const shares = z.object({ mem_percent: z.number(), cpu_percent: z.number() });
const beforeAndAfter = z.object({ before: shares, after: shares });

type Shares = z.infer<typeof shares>;

export const balanceFields = manyResult.extend({
  /** Also counts the guests that HA took along. */
  moved: z.int(),
  nodes: z.array(beforeAndAfter.extend({ node: z.string() })),
  /** Absent if fewer than two nodes were compared. */
  spread: beforeAndAfter.optional(),
  reason: z.string().optional(),
});

export type BalanceFields = z.infer<typeof balanceFields>;

function rounded({ mem, cpu }: Load): Shares {
  return { mem_percent: Math.max(0, Math.round(mem)), cpu_percent: Math.max(0, Math.round(cpu)) };
}

export function compare(
  before: readonly NodeLoad[],
  after: readonly NodeLoad[],
): Pick<BalanceFields, 'nodes' | 'spread'> {
  return {
    nodes: before.map(({ node, used, size }, index) => ({
      node,
      before: rounded(percentOf(used, size)),
      after: rounded(percentOf(after[index]?.used ?? used, size)),
    })),
    spread: before.length > 1 ? { before: rounded(spreadOf(before)), after: rounded(spreadOf(after)) } : undefined,
  };
}

const inWords = ({ mem_percent, cpu_percent }: Shares): string => `memory ${mem_percent}%, CPU ${cpu_percent}%`;

export function nodeSteps(before: readonly NodeLoad[], after: readonly NodeLoad[]): PlanStep[] {
  return compare(before, after).nodes.map((each) => {
    const [was, will] = [inWords(each.before), inWords(each.after)];
    const action = was === will ? `load of ${each.node} stays at ${was}` : `load of ${each.node}`;
    return { action, before: was, after: will };
  });
}

function headlineOf({ moved, spread, reason }: BalanceFields): string {
  if (reason || !spread) return `no guest was moved: ${reason}`;
  const { before, after } = spread;
  return `moved ${plural(moved, 'guest')}; the spread goes from ${before.mem_percent} to ${after.mem_percent} points in memory, and from ${before.cpu_percent} to ${after.cpu_percent} in CPU`;
}

function tableOf({ nodes }: BalanceFields): Block[] {
  const rows = nodes.map(({ node, before, after }) => [
    node,
    ...[before.mem_percent, after.mem_percent, before.cpu_percent, after.cpu_percent].map((share) => `${share}%`),
  ]);
  const columns = ['node', 'memory before', 'memory after', 'CPU before', 'CPU after'];
  return rows.length > 0 ? [{ kind: 'table', columns, rows }] : [];
}

export const balanceView: View = {
  ...defineView(balanceFields, {
    blocks: (result) => [
      headlineOf(result),
      ...tableOf(result),
      ...(result.results.length > 0 ? migrationsView.blocks(result) : []),
    ],
  }),
  shrink: (result, room) => migrationsView.shrink?.(result, room) ?? { kept: result },
};
