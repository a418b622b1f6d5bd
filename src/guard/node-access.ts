import { isIP } from 'node:net';
import type { Clock } from '../core/clock.ts';
import { attempt, Failure } from '../core/errors.ts';
import { spelling } from '../core/selector.ts';
import type { SshSettings } from '../core/settings/index.ts';
import { noSuch } from '../core/text.ts';
import { getClusterStatus } from '../pve/api/cluster.ts';
import type { Reader } from '../pve/api/reader.ts';
import type { runSsh, SshRun } from '../pve/ssh.ts';
import type { SshLogin } from '../pve/ssh-errors.ts';
import type { Finished, SshRequest } from '../pve/ssh-request.ts';
import { runStandIn } from '../pve/ssh-stand-in.ts';
import { SSH_IS_OFF } from './objection.ts';

const LOAD_MS = 30_000;

async function clusterAddress(reader: Reader, node: string): Promise<{ node: string; host: string }> {
  const remedy = `PVE_NODE_HOSTS=${node}:ADDRESS gives it without asking Proxmox.`;
  const rows = await attempt(getClusterStatus(reader));
  if (rows instanceof Failure)
    throw new Failure(rows.code, `the address of node ${node} is unknown. ${remedy} Asking failed: ${rows.message}`);
  const nodes = rows.filter(({ type }) => type === 'node');
  const names = nodes.flatMap(({ name }) => name || []).sort();
  const spelt = spelling(node, names);
  const member = nodes.find(({ name }) => name === spelt);
  if (member?.ip && isIP(member.ip)) return { node: spelt, host: member.ip };
  if (member) throw new Failure('unreachable', `the cluster knows no address of node ${node}. ${remedy}`);
  throw new Failure('not_found', noSuch('node', node, names));
}

/** SSH to the cluster's nodes. A caller names a node, never an address. */
export class NodeAccess {
  #loaded?: Promise<{ runSsh: typeof runSsh }>;

  constructor(
    private readonly settings: SshSettings | undefined,
    private readonly clock: Clock,
  ) {}

  /** A node in `PVE_NODE_HOSTS` is found without the API, so SSH still works when the API is down. */
  async locate(reader: Reader, typed: string): Promise<SshLogin & { node: string }> {
    const { user, port, knownHosts, nodeHosts, standIn } = this.#enabled();
    if (!standIn) await this.#load();
    const node = spelling(typed, [...nodeHosts.keys()]);
    const given = nodeHosts.get(node);
    const address = given ? { node, host: given.name } : await clusterAddress(reader, node);
    return { ...address, user, knownHosts, port: given?.port ?? port };
  }

  async run(request: SshRequest, how: Pick<SshRun, 'login' | 'signal' | 'onStart'>): Promise<Finished> {
    const settings = this.#enabled();
    if (settings.standIn) return runStandIn(settings.standIn, request, how);
    return (await this.#load()).runSsh(request, { ...how, settings, clock: this.clock });
  }

  /** Most servers never use SSH. `locate` loads the module, so that loading fails before a command is journalled. */
  #load(): Promise<{ runSsh: typeof runSsh }> {
    return (this.#loaded ??= this.clock.limit(LOAD_MS, () => import('../pve/ssh.ts')));
  }

  #enabled(): SshSettings {
    if (this.settings) return this.settings;
    throw new Failure('denied', `Proxmox has no API into containers and nodes, and this server's ${SSH_IS_OFF}`);
  }
}
