import {
  type ClusterFirewall,
  type GuestFirewall,
  isSwitchedOn,
  known,
  type NodeFirewall,
} from '../../../../cluster/firewall/model.ts';
import type { Level } from '../../../../cluster/firewall/rules.ts';
import type { ListedGuest } from '../../../../cluster/inventory.ts';
import { joinFirst, plural } from '../../../../core/text.ts';
import type { Check } from '../checks/check.ts';
import { type Draft, type Evidence, onGuests, onNodes, selectorOf } from '../checks/finding.ts';
import { clusterFirewall, guestFirewalls, nodeFirewalls } from './firewalls.ts';

type Firewall = Pick<ClusterFirewall, 'options' | 'rules'>;

const PLAN_FIRST = 'The call shows what would begin to be filtered; without dry_run it switches that on.';

/** A switch that could not be read is not known to be off. */
function isOff(level: Level, { options }: Firewall): boolean {
  const read = known(options);
  return read !== undefined && !isSwitchedOn(level, read);
}

function ruleCount({ rules }: Firewall): number {
  return known(rules)?.filter(({ enable }) => enable).length ?? 0;
}

/** For hosts the call only lists the rules, since even a dry run of `enable` is refused if it would lock someone out. */
export function enablingHosts(note: string, node?: string): Pick<Draft, 'fix' | 'advice'> {
  const args = JSON.stringify({ action: 'enable', node, dry_run: true });
  return {
    fix: { tool: 'pve_list', args: { kind: 'firewall', ...(node && { node }) } },
    advice: `${note}Review the rules. Then pve_firewall ${args} shows what would stay reachable, or which rule to add first.`,
  };
}

/** Everything hangs on this one switch, so it is one finding however much is configured. */
function clusterIsOff(hosts: string[], guests: [ListedGuest, GuestFirewall][]): Draft[] {
  const signs = guests.map(([guest, firewall]) => ({
    guest,
    seen: `it has ${plural(ruleCount(firewall), 'rule')}${isOff('guest', firewall) ? '' : ', and is switched on'}`,
  }));
  const description = {
    severity: 'warning',
    problem: "the cluster's firewall is off, so no configured firewall is in force",
    ...enablingHosts(''),
  } as const;
  const [ofGuests] = onGuests(signs, () => description);
  if (!ofGuests && hosts.length === 0) return [];
  return [
    {
      ...description,
      subject: hosts.length === 0 && ofGuests ? ofGuests.subject : 'cluster',
      evidence:
        hosts.length === 0
          ? (ofGuests?.evidence ?? [])
          : [...hosts, ...(ofGuests ? [`configured on ${ofGuests.subject} too`] : [])],
      guests: ofGuests?.guests,
      without: (accepted) =>
        clusterIsOff(
          hosts,
          guests.filter(([{ vmid }]) => !accepted.has(vmid)),
        ),
    },
  ];
}

function nodesOff(nodes: readonly NodeFirewall[]): Draft[] {
  const signs = nodes
    .filter((node) => isOff('node', node) && ruleCount(node) > 0)
    .map((node) => ({ node: node.node, seen: `it has ${plural(ruleCount(node), 'rule')} and enable=0` }));
  return onNodes(signs, ([node]) => ({
    severity: 'warning',
    problem: "the node's rules are not in force, since its firewall is off",
    ...enablingHosts("Its guests' firewalls do not depend on this. ", node),
  }));
}

/** A NIC with firewall=1 alone is no sign of intent, since the web interface sets that on every NIC. */
function gapOf(guest: ListedGuest, firewall: GuestFirewall): (Evidence & { isPartial: boolean })[] {
  const nics = known(firewall.nics) ?? [];
  const open = nics.filter((nic) => !nic.firewall).map(({ key }) => key);
  const lacking = open.length > 0 ? [`firewall=1 is missing on ${joinFirst(open)}`] : [];
  if (nics.length === 0 || !known(firewall.options)) return [];
  if (!isOff('guest', firewall)) return lacking.map((seen) => ({ guest, seen, isPartial: open.length < nics.length }));
  const seen = [`it has ${plural(ruleCount(firewall), 'rule')}, but its firewall is off`, ...lacking].join('; ');
  return [{ guest, seen, isPartial: false }];
}

export const firewallOff: Check = {
  name: 'firewall_off',
  async run(context, target) {
    const [cluster, nodes, all] = await Promise.all([
      clusterFirewall(context, target),
      nodeFirewalls(context, target),
      guestFirewalls(context, target),
    ]);
    const guests = [...all].filter(([, firewall]) => ruleCount(firewall) > 0 || known(firewall.options)?.enable);
    if (isOff('cluster', cluster)) {
      const owners = target.guest
        ? []
        : [{ ...cluster, name: 'the cluster' }, ...nodes.map((node) => ({ ...node, name: `node ${node.node}` }))];
      const hosts = owners.flatMap((owner) =>
        ruleCount(owner) > 0 ? `${owner.name} has ${plural(ruleCount(owner), 'rule')}` : [],
      );
      return clusterIsOff(hosts, guests);
    }
    const signs = guests.flatMap(([guest, firewall]) => gapOf(guest, firewall));
    const report = (isPartial: boolean): Draft[] =>
      onGuests(
        signs.filter((sign) => sign.isPartial === isPartial),
        (found) => ({
          severity: isPartial ? 'info' : 'warning',
          problem: isPartial
            ? 'its firewall filters only some of its NICs'
            : 'its firewall is configured, but filters nothing',
          advice: PLAN_FIRST,
          fix: {
            tool: 'pve_firewall',
            args: { action: 'enable', vmid: selectorOf(found.slice(0, 50)), dry_run: true },
          },
          fixChanges: true,
        }),
      );
    return [...nodesOff(nodes), ...report(false), ...report(true)];
  },
};
