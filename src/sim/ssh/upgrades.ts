import type { Cluster } from '../model/cluster.ts';
import type { SimNode } from '../model/node.ts';
import { installUpdates, refreshIndex } from '../model/packages.ts';

const KEEP_THEIR_MAJOR = ['proxmox-ve', 'pve-manager', 'base-files', 'ceph-mon', 'ceph-osd'];
const LOCK_POLL_MS = 2000;

export interface UpgradeRun {
  id: string;
  /** What it prints once it has ended. */
  result?: string[];
  waitsFor?: string;
}

/** One node's apt and dpkg, as the fixed commands see them. Tests set the fields to cause faults. */
export class Upgrades {
  /** Every upgrade that was started, oldest first. */
  readonly runs: UpgradeRun[] = [];
  /** Who holds dpkg's lock, such as `process 812 (apt-get)`. */
  lockedBy?: string;
  /** The packages that an interrupted dpkg has left unconfigured. */
  unfinished: string[] = [];
  /** The packages that apt would remove. */
  removals: string[] = [];
  /** The changed config files for which an upgrade brings a new one. */
  changedFiles: string[] = [];
  /** Upgrades install nothing, and end with these words of apt. */
  error?: string;
  durationMs = 5000;

  private readonly cluster: Cluster;
  private readonly node: SimNode;
  private readonly byId = new Map<string, UpgradeRun>();

  constructor(cluster: Cluster, node: SimNode) {
    this.cluster = cluster;
    this.node = node;
  }

  check(): string[] {
    if (this.running()) return ['state running', ...this.foresee()];
    return ['state none', ...(this.lockedBy ? [`locked ${this.lockedBy}`] : this.interrupted()), ...this.foresee()];
  }

  start(id: string, lockWaitMs: number): string[] {
    const known = this.byId.get(id) ?? this.running();
    const run = known ?? { id };
    this.byId.set(id, run);
    if (!known) {
      this.runs.push(run);
      void this.work(run, lockWaitMs).then((result) => (run.result = result));
    }
    return this.status(id);
  }

  status(id: string): string[] {
    const run = this.byId.get(id);
    if (!run) return ['state none'];
    return [`run ${run.id}`, ...(run.result ?? ['state running', ...(run.waitsFor ? [`locked ${run.waitsFor}`] : [])])];
  }

  private running(): UpgradeRun | undefined {
    return this.runs.find(({ result }) => !result);
  }

  private interrupted(): string[] {
    return this.unfinished.map((name) => `unfinished ${name}`);
  }

  private foresee(): string[] {
    const { updates, apt } = this.node;
    const major = (version: unknown): number => Number.parseInt(String(version), 10);
    return [
      ...updates.flatMap(({ Package: name, OldVersion: from, Version: to }) => {
        const crosses = from && KEEP_THEIR_MAJOR.includes(String(name)) && major(from) !== major(to);
        return [`change ${name} ${from ?? '-'} ${to}`, ...(crosses ? [`crosses ${name} ${from} ${to}`] : [])];
      }),
      ...this.removals.flatMap((name) => [
        `change ${name} ${apt.installed[name] ?? '1.0'} -`,
        ...(name === 'proxmox-ve' || name === 'pve-manager' ? [`removes ${name}`] : []),
      ]),
    ];
  }

  private refresh(): string[] {
    const log: string[] = [];
    try {
      refreshIndex(this.node, (line) => log.push(line));
    } catch {
      // The log has the reason, and the upgrade goes on with the lists that it has.
    }
    return log.filter((line) => /^[EW]: /.test(line)).map((line) => `unrefreshed ${line}`);
  }

  private async work(run: UpgradeRun, lockWaitMs: number): Promise<string[]> {
    const { cluster, node } = this;
    const [began, { bootedAt }] = [cluster.now(), node];
    while ((run.waitsFor = this.lockedBy)) {
      if (cluster.now() - began >= lockWaitMs) return ['state refused', `locked ${run.waitsFor}`];
      await cluster.sleep(LOCK_POLL_MS);
    }
    const unrefreshed = this.refresh();
    const objections = [...this.interrupted(), ...this.foresee().filter((line) => !line.startsWith('change '))];
    if (objections.length > 0) return [...unrefreshed, 'state refused', ...objections];
    await cluster.sleep(this.durationMs);
    if (!node.online || node.bootedAt !== bootedAt) return ['state died'];
    if (this.error) return [...unrefreshed, 'state failed', ...this.error.split('\n').map((line) => `error ${line}`)];
    const removed = this.removals.splice(0).map((name) => {
      const version = node.apt.installed[name] ?? '1.0';
      delete node.apt.installed[name];
      return `before ${name} ${version}`;
    });
    const installed = installUpdates(cluster, node).flatMap(({ Package: name, OldVersion: from, Version: to }) => [
      ...(from ? [`before ${name} ${from}`] : []),
      `after ${name} ${to}`,
    ]);
    const kept = this.changedFiles.splice(0).map((file) => `kept ${file}`);
    return [...unrefreshed, ...removed, ...installed, ...kept, 'state done'];
  }
}
