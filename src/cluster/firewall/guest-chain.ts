import { Failure } from '../../core/errors.ts';
import { everyAddress, linkLocalOf, parseNetwork } from './addresses.ts';
import { doubted, matchAll, withAddresses } from './match.ts';
import { type GuestFirewallConfig, known, type Nic } from './model.ts';
import { forwardSteps, nftablesGuestSteps } from './nftables.ts';
import { type AddressSet, couldNotRead, entriesOf, isReference, membersOf } from './references.ts';
import { subtract, union } from './spans.ts';
import {
  brokenGroupSteps,
  builtin,
  type Chain,
  ifOption,
  inputFilterSteps,
  matching,
  ndpSteps,
  nftablesDoubt,
  policySteps,
  ruleSteps,
  type Step,
  switchSteps,
  unlessNftables,
  unreadStep,
} from './steps.ts';

export type GuestChain = Chain &
  GuestFirewallConfig & {
    iface: string;
    /** The packet's source MAC, if it may not be the NIC's. */
    mac?: string;
    /** Whether the address at the guest's end is given. */
    hasOwnAddress?: boolean;
  };

const DHCP_PORTS = { 4: { client: '68', server: '67' }, 6: { client: '546', server: '547' } };

function dhcpStep(chain: GuestChain): Step {
  const { client, server } = DHCP_PORTS[chain.family];
  const [sport, dport] = chain.direction === 'out' ? [client, server] : [server, client];
  // The schema gives 0 as the default, but DHCP passes unless the option is set to 0.
  const match = ifOption(
    chain.guest.options,
    ({ dhcp = true }) => dhcp,
    matching(chain, { proto: 'udp', sport, dport }),
  );
  return builtin('dhcp', 'the built-in rule for DHCP (dhcp)', 'ACCEPT', match);
}

function macFilterSteps({ guest, family, mac }: GuestChain, nic: Nic | undefined): Step[] {
  if (!mac || !nic?.mac || mac.toLowerCase() === nic.mac.toLowerCase()) return [];
  const match = ifOption(guest.options, ({ macfilter = true }) => macfilter, matchAll(family));
  return [builtin('macfilter', `the MAC filter of ${nic.key} (macfilter)`, 'DROP', match)];
}

function radvStep(chain: GuestChain): Step {
  const advertisements = matching(chain, { proto: 'icmpv6', dport: 'router-advertisement' });
  const match = ifOption(chain.guest.options, ({ radv }) => !radv, advertisements);
  return builtin('radv', 'the built-in rule against router advertisements (radv)', 'DROP', match);
}

/** The filter is on by the option, or as soon as the NIC has a set. Proxmox adds the addresses that it knows. */
function ipFilterSteps(chain: GuestChain, nic: Nic | undefined): Step[] {
  const { guest, family, iface } = chain;
  const name = `ipfilter-${iface}`;
  const entries = entriesOf(guest, name);
  if (entries instanceof Failure) return [unreadStep(chain, couldNotRead(`the IP set ${name}`, entries), 'DROP')];
  const implied = [...(nic?.mac ? [linkLocalOf(nic.mac)] : []), ...(nic?.addresses ?? [])].map((cidr) => ({ cidr }));
  const set = membersOf(chain, [...(entries ?? []), { cidr: 'fe80::/10', nomatch: true }, ...implied], family);
  const all = everyAddress(family);
  const foreign = doubted(
    withAddresses(matchAll(family), 'source', {
      sure: subtract(all, set.possible),
      possible: subtract(all, set.sure),
      doubt: set.doubt,
    }),
    guest.nics instanceof Failure ? couldNotRead("the guest's NICs", guest.nics) : undefined,
  );
  const match = entries ? foreign : ifOption(guest.options, ({ ipfilter = false }) => ipfilter, foreign);
  const text = `the IP filter of ${iface} (${entries ? `the IP set ${name}` : 'ipfilter'})`;
  const step = builtin('ipfilter', text, 'DROP', unlessNftables(chain, 'the IP filter', match));
  if (!entries || !nftablesDoubt(chain, '')) return [step];
  // nftables adds nothing to a set that exists, and lets each `nomatch` entry win.
  const spansOf = (isHole: boolean): AddressSet => {
    const some = entries.filter(({ nomatch = false }) => nomatch === isHole);
    return membersOf(
      chain,
      some.map((entry) => ({ ...entry, nomatch: false })),
      family,
    );
  };
  const unlisted = subtract(all, subtract(spansOf(false).sure, spansOf(true).possible));
  const stricter = withAddresses(matchAll(family), 'source', { sure: unlisted, possible: unlisted });
  return [step, { ...step, match: unlessNftables(chain, 'the IP filter', stricter) }];
}

/** The IP filter also drops ARP from other addresses. No rule blocks such a packet, but neighbours cannot find the guest. */
function arpFilterSteps(chain: GuestChain, nic: Nic | undefined): Step[] {
  const { cluster, guest, family, iface, direction } = chain;
  if (family === 6 || !chain.hasOwnAddress || known(cluster.options)?.ebtables === false) return [];
  const listed = (known(entriesOf(guest, `ipfilter-${iface}`)) ?? []).map(({ cidr }) => cidr);
  // Proxmox builds no ARP filter from a set that holds an alias.
  if (listed.some(isReference)) return [];
  const allowed = [...listed, ...(known(guest.options)?.ipfilter ? (nic?.addresses ?? []) : [])]
    .map(parseNetwork)
    .flatMap((network) => (network?.family === 4 ? [network.spans] : []));
  if (allowed.length === 0) return [];
  const match = withAddresses(matchAll(4), direction === 'in' ? 'dest' : 'source', {
    sure: [],
    possible: subtract(everyAddress(4), union(allowed)),
    doubt: `the IP filter of ${iface} drops ARP for this address, so neighbours find the guest only if it routes for it`,
  });
  return [builtin('ipfilter', `the IP filter of ${iface}`, 'DROP', match)];
}

function nicSteps(chain: GuestChain, nic: Nic | undefined): Step[] {
  const { guest, iface, family } = chain;
  if (guest.nics instanceof Failure) return [unreadStep(chain, couldNotRead("the guest's NICs", guest.nics), 'ACCEPT')];
  if (!nic) return [unreadStep(chain, `the guest has no NIC ${iface}`, 'ACCEPT')];
  if (nic.firewall) return [];
  const cause = { kind: 'switch', level: 'nic', text: `${iface} lacks firewall=1` } as const;
  return [{ cause, action: 'ACCEPT', match: matchAll(family) }];
}

/** What Proxmox does with a new connection at a guest's NIC, in order. */
export function guestSteps(chain: GuestChain): Step[] {
  const { cluster, guest, iface } = chain;
  const nic = known(guest.nics)?.find(({ key }) => key === iface);
  const isInbound = chain.direction === 'in';
  return [
    ...switchSteps(chain, 'cluster', cluster.options),
    ...forwardSteps(chain, nic),
    ...nicSteps(chain, nic),
    // These filters belong to the NIC's bridge, so the guest's own switch does not turn them off.
    ...(isInbound ? inputFilterSteps(chain) : []),
    ...switchSteps(chain, 'guest', guest.options),
    ...brokenGroupSteps(chain),
    ...nftablesGuestSteps(chain),
    dhcpStep(chain),
    ...(isInbound ? [] : [...macFilterSteps(chain, nic), radvStep(chain), ...ipFilterSteps(chain, nic)]),
    ...arpFilterSteps(chain, nic),
    ...ndpSteps(chain, guest.options),
    ...ruleSteps(chain),
    ...policySteps(chain, 'guest', guest.options),
  ];
}
