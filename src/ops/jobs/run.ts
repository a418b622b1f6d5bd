import type { Claims } from '../../core/claims.ts';
import { Failure, toFailure } from '../../core/errors.ts';
import { mapStrings, mapStringsExcept } from '../../core/json.ts';
import { StateFolderFailure, unlessUnusable } from '../../core/state-folder.ts';
import { some } from '../../core/text.ts';
import { approval } from '../../guard/approval.ts';
import { CONFIRMATION_LASTS_MS } from '../../guard/confirmation.ts';
import type { Guard } from '../../guard/guard.ts';
import type { Author } from '../../guard/journal.ts';
import type { Context } from '../context.ts';
import { type AnyOperation, callResult, withWarnings } from '../operation.ts';
import { cancelledFailure, WIND_DOWN_MS } from './cancellation.ts';
import { Interrupted, type Job } from './job.ts';
import type { Ending, Entry, JobRecord } from './record.ts';

export const WORK = 'work';
export const APPROVAL = 'approval';

export interface RunSetting {
  record: JobRecord;
  operation: AnyOperation;
  /** Absent when the job is only being observed. */
  input: unknown;
  /** How long the job has been without a process. */
  idleMs: number;
  guard: Guard;
  context: Omit<Context, 'api' | 'warn' | 'progress'>;
  reservations: Claims;
  stillOurs(): boolean;
}

/** One process's turn at a job. */
export class Run {
  readonly watchers = new Set<() => void>();
  /** Never rejects. */
  readonly ended: Promise<Ending | Interrupted>;
  readonly record: JobRecord;
  readonly observing: boolean;
  percent?: number;
  /** Its ending as it is to be stored, for as long as the disk has refused it. */
  #unsaved?: unknown;
  readonly #reserved = new Set<string>();
  readonly #author: Author;
  #cancelSeenAt?: number;

  constructor(private readonly setting: RunSetting) {
    const { record, input } = setting;
    this.record = record;
    this.observing = input === undefined;
    this.#author = { caller: record.header.caller, tool: record.header.tool, change: record.id };
    this.ended = this.#run();
  }

  async #run(): Promise<Ending | Interrupted> {
    const { record, operation, context } = this.setting;
    let ending: Ending;
    try {
      const fields = await operation.apply(operation.work.parse(record.values.get(WORK)), this.#job());
      const result = callResult.parse({ status: 'done', ...fields, change: record.wrote ? record.id : undefined });
      if (this.#isCancelled())
        record.warnings.add(
          `this job was cancelled with pve_cancel${result.status === 'done' ? ', too late to stop it' : ''}.`,
        );
      ending = { result: withWarnings(result, record.warnings) };
    } catch (thrown) {
      const endsCancelled = this.#isCancelled() && !context.signal.aborted && this.setting.stillOurs();
      const error = endsCancelled ? cancelledFailure(record, thrown) : thrown;
      if (error instanceof Interrupted) return error;
      if (context.signal.aborted) return new Interrupted();
      // An observer's own trouble in reaching Proxmox is not the job's outcome.
      if (this.observing && error instanceof Failure && error.code === 'unreachable')
        return new Interrupted(error.message);
      const { code, message } = toFailure(error);
      ending = { error: { code, message: message + this.#whatChanged() } };
    }
    this.#finish(ending);
    return ending;
  }

  #finish(ending: Ending): void {
    const { record, operation, guard, reservations } = this.setting;
    const redact = (text: string): string => guard.redactor.text(text);
    const stored =
      'result' in ending
        ? {
            result: mapStringsExcept(
              operation.withoutSecrets?.(ending.result) ?? ending.result,
              redact,
              operation.verbatim,
            ),
          }
        : mapStrings(ending, redact);
    const outcome =
      'result' in ending
        ? { status: ending.result.status }
        : { status: ending.error.code, error: ending.error.message };
    guard.journal.note(this.#author, { event: 'outcome', ...outcome, steps: [...record.finishedSteps] });
    this.#unsaved = stored;
    this.saveEnding();
    this.#despiteDisk(() => {
      for (const key of this.#reserved) reservations.release(key, record.id);
    });
  }

  /** False while the job has an ending that only this run knows. */
  saveEnding(): boolean {
    unlessUnusable(() => {
      if (this.#unsaved) this.record.save('ending', this.#unsaved);
      this.#unsaved = undefined;
    });
    return !this.#unsaved;
  }

  #whatChanged(): string {
    const { id, wrote, finishedSteps } = this.record;
    if (!wrote) return '';
    return `\nchange ${id}${finishedSteps.size > 0 ? `; already done: ${some([...finishedSteps])}` : ''}`;
  }

  /** Once a write has left, a full disk must not keep its outcome from the caller. */
  #despiteDisk(write: () => void): void {
    try {
      write();
    } catch (error) {
      if (!(error instanceof StateFolderFailure)) throw error;
      this.record.warnings.add(`this job's record is incomplete: ${error.message}`);
    }
  }

  #note(entry: Entry): void {
    this.#despiteDisk(() => this.record.add(entry));
  }

  #api(): Context['api'] {
    const { record, guard, context, idleMs } = this.setting;
    const granted = approval.parse(record.values.get(APPROVAL));
    // A confirmation does not outlast a long interruption.
    const concerns = idleMs > CONFIRMATION_LASTS_MS ? [] : granted.concerns;
    const licence = { approval: { ...granted, concerns }, made: record.made, altered: new Set<number>() };
    const api = guard.open({
      signal: context.signal,
      job: { author: this.#author, licence: this.observing ? undefined : licence },
    });
    return {
      ...api,
      get: (...read) => this.#unlessWoundDown(() => api.get(...read)),
      send: (request) => this.#asOwner(() => api.send(request)),
      openConsole: (guest) => this.#asOwner(() => api.openConsole(guest)),
      ssh: (request, onStart) => this.#asOwner(() => api.ssh(request, onStart)),
      collect: (guest, pid) => this.#asOwner(() => api.collect(guest, pid)),
    };
  }

  #asOwner<T>(act: () => T): T {
    if (!this.setting.stillOurs() || this.#isCancelled()) throw new Interrupted();
    return act();
  }

  #isCancelled(): boolean {
    const { record, context } = this.setting;
    this.#despiteDisk(() => {
      if (record.isCancelled()) this.#cancelSeenAt ??= context.clock.now();
    });
    return this.#cancelSeenAt !== undefined;
  }

  async #unlessWoundDown<T>(read: () => Promise<T>): Promise<T> {
    const isOver = this.#isCancelled() && this.setting.context.clock.now() - (this.#cancelSeenAt ?? 0) > WIND_DOWN_MS;
    if (isOver) throw new Interrupted();
    return read();
  }

  #job(): Job {
    const { record, input, context, reservations, guard } = this.setting;
    const redact = (text: string): string => guard.redactor.text(text);
    const notify = (): void => {
      for (const watcher of this.watchers) watcher();
    };
    return {
      ...context,
      id: record.id,
      redact,
      api: this.#api(),
      recent: {
        has: (place) => context.recent.has(place),
        mark: (place) => this.#despiteDisk(() => context.recent.mark(place)),
      },
      input: () => {
        if (this.observing) throw new Interrupted();
        return input;
      },
      recall: (key, schema) =>
        record.values.get(key) === undefined ? undefined : schema.parse(record.values.get(key)),
      remember: (step, value) => this.#note({ step, value }),
      intend: (step, value) => this.#asOwner(() => record.add({ step, value }, true)),
      wrote: () => {
        if (!record.wrote) this.#note({ wrote: true });
        notify();
      },
      made: (vmid, identity) => this.#note({ made: vmid, identity }),
      undoable: (key, undo) => guard.journal.note(this.#author, { event: 'undo', key, undo }),
      did: (text) => this.#note({ did: redact(text) }),
      warn: (text) => {
        if (!record.warnings.has(text)) this.#note({ warning: redact(text) });
      },
      progress: (doing, percent) => {
        if (doing === record.doing && percent === this.percent) return;
        if (doing !== record.doing) this.#note({ doing: redact(doing) });
        this.percent = percent;
        notify();
      },
      claim: (what) => {
        const key = `${guard.hosts.toSorted().join()} ${what}`;
        const holder = reservations.take(key, record.id);
        if (holder !== record.id) return holder;
        this.#reserved.add(key);
        return undefined;
      },
      save: (name, value) => this.#despiteDisk(() => record.save(name, value)),
      load: (name, schema) => record.load(name, schema),
    };
  }
}
