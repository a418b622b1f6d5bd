import * as z from 'zod';
import { joinFirst, plural } from '../../../core/text.ts';
import { hint } from '../../../toolkit/blocks.ts';
import { defineView } from '../../../toolkit/view.ts';
import { GO_ON } from './left-behind.ts';
import { type NodeResult, nodeResult } from './work.ts';

export function nodeLine(result: NodeResult): string {
  const { node, status, already, upgraded, kept_configs: kept, rebooted, brought_back: back, restarted } = result;
  const facts = [
    status !== 'done' && status,
    already && 'nothing to do',
    upgraded !== undefined && `upgraded ${plural(upgraded, 'package')}`,
    kept && `kept the changed ${joinFirst(kept)}`,
    rebooted && 'rebooted',
    result.rebooted_earlier && `rebooted by an earlier attempt at ${result.rebooted_earlier}`,
    back && `brought back guest${back.length > 1 ? 's' : ''} ${joinFirst(back)}`,
    restarted && `restarted guest${restarted.length > 1 ? 's' : ''} ${joinFirst(restarted)}`,
    result.needs_reboot &&
      (rebooted
        ? 'still runs an older kernel than its newest, which may be pinned'
        : 'needs a reboot for its new kernel'),
    result.error,
  ];
  return [`${node}: ${facts.filter(Boolean).join('; ')}`, ...(result.left_behind ?? [])].join('\n  ');
}

export const maintainView = defineView(z.object({ nodes: z.array(nodeResult) }), {
  blocks({ nodes }) {
    const lines = nodes.flatMap((node) => nodeLine(node).split('\n'));
    const done = nodes.filter(({ status }) => status === 'done').length;
    if (done < nodes.length) return [`${done} of ${plural(nodes.length, 'node')} maintained`, ...lines, hint(GO_ON)];
    return nodes.length > 1 ? [`${nodes.length} nodes maintained`, ...lines] : lines;
  },
});
