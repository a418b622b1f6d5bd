import { attempt, Failure } from '../../core/errors.ts';
import { type GuestConfig, numbered } from '../../pve/guest-config.ts';
import { AUDIT, grantLine, USE } from '../../pve/privileges.ts';
import { path } from '../../pve/request.ts';
import { type Context, OPTIONAL_READ_MS, type Warning } from '../context.ts';
import { privilegesOn } from '../permissions.ts';
import { type NodeBridges, readBridges } from '../running-network.ts';

export interface Findings {
  obstacles: string[];
  /** What could not be checked. These become warnings if the guest does go there. */
  doubts: Warning[];
}

const lists = ({ bridges }: NodeBridges, name: string): boolean => bridges.some(({ iface }) => iface === name);

/** Checks guests' bridges and SDN VNets against other nodes, which Proxmox does not do before it moves a guest. */
export class Bridges {
  readonly #listed = new Map<string, Promise<NodeBridges | Failure>>();

  constructor(private readonly context: Context) {}

  async judge(config: GuestConfig, from: string, to: string): Promise<Findings> {
    const verdict: Findings = { obstacles: [], doubts: [] };
    for (const [key, nic] of numbered(config, 'net')) {
      const bridge = nic.get('bridge');
      if (!bridge) continue;
      const there = await this.#on(to);
      const doubt = (why: string, privilege?: string): number =>
        verdict.doubts.push({
          text: `whether ${to} has the bridge ${bridge} is unknown, and a guest cannot start without it: ${why}`,
          unchecked: privilege
            ? { what: `whether the bridge ${bridge} is there, without which a guest cannot start`, privilege }
            : undefined,
        });
      if (there instanceof Failure) doubt(there.message);
      else if (lists(there, bridge)) continue;
      else if (there.unapplied.has(bridge))
        verdict.obstacles.push(`${there.unapplied.get(bridge)}; settle those, or change ${key} with pve_configure`);
      else if (await this.#wouldShow(bridge, from))
        verdict.obstacles.push(
          `${to} has no bridge or VNet ${bridge}; add it there, or change ${key} with pve_configure`,
        );
      else
        doubt(
          `checking needs ${AUDIT.bridge}. To allow it: ${grantLine(this.context.api.login, '/sdn/zones', AUDIT.bridge)}`,
          AUDIT.bridge,
        );
    }
    return verdict;
  }

  #on(node: string): Promise<NodeBridges | Failure> {
    const listed = this.#listed.get(node) ?? attempt(readBridges(this.context.api, node, OPTIONAL_READ_MS));
    this.#listed.set(node, listed);
    return listed;
  }

  /** Proxmox silently omits the bridges that a login may not see, and they are the same on every node. */
  async #wouldShow(bridge: string, from: string): Promise<boolean> {
    const here = await this.#on(from);
    if (!(here instanceof Failure) && lists(here, bridge)) return true;
    const aclPaths = ['/sdn/zones', path`/sdn/zones/localnetwork/${bridge}`];
    const held = await Promise.all(aclPaths.map((aclPath) => privilegesOn(this.context, aclPath)));
    return held.every((privileges) => privileges.has(AUDIT.bridge) || privileges.has(USE.bridge));
  }
}
