import { setFlag } from '../model/ceph.ts';
import type { Cluster } from '../model/cluster.ts';
import { isRunning } from '../model/guest.ts';
import { execute } from '../os/execute.ts';
import type { Printed, SshCall, SshReply } from './call.ts';
import { moveConfig, probe, readConfigs, readReplicas } from './dead-node.ts';
import { HaMaintenance } from './maintenance.ts';
import { Upgrades } from './upgrades.ts';

const FIXED = /^pve-mcp-([a-z0-9-]+)$/;
const CHANGING = ['start-upgrade', 'ha-maintenance', 'noout', 'move-config'];

export interface SimCommand {
  node: string;
  /** A fixed command's name, such as `start-upgrade`, or else `shell` or `container`. */
  name: string;
  args: readonly string[];
  at: number;
  /** The node ran it, even if the reply was lost. */
  accepted?: true;
}

export interface SimSshFault {
  node?: string;
  name?: string;
  /** How many matching commands the fault affects. Default 1. */
  times?: number;
  /** How many matching commands pass before the fault applies. */
  skip?: number;
  before?: (command: SimCommand) => void;
  /** Only `drop-reply` runs the command. An object is what it prints instead. */
  effect?: 'unreachable' | 'drop-request' | 'drop-reply' | Printed;
}

function replyOf({ lines = [], stderr = '', exitCode = 0 }: Printed): SshReply {
  return { exitCode, stdout: Buffer.from(lines.map((line) => `${line}\n`).join('')), stderr: Buffer.from(stderr) };
}

/** SSH to the simulated nodes. It knows pve-mcp's fixed commands by name, and runs nothing on this machine. */
export class NodeShells {
  /** Oldest first. */
  readonly commands: SimCommand[] = [];
  /** Addresses that answer a probe whatever the cluster's state, as those of a node that only corosync has lost. */
  readonly answering = new Set<string>();
  /** By node, the findings of pve8to9, such as `FAIL: ...`. */
  readonly checklists = new Map<string, string[]>();

  private readonly cluster: Cluster;
  private readonly maintenance: HaMaintenance;
  private readonly upgrades = new Map<string, Upgrades>();
  private readonly faults: (SimSshFault & { skip: number; times: number })[] = [];

  constructor(cluster: Cluster) {
    this.cluster = cluster;
    this.maintenance = new HaMaintenance(cluster);
  }

  /** The fixed commands that could change something. */
  get changes(): SimCommand[] {
    return this.commands.filter(({ name }) => CHANGING.includes(name));
  }

  apt(node: string): Upgrades {
    const upgrades = this.upgrades.get(node) ?? new Upgrades(this.cluster, this.cluster.node(node));
    this.upgrades.set(node, upgrades);
    return upgrades;
  }

  fault(fault: SimSshFault): void {
    this.faults.push({ skip: 0, times: 1, ...fault });
  }

  /** Answers at once, so that no command is under way while a virtual clock jumps. */
  run(call: SshCall): SshReply {
    const { node, container, argv } = call;
    // A fixed command is `timeout SECONDS /bin/bash -c SCRIPT pve-mcp-NAME ARG…`.
    const at = argv[0] === 'timeout' ? 5 : -1;
    const name = FIXED.exec(argv[at] ?? '')?.[1] ?? (container === undefined ? 'shell' : 'container');
    const command: SimCommand = { node, name, args: argv.slice(at + 1), at: this.cluster.now() };
    this.cluster.status.catchUp(command.at);
    this.commands.push(command);
    const effect = this.trigger(command);
    if (effect === 'unreachable' || !this.cluster.nodes.get(node)?.online) return 'unreachable';
    if (effect === 'drop-request') return 'dropped';
    if (typeof effect === 'object') return replyOf(effect);
    command.accepted = true;
    const reply = container === undefined ? replyOf(this.answer(command)) : this.enter(container, call);
    return effect === 'drop-reply' ? 'dropped' : reply;
  }

  private trigger(command: SimCommand): SimSshFault['effect'] {
    for (const fault of this.faults) {
      const { node = command.node, name = command.name } = fault;
      if (fault.times <= 0 || node !== command.node || name !== command.name || fault.skip-- > 0) continue;
      fault.times--;
      fault.before?.(command);
      return fault.effect;
    }
    return undefined;
  }

  private enter(vmid: number, { node, argv, stdin = Buffer.alloc(0) }: SshCall): SshReply {
    const guest = this.cluster.findGuest({ kind: 'lxc', node, vmid });
    if (!guest || !isRunning(guest)) return replyOf({ exitCode: 255, stderr: `container '${vmid}' not running!\n` });
    return execute(guest, [...argv], stdin, this.cluster.now()) ?? replyOf({ exitCode: 127 });
  }

  private answer({ node, name, args }: SimCommand): Printed {
    const { cluster } = this;
    const [first = '', second = ''] = args;
    switch (name) {
      case 'check-upgrade':
        return { lines: this.apt(node).check() };
      case 'start-upgrade':
        return { lines: this.apt(node).start(first, Number(second) * 1000) };
      case 'upgrade-status':
        return { lines: this.apt(node).status(first) };
      case 'ha-maintenance':
        if (!cluster.partition.isQuorate(node)) return { exitCode: 255, stderr: 'cluster not ready - no quorum?\n' };
        void this.maintenance.request(cluster.node(second).name, first === 'enable');
        return {};
      case 'noout':
        if (!cluster.node(node).hasCeph) return { exitCode: 1, stderr: 'Error initializing cluster client\n' };
        setFlag(cluster, 'noout', first === 'set');
        return { stderr: `noout is ${first}\n` };
      case 'pve8to9':
        return { lines: checklistOf(this.checklists.get(node) ?? []) };
      case 'read-configs':
        return readConfigs(cluster, first);
      case 'read-replicas':
        return readReplicas(cluster, node);
      case 'move-config':
        return moveConfig(cluster, node, args);
      case 'probe':
        return probe(cluster, node, args, this.answering);
      default:
        return { exitCode: 1, stderr: 'the simulator does not emulate the shell of a node\n' };
    }
  }
}

function checklistOf(findings: readonly string[]): string[] {
  const count = (level: string): number => findings.filter((line) => line.startsWith(`${level}: `)).length;
  return [
    '= MISCELLANEOUS CHECKS =\n',
    'PASS: Cluster Filesystem is quorate.',
    ...findings,
    '\n= SUMMARY =\n',
    `TOTAL:    ${findings.length + 1}`,
    `PASSED:   ${count('PASS') + 1}`,
    `SKIPPED:  ${count('SKIP')}`,
    `WARNINGS: ${count('WARN')}`,
    `FAILURES: ${count('FAIL')}`,
  ];
}
