import { Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import type { FirewallOptions } from '../../pve/api/firewall.ts';
import {
  type ClusterFirewall,
  type GuestFirewall,
  isOnTrial,
  isSwitchedOn,
  known,
  type NodeFirewall,
  type Part,
} from './model.ts';
import type { Level } from './rules.ts';

/** Whether rules take effect. `why` is also given when they do so only in part, or only for now. */
export interface Force {
  state: 'yes' | 'no' | 'unknown';
  why?: string;
}

/** All must hold. One that does not is decisive, even if another is unknown. */
export function allOf(conditions: readonly Force[]): Force {
  const state = (['no', 'unknown'] as const).find((each) => conditions.some(({ state }) => state === each)) ?? 'yes';
  const reasons = conditions.flatMap((condition) => (condition.state === state && condition.why) || []);
  return { state, why: [...new Set(reasons)].join('; ') || undefined };
}

export function switchForce(level: Level, options: Part<FirewallOptions>): Force {
  if (options instanceof Failure) return { state: 'unknown', why: `the ${level}'s options could not be read` };
  if (!isSwitchedOn(level, options)) return { state: 'no', why: `the ${level}'s firewall is off` };
  return isOnTrial(options) ? { state: 'yes', why: "the cluster's firewall is on for a 60 s trial" } : { state: 'yes' };
}

/** Holds if it does on any of the nodes. */
function onAny(nodes: readonly NodeFirewall[], holds: (options: FirewallOptions) => boolean, fault: string): Force {
  const answers = nodes.map(({ node, options }) => ({
    node,
    holds: options instanceof Failure ? undefined : holds(options),
  }));
  const named = (value: boolean | undefined): string =>
    joinFirst(answers.filter((answer) => answer.holds === value).map(({ node }) => node));
  const reasons = [
    named(false) && `${fault} on ${named(false)}`,
    named(undefined) && `the options of ${named(undefined)} could not be read`,
  ];
  return {
    state: named(true) ? 'yes' : named(undefined) ? 'unknown' : 'no',
    why: reasons.filter(Boolean).join('; ') || undefined,
  };
}

/** Whether host rules take effect on any of the nodes. */
export function hostForce(cluster: ClusterFirewall, nodes: readonly NodeFirewall[]): Force {
  const switches = onAny(nodes, (options) => isSwitchedOn('node', options), "the node's firewall is off");
  return allOf([switchForce('cluster', cluster.options), switches]);
}

export function forwardForce(nodes: readonly NodeFirewall[]): Force {
  return onAny(nodes, ({ nftables = false }) => nftables, 'only nftables filters forwarded traffic, and it is off');
}

/** Whether the NIC `iface`, or by default any of the guest's, has `firewall=1`. */
export function nicForce(guest: GuestFirewall, iface?: string): Force {
  const nics = known(guest.nics)?.filter(({ key }) => key === (iface ?? key));
  if (!nics) return { state: 'unknown', why: "the guest's NICs could not be read" };
  if (nics.length === 0) return { state: 'no', why: `the guest has no NIC${iface ? ` ${iface}` : ''}` };
  const open = nics.filter(({ firewall }) => !firewall).map(({ key }) => key);
  const why = open.length > 0 ? `firewall=1 is not set on ${open.join(', ')}` : undefined;
  return { state: open.length < nics.length ? 'yes' : 'no', why };
}

/** Whether a guest's rules take effect, which takes all three switches. */
export function guestForce(cluster: ClusterFirewall, guest: GuestFirewall, iface?: string): Force {
  return allOf([switchForce('cluster', cluster.options), switchForce('guest', guest.options), nicForce(guest, iface)]);
}
