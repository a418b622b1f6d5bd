import { isIP } from 'node:net';
import { Failure } from '../../core/errors.ts';
import { doubted, matchAll, NOTHING, narrow, withAddresses } from './match.ts';
import type { HostConfig } from './model.ts';
import { nftablesHostSteps } from './nftables.ts';
import { couldNotRead, localNetworkOf, standardSet } from './references.ts';
import { span } from './spans.ts';
import {
  brokenGroupSteps,
  builtin,
  type Chain,
  hasHoles,
  inputFilterSteps,
  matching,
  ndpSteps,
  policySteps,
  ruleSteps,
  type Step,
  switchSteps,
  unlessNftables,
} from './steps.ts';

type HostChain = Chain & HostConfig;

/** SSH, the SPICE proxy, VNC consoles and the API. */
export const ADMIN_PORTS = '22,3128,5900:5999,8006';
export const MIGRATION_PORTS = '60000:60050';
export const COROSYNC = { proto: 'udp', dport: '5404:5405' };
/** Both backends let this port in. */
const SHARED_COROSYNC_PORT = { dport: span(5405) };

function managementSteps(chain: HostChain): Step[] {
  const members = standardSet(chain, 'management', chain.family);
  const text = 'the built-in rule for the local network and the IP set management';
  return [ADMIN_PORTS, MIGRATION_PORTS].map((dport) => {
    const match = withAddresses(matching(chain, { proto: 'tcp', dport }), 'source', members);
    const isAlike = dport === ADMIN_PORTS && !hasHoles(chain, '+management');
    return builtin('management', text, 'ACCEPT', isAlike ? match : unlessNftables(chain, 'its built-in rules', match));
  });
}

function localNetworkStep(chain: HostChain): Step {
  const local = localNetworkOf(chain);
  const ports = { proto: 'tcp', dport: ADMIN_PORTS };
  const match =
    local instanceof Failure
      ? doubted(matching(chain, ports), couldNotRead('the local network', local))
      : matching(chain, { ...ports, dest: local });
  const text = 'the built-in rule for the local network';
  return builtin('local_network', text, 'ACCEPT', unlessNftables(chain, 'its built-in rules', match));
}

function corosyncSteps(chain: HostChain): Step[] {
  const { corosync } = chain.node;
  const matches =
    corosync instanceof Failure
      ? [doubted(matching(chain, COROSYNC), couldNotRead("corosync's links", corosync))]
      : corosync.map(({ local, peer }) => {
          const ends = chain.direction === 'in' ? [peer, local] : [local, peer];
          const [source, dest] = ends.map((end) => (isIP(end) ? end : undefined));
          const name = ends.find((end) => !isIP(end));
          const doubt = name && `only the node knows the address of corosync's link ${name}`;
          return doubted(matching(chain, { ...COROSYNC, source, dest }), doubt);
        });
  const text = 'the built-in rule for corosync';
  return matches.flatMap((match) => [
    builtin('corosync', text, 'ACCEPT', chain.direction === 'in' ? narrow(match, SHARED_COROSYNC_PORT) : NOTHING),
    builtin('corosync', text, 'ACCEPT', unlessNftables(chain, 'its built-in rules', match)),
  ]);
}

/** What a node does with a new connection of its own, in order. */
export function hostSteps(chain: HostChain): Step[] {
  const { cluster, node, direction, family, iface } = chain;
  const isInbound = direction === 'in';
  const igmp = unlessNftables(chain, 'IGMP', matching(chain, { proto: 'igmp' }));
  return [
    ...switchSteps(chain, 'cluster', cluster.options),
    ...switchSteps(chain, 'node', node.options),
    ...(iface === 'lo' ? [builtin('loopback', 'the built-in rule for loopback', 'ACCEPT', matchAll(family))] : []),
    ...nftablesHostSteps(chain, ADMIN_PORTS),
    ...ndpSteps(chain, node.options),
    ...(isInbound ? inputFilterSteps(chain) : []),
    builtin('igmp', 'the built-in rule for IGMP', 'ACCEPT', igmp),
    ...brokenGroupSteps(chain),
    ...ruleSteps(chain),
    ...(isInbound ? managementSteps(chain) : [localNetworkStep(chain)]),
    ...corosyncSteps(chain),
    ...policySteps(chain, 'cluster', cluster.options),
  ];
}
