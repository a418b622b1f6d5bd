import * as z from 'zod';
import { parseTraffic } from '../../../cluster/firewall/input.ts';
import type { Inventory } from '../../../cluster/inventory.ts';
import { watchingNodes } from '../../../cluster/node-watch.ts';
import { readListener } from '../../../cluster/trace/listeners.ts';
import type { Side } from '../../../cluster/trace/readiness.ts';
import { CHECKS, type Change, decidingStep, type TraceStep } from '../../../cluster/trace/steps.ts';
import { trace, type Way } from '../../../cluster/trace/trace.ts';
import type { Call } from '../../../toolkit/definition.ts';
import { objectionTo, toolCall } from '../../../toolkit/suggested-call.ts';

const verdict = z.enum(['allowed', 'blocked', 'unknown']);

const step = z.object({
  check: z.enum(CHECKS),
  verdict,
  reason: z.string(),
  fix: toolCall.optional(),
  advice: z.string().optional(),
});

export const traceResult = z.object({
  verdict,
  from: z.string(),
  to: z.string(),
  traffic: z.string(),
  reason: z.string(),
  steps: z.array(step),
  to_block: toolCall.optional(),
  listening: z.enum(['yes', 'no', 'elsewhere', 'unknown']).optional(),
  listener: z.string().optional(),
  outside: z.array(z.string()),
  other_ways: z.array(z.object({ to: z.string(), verdict, reason: z.string() })).optional(),
});

export type TraceResult = z.infer<typeof traceResult>;

function nameOf({ end, address, key }: Side): string {
  if (end.kind === 'outside') return end.label;
  const hasSeveral = end.attachments.some((each) => each.key !== key);
  return address ? `${end.label} at ${address}` : hasSeveral ? `${end.label} on ${key}` : end.label;
}

function whyRefused(call: Call, inventory: Inventory, { tool, effect, vmid }: Change): string | undefined {
  const guests = inventory.guests.filter((guest) => guest.vmid === vmid);
  return objectionTo(call, tool, { changes: true, administers: effect === 'admin', guests });
}

/** A call that this server would refuse becomes advice, so that every `fix` can be called. */
function present(
  call: Call,
  inventory: Inventory,
  { check, verdict, reason, change }: TraceStep,
): TraceResult['steps'][number] {
  if (!change || verdict !== 'blocked') return { check, verdict, reason };
  const { tool, args } = change;
  const objection = whyRefused(call, inventory, change);
  if (objection)
    return { check, verdict, reason, advice: `This server would refuse ${tool} ${JSON.stringify(args)}: ${objection}` };
  const isWide = tool === 'pve_firewall' && !args.peer;
  const advice = isWide
    ? "The other end's address is not known, so this call opens it to all. Add peer to narrow it."
    : undefined;
  return { check, verdict, reason, fix: { tool, args }, advice };
}

function outsideOf({ from, to, steps }: Way): string[] {
  const ends = [...new Set([from, to].flatMap(({ end }) => (end.kind === 'node' ? [] : end.label)))];
  return [
    ...steps.flatMap(({ outside }) => outside ?? []),
    ...(ends.length > 0 ? [`any firewall inside ${ends.join(' or ')}`] : []),
  ];
}

function reasonOf({ steps, verdict }: Way): string {
  const filters = steps.filter(({ check }) => check === 'out' || check === 'in');
  return decidingStep(verdict === 'allowed' && filters.length > 0 ? filters : steps)?.reason ?? '';
}

export async function readTrace(
  call: Call,
  { from, to, port, proto }: { from: string; to: string; port?: string; proto?: string },
): Promise<TraceResult> {
  const context = watchingNodes(call);
  const meansPing = !port && /^(icmp)?$/i.test(proto ?? '');
  const traffic = meansPing ? parseTraffic('ping') : parseTraffic(port, proto);
  const way = await trace(context, from, to, traffic);
  const { inventory } = way;
  const listener = await readListener(context, way);
  const block = way.verdict === 'allowed' ? way.steps.findLast(({ change }) => change)?.change : undefined;
  const others = way.others.filter((other) => other.verdict !== way.verdict);
  return {
    verdict: way.verdict,
    from: nameOf(way.from),
    to: nameOf(way.to),
    traffic: traffic.text,
    reason: reasonOf(way),
    steps: way.steps.map((each) => present(call, inventory, each)),
    to_block: block && !whyRefused(call, inventory, block) ? { tool: block.tool, args: block.args } : undefined,
    listening: listener?.listening,
    listener: listener?.text,
    outside: outsideOf(way),
    other_ways:
      others.length > 0
        ? others.map((other) => ({ to: nameOf(other.to), verdict: other.verdict, reason: reasonOf(other) }))
        : undefined,
  };
}
