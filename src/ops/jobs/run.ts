import type { Claims } from '../../core/claims.ts';
import { toFailure } from '../../core/errors.ts';
import { mapStrings } from '../../core/json.ts';
import { StateFolderFailure } from '../../core/state-folder.ts';
import { some } from '../../core/text.ts';
import type { Context } from '../context.ts';
import { callResult, type Operation, withWarnings } from '../operation.ts';
import { Interrupted, type Job } from './job.ts';
import type { Ending, Entry, JobRecord } from './record.ts';

export type AnyOperation = Operation<unknown, unknown, object>;

export const WORK = 'work';

export interface RunSetting {
  record: JobRecord;
  operation: AnyOperation;
  /** Absent when the job is only being observed. */
  input: unknown;
  context: Omit<Context, 'warn' | 'progress'>;
  reservations: Claims;
  /** The cluster, in the keys of reservations. */
  cluster: string;
  stillOurs(): boolean;
  redact(text: string): string;
}

/** One process's turn at a job. */
export class Run {
  readonly watchers = new Set<() => void>();
  /** Gives `undefined` if the job was interrupted. Never rejects. */
  readonly ended: Promise<Ending | undefined>;
  percent?: number;
  readonly #reserved = new Set<string>();

  constructor(private readonly setting: RunSetting) {
    this.ended = this.#run();
  }

  get record(): JobRecord {
    return this.setting.record;
  }

  async #run(): Promise<Ending | undefined> {
    const { record, operation, reservations } = this.setting;
    let ending: Ending;
    try {
      const fields = await operation.apply(operation.work.parse(record.values.get(WORK)), this.#job());
      const result = callResult.parse({ status: 'done', ...fields, change: record.wrote ? record.id : undefined });
      ending = { result: withWarnings(result, record.warnings) };
    } catch (error) {
      if (error instanceof Interrupted || this.setting.context.signal.aborted) return undefined;
      const { code, message } = toFailure(error);
      ending = { error: { code, message: message + this.#whatChanged() } };
    }
    this.#despiteDisk(() => {
      record.save(
        'ending',
        mapStrings(ending, (text) => this.setting.redact(text)),
      );
      for (const key of this.#reserved) reservations.release(key, record.id);
    });
    return ending;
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

  #job(): Job {
    const { record, input, context, reservations, cluster } = this.setting;
    const redact = (text: string): string => this.setting.redact(text);
    const notify = (): void => {
      for (const watcher of this.watchers) watcher();
    };
    const insistOnOwnership = (): void => {
      if (!this.setting.stillOurs()) throw new Interrupted();
    };
    return {
      ...context,
      id: record.id,
      redact,
      api: {
        ...context.api,
        send: (request) => {
          insistOnOwnership();
          return context.api.send(request);
        },
      },
      recent: {
        has: (place) => context.recent.has(place),
        mark: (place) => this.#despiteDisk(() => context.recent.mark(place)),
      },
      input: () => {
        if (input === undefined) throw new Interrupted();
        return input;
      },
      recall: (key, schema) =>
        record.values.get(key) === undefined ? undefined : schema.parse(record.values.get(key)),
      remember: (step, value) => this.#note({ step, value }),
      intend: (step, value) => {
        insistOnOwnership();
        record.add({ step, value }, true);
      },
      wrote: () => {
        if (!record.wrote) this.#note({ wrote: true });
        notify();
      },
      did: (text) => this.#note({ did: redact(text) }),
      warn: (text) => {
        if (!record.warnings.has(text)) this.#note({ warning: redact(text) });
      },
      progress: (doing, percent) => {
        if (doing === record.doing && percent === this.percent) return;
        if (doing !== record.doing) this.#note({ doing });
        this.percent = percent;
        notify();
      },
      claim: (what) => {
        const key = `${cluster} ${what}`;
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
