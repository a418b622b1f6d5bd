import type { Survey } from '../../../cluster/backups/archive.ts';
import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import type { ListedGuest } from '../../../cluster/inventory.ts';
import { Bridges } from '../../../cluster/placement/bridges.ts';
import { FreeDevices } from '../../../cluster/placement/devices.ts';
import type { GuestSet } from '../../../cluster/placement/ha-rules.ts';
import type { NodeRanking } from '../../../cluster/placement/nodes.ts';
import { type Demand, demandOf, Room } from '../../../cluster/placement/room.ts';
import { storageNamed } from '../../../cluster/storage/storage.ts';
import { Failure } from '../../../core/errors.ts';
import type { GuestConfig } from '../../../pve/guest-config.ts';
import type { Needs } from './needs.ts';

interface Verdict {
  node: string;
  obstacles: string[];
  /** What can be put right once the guest is there. These do not stand against a node that the caller names. */
  drawbacks: string[];
  doubts: string[];
}

/** Chooses a surviving node for each guest. They arrive stopped, but room is booked for their start. */
export class Homes {
  readonly #room: Room;
  readonly #devices: FreeDevices;
  readonly #bridges: Bridges;
  readonly #chosen = new Map<number, string>();

  constructor(
    private readonly context: Context,
    private readonly survey: Survey,
    private readonly ranking: NodeRanking,
    private readonly apart: readonly GuestSet[],
  ) {
    this.#room = new Room(survey.inventory);
    this.#devices = new FreeDevices(context, survey.inventory);
    this.#bridges = new Bridges(context);
  }

  async choose(guest: ListedGuest, config: GuestConfig, needs: Needs, target?: string): Promise<string> {
    const { context, ranking } = this;
    const demand = guest.template ? { memory: 0, cpus: 0, space: new Map() } : demandOf(guest.type, config, new Map());
    const nodes = target ? [target] : [...this.survey.storagesOn.keys()];
    const verdicts = await Promise.all(nodes.map((node) => this.#judge(guest, config, needs, demand, node)));
    const usable = verdicts.filter(
      ({ obstacles, drawbacks }) => obstacles.length + (target ? 0 : drawbacks.length) === 0,
    );
    const shown = context.choices?.[`target of ${guest.vmid}`];
    const [first] = ranking.sort(
      usable.map(({ node }) => node),
      [(node) => node === shown],
      (node) => this.#room.freeMemory(node),
    );
    const best = usable.find(({ node }) => node === first);
    if (!best) {
      const why = ({ node, obstacles, drawbacks }: Verdict): string =>
        `\n${node}: ${obstacles.join('. Also, ') || `${drawbacks.join('. Also, ')}; give it as target to go there anyway`}.`;
      throw new Failure('conflict', `no node can take ${label(guest)}:${verdicts.map(why).join('')}`);
    }
    const { node, drawbacks, doubts } = best;
    ranking.warnOfMaintenance(node, { isNamed: target !== undefined });
    for (const drawback of drawbacks) context.warn(`${label(guest)} may not start: ${drawback}.`);
    for (const doubt of doubts) context.warn(doubt);
    this.#room.book({ node, storages: [] }, demand);
    this.#devices.book(node, { name: label(guest), isActive: !guest.template, config });
    this.#chosen.set(guest.vmid, node);
    return node;
  }

  async #judge(guest: ListedGuest, config: GuestConfig, needs: Needs, demand: Demand, node: string): Promise<Verdict> {
    const storages = this.survey.storagesOn.get(node) ?? [];
    const lacking = needs.storages.filter(
      (name) => (storageNamed(storages, name) ?? { active: false }).active === false,
    );
    const rivals = this.apart
      .filter(({ vmids }) => vmids.includes(guest.vmid))
      .flatMap(({ source, vmids }) =>
        this.survey.inventory.guests
          .filter((other) => vmids.includes(other.vmid) && (this.#chosen.get(other.vmid) ?? other.node) === node)
          .map((other) => `${source} keeps it away from ${label(other)}`),
      );
    const bridges = await this.#bridges.judge(config, node, node);
    const devices = await this.#devices.shortages(this.context, node, { vmid: guest.vmid, config });
    return {
      node,
      obstacles: [
        ...lacking.map((name) => `the storage ${name} is not available there`),
        ...rivals,
        this.context.api.drains.objection(node) || [],
      ].flat(),
      drawbacks: [
        ...bridges.obstacles,
        ...devices.flatMap(({ kind, text }) => (kind === 'start' ? text : [])),
        ...this.#room.shortages({ node, storages }, demand).map(({ text }) => text),
        ...(this.ranking.isInMaintenance(node) ? [`${node} is in HA maintenance mode`] : []),
      ],
      doubts: bridges.doubts.map(({ text }) => text),
    };
  }
}
