import { EFFECTS, type Effect } from '../core/policy.ts';
import type { FixedCommand, SshRequest } from '../pve/ssh-request.ts';
import { Judgement } from './judgement.ts';
import { Parameters } from './parameters.ts';

function judgeFixed(node: string, command: FixedCommand): Judgement {
  // No other request has a line that begins with RUN, so none can stand in for one of these in a plan.
  const judged = (rule: string, path: string, effects: readonly Effect[]): Judgement => {
    const judgement = new Judgement(rule, `RUN /nodes/${path}`, new Parameters({}), { node });
    for (const effect of effects) judgement.effects.add(effect);
    return judgement;
  };
  switch (command.name) {
    case 'start-upgrade': {
      const judgement = judged(`upgrade the packages of node ${node}`, `${node}/upgrade`, ['admin']);
      judgement.needsConfirmation = true;
      return judgement;
    }
    case 'ha-maintenance': {
      const { of, enable } = command;
      const judgement = enable
        ? judged(`put node ${of} into HA maintenance mode`, `${of}/ha-maintenance/enable`, ['admin'])
        : judged(`end the HA maintenance mode of node ${of}`, `${of}/ha-maintenance/disable`, ['admin']);
      if (enable) judgement.sweep = { verb: 'moves', node: of, onlyHa: true };
      return judgement;
    }
    case 'noout': {
      // The flag is the cluster's, so any node may be the one to change it.
      const verb = command.value ? 'set' : 'clear';
      return judged(`${verb} Ceph's noout flag`, `ceph/noout/${verb}`, ['admin']);
    }
    case 'move-config': {
      const { vmid, type, node: from } = command.guest;
      const path = `${node}/config-from/${from}/${type}/${vmid}`;
      const rule = `treat ${from} as POWERED OFF (say yes only if you made sure), and give its guests to other nodes`;
      const judgement = judged(rule, path, ['write', 'admin']);
      judgement.guests.add(vmid);
      judgement.destination = node;
      judgement.needsConfirmation = true;
      return judgement;
    }
    case 'check-upgrade':
    case 'upgrade-status':
    case 'pve8to9':
    case 'read-configs':
    case 'read-replicas':
    case 'probe':
      return judged('read from a node over SSH', `${node}/${command.name}`, ['read']);
  }
}

/** A node's shell can do anything. We build the command line for a container, so it reaches only that container. */
export function judgeSsh({ node, container, fixed }: SshRequest): Judgement {
  if (fixed) return judgeFixed(node, fixed);
  const rule = container === undefined ? 'run a shell command on a node' : 'run a command in a container';
  const line = `SSH /nodes/${node}${container === undefined ? '' : `/lxc/${container}`}`;
  const judgement = new Judgement(rule, line, new Parameters({}), { node });
  judgement.add(container === undefined ? EFFECTS : ['exec']);
  if (container !== undefined) {
    judgement.address = { vmid: container, node, type: 'container' };
    judgement.guests.add(container);
  }
  return judgement;
}
