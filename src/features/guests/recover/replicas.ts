import type { Context } from '../../../cluster/context.ts';
import { readReplicaSnapshots } from '../../../cluster/node-commands/reads.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { Reading } from '../../../core/reading.ts';
import { getReplicationConfig } from '../../../pve/api/replication.ts';
import type { StorageDefinition } from '../../../pve/api/storage.ts';
import type { Disk } from '../../../pve/guest-config.ts';
import type { ReplicaSnapshot } from '../../../pve/node-commands/output.ts';

export interface Replica {
  node: string;
  /** When its oldest disk was last replicated, in seconds since the epoch. */
  time: number;
}

/** Finds replicas by their snapshots, since the record of each replication went down with the guest's node. */
export class Replicas {
  readonly #snapshots = new Map<string, Promise<ReplicaSnapshot[] | Failure>>();
  #jobs?: ReturnType<typeof getReplicationConfig>;

  constructor(
    private readonly context: Context,
    private readonly survivors: readonly string[],
    private readonly definitions: readonly StorageDefinition[],
  ) {}

  /** The replicas that have all of these disks, the newest first. Each gap says why a job's replica is not among them. */
  async of(vmid: number, disks: readonly Disk[]): Promise<Reading<Replica[], string>> {
    this.#jobs ??= getReplicationConfig(this.context.api);
    const jobs = (await this.#jobs).filter(({ guest }) => guest === vmid);
    const replicas: Replica[] = [];
    const gaps: string[] = [];
    for (const { id, target, source } of jobs) {
      // A job is turned around only at its first run after the guest has moved to its target.
      const node = [target, source].find((each) => each !== undefined && this.survivors.includes(each));
      const snapshots = node === undefined ? undefined : await this.#on(node);
      if (node === undefined || snapshots === undefined) gaps.push(`Its replica on ${target} is out of reach.`);
      else if (snapshots instanceof Failure) gaps.push(`Its replica on ${node} is unknown: ${snapshots.message}`);
      else {
        const times = disks.map((disk) => this.#newest(snapshots, id, disk));
        const lacking = disks.find((_, index) => times[index] === 0);
        if (lacking) gaps.push(`Its replica on ${node} lacks ${lacking.key}.`);
        else replicas.push({ node, time: Math.min(...times) });
      }
    }
    return new Reading(
      replicas.sort((a, b) => b.time - a.time),
      gaps,
    );
  }

  #newest(snapshots: readonly ReplicaSnapshot[], job: string, { storage, volume }: Disk): number {
    const pool = this.definitions.find((definition) => definition.storage === storage)?.zfsPool;
    // A linked clone's id begins with the name of its base.
    const dataset = `${pool}/${volume.split(/[:/]/).at(-1)}`;
    return Math.max(0, ...snapshots.flatMap((each) => (each.job === job && each.dataset === dataset ? each.time : [])));
  }

  #on(node: string): Promise<ReplicaSnapshot[] | Failure> {
    const snapshots = this.#snapshots.get(node) ?? attempt(readReplicaSnapshots(this.context, node));
    this.#snapshots.set(node, snapshots);
    return snapshots;
  }
}
