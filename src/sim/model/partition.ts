import type { Cluster } from './cluster.ts';
import { REPORT_LIFETIME_MS, type Report } from './status-cycle.ts';

/** Tracks nodes that still run and answer but have lost the network to all others, and what each side then knows. */
export class Partition {
  private readonly cluster: Cluster;
  /** For each node that is cut off, the last guest reports that got through before the cut. */
  private readonly cuts = new Map<string, Map<number, Report | undefined>>();

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  set(node: string, isCutOff: boolean): void {
    const { guests, status } = this.cluster;
    status.catchUp(this.cluster.now());
    if (!isCutOff) this.cuts.delete(node);
    else if (!this.cuts.has(node))
      this.cuts.set(node, new Map([...guests.keys()].map((id) => [id, status.latest(id)])));
  }

  separates(a: string, b: string): boolean {
    return a !== b && (this.cuts.has(a) || this.cuts.has(b));
  }

  /** Whether `viewer` has `node` as an online member. */
  sees(viewer: string, node: string): boolean {
    return this.cluster.node(node).online && !this.separates(viewer, node);
  }

  /** Whether the cut leaves the node's side without most of the votes. */
  isInMinority(viewer: string): boolean {
    if (this.cuts.size === 0) return false;
    const nodes = [...this.cluster.nodes.values()];
    return nodes.reduce((lead, { name, votes }) => lead + (this.sees(viewer, name) ? votes : -votes), 0) <= 0;
  }

  isQuorate(viewer: string): boolean {
    return this.cluster.quorate && !this.isInMinority(viewer);
  }

  /** A guest's last report that has reached `viewer`, until it expires. */
  reportFor(viewer: string, { vmid, node }: { vmid: number; node: string }): Report | undefined {
    if (!this.separates(viewer, node)) return this.cluster.status.latest(vmid);
    const report = (this.cuts.get(viewer) ?? this.cuts.get(node))?.get(vmid);
    return report && this.cluster.now() - report.at < REPORT_LIFETIME_MS ? report : undefined;
  }
}
