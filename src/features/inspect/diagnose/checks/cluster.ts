import { OPTIONAL_READ_MS } from '../../../../cluster/context.ts';
import { orWarn } from '../../../../cluster/gaps.ts';
import { readCeph } from '../../../../cluster/health/ceph.ts';
import { readHa } from '../../../../cluster/health/ha.ts';
import { readMembership } from '../../../../cluster/health/quorum.ts';
import { isOffline, isOutOfSight } from '../../../../cluster/inventory.ts';
import { joinFirst } from '../../../../core/text.ts';
import { haId } from '../../../../pve/request.ts';
import { type Check, deadNodes, liveNodes, type Target } from './check.ts';
import { type Draft, type Evidence, onGuests } from './finding.ts';
import { storagesInQuestion } from './storage.ts';

export const quorum: Check = {
  name: 'quorum',
  async run(context, { inventory }) {
    const unseen = inventory.nodes.map(({ node }) => node).filter((node) => isOutOfSight(inventory, node));
    if (unseen.length === 0 && (await readMembership(context, OPTIONAL_READ_MS)).quorate) return [];
    const view = unseen.length > 0 ? `; it is cut off from ${joinFirst(unseen)}, which may be running` : '';
    return [
      {
        severity: 'critical',
        subject: 'cluster',
        problem: 'no quorum: no guest can start and nothing can change',
        evidence: [`the node that answered is not quorate${view}`],
        advice:
          'Bring back the missing nodes or the cluster network; pvecm status on a node shows the votes. Do not lower the expected votes while another part of the cluster may be running.',
      },
    ];
  },
};

function unreportingNodes(target: Target): Draft[] {
  return liveNodes(target)
    .filter(({ state }) => state === 'unknown')
    .map(({ node }) => ({
      severity: 'warning',
      subject: `node ${node}`,
      problem: 'reports no status',
      evidence: ['its API answers, but the cluster lists it as unknown'],
      fix: { tool: 'pve_logs', args: { node, service: 'pvestatd' } },
      advice: 'pvestatd has stopped, or hangs on a storage. On the node: pvesm status; systemctl status pvestatd',
    }));
}

export const nodes: Check = {
  name: 'nodes',
  run: (_, target) => [
    // The quorum check reports the nodes that only a cut-off node cannot see.
    ...deadNodes(target)
      .filter(({ node }) => !isOutOfSight(target.inventory, node))
      .map(({ node, why }): Draft => {
        const offline = isOffline(target.inventory, node);
        const liveNode = target.live.inventory.nodes[0]?.node;
        return {
          severity: 'critical',
          subject: `node ${node}`,
          problem: why,
          evidence: [
            offline
              ? 'it has left the cluster membership'
              : 'it is still a member, but its API is silent, so what is listed of its guests is stale',
          ],
          fix: offline && liveNode ? { tool: 'pve_logs', args: { node: liveNode, service: 'corosync' } } : undefined,
          advice: offline
            ? 'Check its power and network from its console.'
            : 'Its guests may still run. On the node: systemctl status pveproxy pvedaemon pvestatd',
        };
      }),
    ...unreportingNodes(target),
  ],
};

export const ceph: Check = {
  name: 'ceph',
  async run(context, target) {
    if (target.guest && !(await storagesInQuestion(context, target)).some(({ type }) => /^(rbd|cephfs)$/.test(type)))
      return [];
    const { health, problems } = await readCeph(context);
    if (health === 'none' || health === 'HEALTH_OK') return [];
    return [
      {
        severity: health === 'HEALTH_WARN' ? 'warning' : 'critical',
        subject: 'Ceph',
        problem: health,
        evidence: problems,
        fix: { tool: 'pve_api', args: { path: '/cluster/ceph/status', fields: ['health'] } },
      },
    ];
  },
};

export const ha: Check = {
  name: 'ha',
  async run(context, target) {
    const { live, guest: only } = target;
    const inState = (states: RegExp): Evidence[] =>
      live.guests.flatMap((guest) => (states.test(guest.ha ?? '') ? { guest, seen: `HA state ${guest.ha}` } : []));
    const status = only && !only.ha ? undefined : await orWarn(context, 'the HA managers', readHa(context));
    // The HA managers of dead nodes are skipped, since those nodes are already a finding.
    const managers = (status?.problems ?? []).filter((line) => {
      const [type, node = ''] = line.split(' ');
      return type === 'lrm' ? liveNodes(target).some((listed) => listed.node === node) : type !== 'service';
    });
    return [
      ...onGuests(inState(/^error$/), (_, first) => ({
        severity: 'critical',
        problem: 'HA has given up, and will not start or recover it',
        fix: { tool: 'pve_logs', args: { node: first.node, service: 'pve-ha-lrm' } },
        advice: `Remove the cause, then on a node, for each guest: ha-manager set ${haId(first)} --state disabled (this stops it), and again with --state started.`,
      })),
      ...onGuests(inState(/^(fence|recovery)$/), () => ({
        severity: 'critical',
        problem: 'HA is fencing its node, or has found no node to recover it on',
        advice: 'See ha-manager status, and that its HA group or rules allow a node that is online.',
      })),
      ...managers.map(
        (line): Draft => ({
          severity: line.includes('maintenance') ? 'info' : 'warning',
          subject: 'HA',
          problem: 'a manager is not in normal service',
          evidence: [line],
          fix: { tool: 'pve_api', args: { path: '/cluster/ha/status/current' } },
        }),
      ),
    ];
  },
};
