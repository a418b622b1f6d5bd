import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { parseTraffic } from '../../../cluster/firewall/input.ts';
import { known } from '../../../cluster/firewall/model.ts';
import { couldNotRead } from '../../../cluster/firewall/references.ts';
import { formatRule } from '../../../cluster/firewall/rules.ts';
import { guestSummary } from '../../../cluster/guest.ts';
import { decidingStep } from '../../../cluster/trace/steps.ts';
import { trace } from '../../../cluster/trace/trace.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import {
  callFor,
  type Firewalls,
  keyOf,
  nameOf,
  type Owner,
  ownRuleset,
  readFirewalls,
  switchedOn,
  switchesOff,
  withFilteredNics,
  withSwitch,
} from './firewalls.ts';
import type { FirewallInput, Intent } from './intent.ts';
import { prove, verdict } from './proof.ts';
import { edited, editsOf, isUnfinished, type RuleChange } from './rule-list.ts';

export const firewallFields = guestSummary.partial().extend({
  firewall: z.enum(['cluster', 'node', 'guest']),
  changes: z.array(z.string()),
  already: z.boolean().optional(),
  /** Whether all switches that the rules depend on are on. It is absent if one could not be read. */
  in_force: z.boolean().optional(),
  traffic: z.string().optional(),
  verdict: verdict.optional(),
  decided_by: z.array(z.string()).optional(),
  trace: z.object({ verdict, reason: z.string() }).optional(),
  pending: z.array(z.string()).optional(),
});

export type FirewallFields = z.infer<typeof firewallFields>;

const MOST_CAUSES = 5;

/** Says what a plan leaves as it is, and a caller might not expect. */
export function warnOfState(
  context: Context,
  firewalls: Firewalls,
  action: FirewallInput['action'],
  changes: readonly RuleChange[] = [],
): void {
  const { owner, cluster, guest } = firewalls;
  for (const [position, rule] of edited(ownRuleset(firewalls).rules, editsOf(changes)).entries())
    if (isUnfinished(rule))
      context.warn(
        `an interrupted call has left the disabled rule ${formatRule(rule)}. ${callFor(owner, 'remove', { position })} deletes it.`,
      );
  if (action === 'remove' || action === 'disable') return;
  const off = switchesOff(action === 'enable' ? withSwitch(withFilteredNics(firewalls), 1) : firewalls);
  const effect = {
    allow: 'this traffic passes there anyway',
    block: 'this traffic is NOT blocked there yet',
    enable: 'nothing is filtered there yet',
  }[action];
  if (off.length > 0) context.warn(`${joinFirst(off)}, so ${effect}.`);
  if (cluster.options instanceof Failure)
    context.warn(`${couldNotRead("the cluster's switch", cluster.options)}. Nothing is filtered while it is off.`);
  if (guest && known(guest.nics)?.length === 0)
    context.warn(`${nameOf(owner)} has no NIC, so there is nothing to filter.`);
  if (action === 'block') context.warn('connections that are already open survive, since only new ones are filtered.');
  if (owner.kind === 'cluster' && action !== 'enable')
    context.warn("the cluster's rules apply to the nodes themselves, never to guests. For guests give vmid.");
}

/** Traces the whole way if both ends are guests or nodes, since the peer's own firewall or the network may decide. */
async function traceWay(job: Job, owner: Owner, { end, direction, service }: Intent): Promise<FirewallFields['trace']> {
  const traffic = parseTraffic(service.port, service.proto);
  if (!end || owner.kind === 'cluster' || traffic.services.length === 0) return undefined;
  const [from, to] = direction === 'in' ? [end, keyOf(owner)] : [keyOf(owner), end];
  const way = await attempt(trace(job, from, to, traffic));
  if (way instanceof Failure) return { verdict: 'unknown', reason: way.message };
  return { verdict: way.verdict, reason: decidingStep(way.steps)?.reason ?? '' };
}

/** Reads the firewalls back, and judges the intent's traffic as a trace does. */
export async function readOutcome(
  job: Job,
  owner: Owner,
  intent: Intent | undefined,
): Promise<Omit<FirewallFields, 'changes'>> {
  const subject = { firewall: owner.kind, node: owner.kind === 'node' ? owner.node : undefined, traffic: intent?.text };
  const firewalls = await attempt(readFirewalls(job, owner, job.api));
  if (firewalls instanceof Failure) {
    job.warn(`${couldNotRead('the outcome', firewalls)}. Check it with pve_trace.`);
    return { ...subject, verdict: intent && 'unknown' };
  }
  const isOff = switchesOff(firewalls).length > 0;
  const isUnread = [firewalls.cluster, firewalls.guest].some((each) => each?.options instanceof Failure);
  const in_force = isOff ? false : isUnread ? undefined : true;
  if (!intent) return { ...subject, in_force };

  const proof = prove(firewalls, intent);
  const { opposing } = isOff ? prove(switchedOn(firewalls), intent) : proof;
  if (opposing.length > 0)
    job.warn(
      `at ${nameOf(owner)}, ${intent.text} may not be ${intent.allows ? 'allowed' : 'blocked'} in full. This comes first: ${joinFirst(opposing, MOST_CAUSES)}.`,
    );
  if (proof.opposing.length + proof.agreeing.length === 0)
    job.warn(
      `no packet matches ${intent.text}. An IP set may be empty, or the protocol may be of the other IP version.`,
    );
  const decided_by = [...proof.opposing, ...proof.agreeing].slice(0, MOST_CAUSES);
  return { ...subject, in_force, verdict: proof.verdict, decided_by, trace: await traceWay(job, owner, intent) };
}
