import { isIP } from 'node:net';
import { Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { GuestAddress } from '../request.ts';
import type { FixedCommand, SshRequest } from '../ssh-request.ts';
import {
  HA_MAINTENANCE,
  MOVE_CONFIG,
  NOOUT,
  PROBE,
  READ_CONFIGS,
  READ_REPLICAS,
  UPGRADE_CHECKLIST,
} from './scripts.ts';
import { CHECK_UPGRADE, START_UPGRADE, UPGRADE_STATUS } from './upgrade-scripts.ts';

/** Every fixed command is short. The upgrade itself goes on in the background. */
export const COMMAND_SECONDS = 120;
const LOCK_WAIT_SECONDS = 600;

const PREAMBLE = 'export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Quoting keeps a value from the shell. This also keeps it from being an option or another path. */
function plain(what: string, value: string): string {
  if (/^[a-z0-9][a-z0-9._-]{0,252}$/i.test(value)) return value;
  throw new Failure('invalid_input', `${quote(value)} is not ${what}, so no command was run with it.`);
}

const nodeName = (name: string): string => plain('the name of a node', name);
const runId = (id: string): string => plain('the id of an upgrade', id);

function scriptOf(node: string, command: FixedCommand): [script: string, ...args: string[]] {
  switch (command.name) {
    case 'check-upgrade':
      return [CHECK_UPGRADE];
    case 'start-upgrade':
      return [START_UPGRADE, runId(command.run), `${LOCK_WAIT_SECONDS}`];
    case 'upgrade-status':
      return [UPGRADE_STATUS, runId(command.run)];
    case 'ha-maintenance':
      return [HA_MAINTENANCE, command.enable ? 'enable' : 'disable', nodeName(command.of)];
    case 'noout':
      return [NOOUT, command.value ? 'set' : 'unset'];
    case 'pve8to9':
      return [UPGRADE_CHECKLIST];
    case 'read-configs':
      return [READ_CONFIGS, nodeName(command.of)];
    case 'read-replicas':
      return [READ_REPLICAS];
    case 'move-config': {
      const { type, vmid, node: from } = command.guest;
      const file = `${type === 'vm' ? 'qemu-server' : 'lxc'}/${plain('the id of a guest', `${vmid}`)}.conf`;
      return [MOVE_CONFIG, nodeName(from), nodeName(node), file];
    }
    case 'probe':
      return [PROBE, ...command.addresses.map((address) => (isIP(address) ? address : plain('an address', address)))];
  }
}

export function fixedRequest(node: string, fixed: FixedCommand): SshRequest {
  const [script, ...args] = scriptOf(node, fixed);
  const bash = ['/bin/bash', '-c', `${PREAMBLE}\n${script}`, `pve-mcp-${fixed.name}`];
  return { node: nodeName(node), fixed, argv: ['timeout', `${COMMAND_SECONDS}`, ...bash, ...args] };
}

/** The command's name and arguments, without its script. */
export function fixedWords({ node, argv, fixed }: SshRequest): readonly string[] {
  return fixed ? [`pve-mcp-${fixed.name}`, ...scriptOf(node, fixed).slice(1)] : argv;
}

/** A plan leaves `run` out, since the job that names the run does not exist yet. */
export function upgradeRequest(node: string, run = 'planned'): SshRequest {
  return fixedRequest(node, { name: 'start-upgrade', run });
}

/** Any node with quorum can file it, so `via` may differ from the plan's. */
export function haMaintenanceRequest(node: string, enable: boolean, via = node): SshRequest {
  return fixedRequest(via, { name: 'ha-maintenance', of: node, enable });
}

/** Any node with Ceph can change the flag, so `via` may differ from the plan's. */
export function nooutRequest(via: string, value: boolean): SshRequest {
  return fixedRequest(via, { name: 'noout', value });
}

/** It runs on `target`. `guest.node` is the dead node. */
export function moveConfigRequest({ vmid, type, node }: GuestAddress, target: string): SshRequest {
  return fixedRequest(target, { name: 'move-config', guest: { vmid, type, node } });
}
