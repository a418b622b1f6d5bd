import { inline } from '../../../core/text.ts';
import { adviceBlock, type Block } from '../../../toolkit/blocks.ts';
import { defineView } from '../../../toolkit/view.ts';
import { type TraceResult, traceResult } from './result.ts';

function stepBlocks({ check, verdict, reason, fix, advice }: TraceResult['steps'][number]): Block[] {
  return [
    `${check} ${verdict === 'allowed' ? 'ok' : verdict}: ${inline(reason)}`,
    ...(advice ? [adviceBlock(`  ${inline(advice)}`)] : []),
    ...(fix ? [{ kind: 'next' as const, ...fix }] : []),
  ];
}

export const view = defineView(traceResult, {
  blocks: ({ verdict, from, to, traffic, steps, to_block, listener, outside, other_ways = [] }) => [
    inline(`${verdict}: ${traffic} from ${from} to ${to}`),
    ...steps.flatMap(stepBlocks),
    ...(listener ? [inline(listener)] : []),
    ...other_ways.map((way) => inline(`To ${way.to} it is ${way.verdict}: ${way.reason}`)),
    ...(outside.length > 0 ? [inline(`Outside Proxmox, and not checked: ${outside.join('; ')}.`)] : []),
    ...(to_block ? [adviceBlock(`It would be blocked by ${to_block.tool} ${JSON.stringify(to_block.args)}`)] : []),
  ],
});
