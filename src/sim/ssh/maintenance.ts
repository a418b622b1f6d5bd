import type { Cluster } from '../model/cluster.ts';
import { isRunning, type SimGuest } from '../model/guest.ts';
import { actOnHaRequest, isBarredFrom, isHaManaged, keptFrom, keptWith } from '../model/ha.ts';

/** HA's maintenance mode: a node hands over its running HA guests, and gets them back afterwards. */
export class HaMaintenance {
  private readonly cluster: Cluster;
  private readonly handedOver = new Map<string, SimGuest[]>();

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  /** The command only files a request, which the HA manager takes up in its next round. */
  async request(name: string, enable: boolean): Promise<void> {
    const { cluster } = this;
    await cluster.sleep(cluster.timings.ha);
    const node = cluster.node(name);
    if (node.maintenance === enable) return;
    node.maintenance = enable;
    if (enable) return this.handOver(name);
    for (const guest of this.handedOver.get(name)?.splice(0) ?? [])
      actOnHaRequest(cluster, guest, { action: 'migrate', target: name });
  }

  private handOver(name: string): void {
    const { cluster } = this;
    const moved: SimGuest[] = [];
    for (const guest of cluster.guestsInOrder()) {
      if (guest.node !== name || !isHaManaged(guest) || !isRunning(guest) || moved.includes(guest)) continue;
      const target = [...cluster.nodes.values()].find(
        (node) =>
          node.online &&
          !node.maintenance &&
          !isBarredFrom(cluster, guest, node.name) &&
          keptFrom(cluster, guest).every((other) => other.node !== node.name),
      )?.name;
      if (!target) continue;
      for (const each of keptWith(cluster, guest)) {
        moved.push(each);
        actOnHaRequest(cluster, each, { action: 'migrate', target });
      }
    }
    this.handedOver.set(name, moved);
  }
}
