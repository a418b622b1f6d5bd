import { type ClusterFirewall, type GuestFirewallConfig, nicsOf } from '../../src/cluster/firewall/model.ts';
import type { FirewallRule } from '../../src/pve/api/firewall.ts';
import { type FirewallOwner, setFirewall } from '../../src/sim/model/firewall.ts';

/** Reads one of Proxmox's `.fw` files into our model. It does not look for errors in it. */
function parseFirewallFile(text = ''): ClusterFirewall {
  const file: Required<FirewallOwner> = {
    firewall: {},
    firewallRules: [],
    firewallAliases: [],
    firewallIpsets: [],
    firewallGroups: [],
  };
  setFirewall(file, text);
  const placed = (rules: object[]) => rules.map((rule, pos) => ({ ...rule, pos }) as FirewallRule);
  const options = Object.entries(file.firewall).map(([key, value]) => [
    key,
    /^(enable|policy)/.test(key) ? value : !!value,
  ]);
  return {
    options: Object.fromEntries(options),
    rules: placed(file.firewallRules),
    aliases: file.firewallAliases.map(({ name, cidr }) => ({ name: String(name), cidr: String(cidr) })),
    ipsets: new Map(
      file.firewallIpsets.map(({ name, entries }) => [
        name,
        entries.map(({ cidr, nomatch }) => ({ cidr: String(cidr), nomatch: !!nomatch })),
      ]),
    ),
    groups: new Map(file.firewallGroups.map(({ name, rules }) => [name, placed(rules)])),
  };
}

export const FILTERED_NIC = 'virtio=BC:24:11:00:07:01,bridge=vmbr0,firewall=1';

/** The configs of a guest and its node, which has 192.0.2.10/24 and the peer 192.0.2.11. */
export function firewallConfig(
  files: { cluster?: string; node?: string; guest?: string },
  nics: Record<string, string> = { net0: FILTERED_NIC },
): GuestFirewallConfig {
  const { options, rules } = parseFirewallFile(files.node);
  const corosync = [{ local: '192.0.2.10', peer: '192.0.2.11' }];
  return {
    cluster: parseFirewallFile(files.cluster),
    node: { node: 'oak', options, rules, localNetwork: '192.0.2.0/24', corosync },
    guest: { ...parseFirewallFile(files.guest), guest: { vmid: 701, node: 'oak', type: 'vm' }, nics: nicsOf(nics) },
  };
}
