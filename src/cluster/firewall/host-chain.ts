import { isIP } from 'node:net';
import { Failure } from '../../core/errors.ts';
import { doubted, matchAll, withAddresses } from './match.ts';
import type { HostConfig } from './model.ts';
import { couldNotRead, localNetworkOf, standardSet } from './references.ts';
import {
  brokenGroupSteps,
  builtin,
  type Chain,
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
const ADMIN_PORTS = '22,3128,5900:5999,8006';
const MIGRATION_PORTS = '60000:60050';
const COROSYNC = { proto: 'udp', dport: '5404:5405' };

function managementStep(chain: HostChain): Step {
  const ports = matching(chain, { proto: 'tcp', dport: `${ADMIN_PORTS},${MIGRATION_PORTS}` });
  const match = withAddresses(ports, 'source', standardSet(chain, 'management', chain.family));
  const text = 'the built-in rule for the local network and the IP set management';
  return builtin('management', text, 'ACCEPT', unlessNftables(chain, 'its built-in rules', match));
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
  return matches.map((match) => builtin('corosync', 'the built-in rule for corosync', 'ACCEPT', match));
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
    ...ndpSteps(chain, node.options),
    ...(isInbound ? inputFilterSteps(chain) : []),
    builtin('igmp', 'the built-in rule for IGMP', 'ACCEPT', igmp),
    ...brokenGroupSteps(chain),
    ...ruleSteps(chain),
    isInbound ? managementStep(chain) : localNetworkStep(chain),
    ...corosyncSteps(chain),
    ...policySteps(chain, 'cluster', cluster.options),
  ];
}
