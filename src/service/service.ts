import { TaskWatch } from '../cluster/task-watch.ts';
import { type Clock, systemClock } from '../core/clock.ts';
import { Heartbeat } from '../core/heartbeat.ts';
import { type CallerSettings, LOCAL_CALLER, type Settings } from '../core/settings/index.ts';
import { StateFolder } from '../core/state-folder.ts';
import { Gateway } from '../guard/gateway.ts';
import { Redactor } from '../guard/redaction.ts';
import { ClusterAccess } from './cluster-access.ts';
import { type CallerAccess, type CallObserver, Dispatcher } from './dispatcher.ts';
import { offer } from './offer.ts';
import { withCluster } from './with-cluster.ts';

export interface ServiceOptions {
  clock?: Clock;
  /** Receives each journal record as a line. By default the lines go to stderr. */
  echo?: (line: string) => void;
}

/** The connections and jobs of all clusters and callers. Creating it touches neither Proxmox nor the disk. */
export class Service {
  readonly #clock: Clock;
  readonly #redactor = new Redactor();
  readonly #heartbeat: Heartbeat;
  readonly #clusters: { gateway: Gateway; taskWatch: TaskWatch }[];
  readonly #callerAccess = new Map<CallerSettings | undefined, CallerAccess>();

  constructor(
    { clusters, callers, stateDir }: Settings,
    { clock = systemClock, echo = (line) => void process.stderr.write(`${line}\n`) }: ServiceOptions = {},
  ) {
    this.#clock = clock;
    this.#heartbeat = new Heartbeat(new StateFolder(stateDir));
    this.#clusters = clusters.map((settings) => ({
      taskWatch: new TaskWatch(),
      gateway: new Gateway(settings, {
        // Each cluster gets its own instance, because per-cluster caches are keyed by it.
        state: new StateFolder(stateDir),
        clock,
        echo,
        redactor: this.#redactor,
        cluster: clusters.length > 1 ? settings.name : undefined,
      }),
    }));
    // Rights are resolved now, so that a typo in a list of tools stops the server from starting.
    for (const caller of [undefined, ...callers]) this.#rightsOf(caller);
  }

  /** The dispatcher for the caller `name`, with the rights of `caller`, or else the server's own. */
  dispatcher(name = LOCAL_CALLER, caller?: CallerSettings, observe?: CallObserver): Dispatcher {
    return new Dispatcher(name, this.#rightsOf(caller), observe);
  }

  /** Lets requests in flight end and be recorded, and leaves the jobs to other processes. */
  async close(): Promise<void> {
    const accesses = [...this.#callerAccess.values()].flatMap(({ clusters }) => clusters);
    await Promise.all(accesses.map((access) => access.closeJobs()));
    this.#heartbeat.withdraw();
    for (const { gateway } of this.#clusters) gateway.close();
  }

  #rightsOf(caller?: CallerSettings): CallerAccess {
    const known = this.#callerAccess.get(caller);
    if (known) return known;
    const clusters = this.#clusters
      .filter(({ gateway }) => caller?.clusters?.includes(gateway.settings.name) ?? true)
      .map(({ gateway, taskWatch }) => new ClusterAccess(gateway, caller?.policy ?? {}, this.#heartbeat, taskWatch));
    const usable = offer((tool) => clusters.some((cluster) => !cluster.objection(tool)));
    const several = this.#clusters.length > 1;
    const names = clusters.map(({ name }) => name);
    const callerAccess = {
      clusters,
      several,
      offered: several ? usable.map((tool) => withCluster(tool, names)) : usable,
      clock: this.#clock,
      redactor: this.#redactor,
    };
    this.#callerAccess.set(caller, callerAccess);
    return callerAccess;
  }
}
