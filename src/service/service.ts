import { type Clock, systemClock } from '../core/clock.ts';
import { Failure } from '../core/errors.ts';
import { type CallerSettings, LOCAL_CALLER, type Settings } from '../core/settings/index.ts';
import { ClusterAccess } from './cluster-access.ts';
import { type CallerAccess, type CallObserver, Dispatcher } from './dispatcher.ts';
import { offer } from './offer.ts';
import type { Pipeline } from './pipeline.ts';
import { withCluster } from './with-cluster.ts';

export interface ServiceOptions {
  clock?: Clock;
  /** Receives each journal record as a line. By default the lines go to stderr. */
  echo?: (line: string) => void;
}

/** All clusters and callers. The code that reaches Proxmox or the disk is loaded at the first call. */
export class Service {
  readonly #callerAccess = new Map<CallerSettings | undefined, CallerAccess>();
  #pipeline?: Pipeline;
  #isClosed = false;

  constructor(
    private readonly settings: Settings,
    private readonly options: ServiceOptions = {},
  ) {
    // Rights are resolved now, so that a typo in a list of tools stops the server from starting.
    for (const caller of [undefined, ...settings.callers]) this.#rightsOf(caller);
  }

  /** The dispatcher for the caller `name`, with the rights of `caller`, or else the server's own. */
  dispatcher(name = LOCAL_CALLER, caller?: CallerSettings, observe?: CallObserver): Dispatcher {
    return new Dispatcher(name, this.#rightsOf(caller), async () => this.#pipeline ?? this.#load(), observe);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#pipeline?.close();
  }

  async #load(): Promise<Pipeline> {
    const { Pipeline } = await import('./pipeline.ts');
    if (this.#isClosed) throw new Failure('failed', 'the server is stopping, so nothing was done.');
    const { clock = systemClock, echo = (line) => void process.stderr.write(`${line}\n`) } = this.options;
    return (this.#pipeline ??= new Pipeline(this.settings, clock, echo));
  }

  #rightsOf(caller?: CallerSettings): CallerAccess {
    const known = this.#callerAccess.get(caller);
    if (known) return known;
    const clusters = this.settings.clusters
      .filter(({ name }) => caller?.clusters?.includes(name) ?? true)
      .map((cluster) => new ClusterAccess(cluster, caller?.policy ?? {}, this.settings.uploads));
    const usable = offer((tool) => clusters.some((cluster) => !cluster.objection(tool)));
    const several = this.settings.clusters.length > 1;
    const names = clusters.map(({ name }) => name);
    const offered = several ? usable.map((tool) => withCluster(tool, names)) : usable;
    const callerAccess = { clusters, several, offered, results: caller?.results ?? this.settings.results };
    this.#callerAccess.set(caller, callerAccess);
    return callerAccess;
  }
}
