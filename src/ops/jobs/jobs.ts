import { Claims } from '../../core/claims.ts';
import { type Clock, waitAtMost } from '../../core/clock.ts';
import { Failure } from '../../core/errors.ts';
import { digestOf } from '../../core/json.ts';
import { Presence } from '../../core/presence.ts';
import { newId, type StateFolder } from '../../core/state-folder.ts';
import { quote } from '../../core/text.ts';
import type { Guard } from '../../guard/guard.ts';
import type { Context } from '../context.ts';
import { type Result, withWarnings } from '../operation.ts';
import type { RecentChanges } from '../recent-changes.ts';
import { expireOldFiles } from './expiry.ts';
import { type Ending, JobRecord } from './record.ts';
import { type AnyOperation, Run, WORK } from './run.ts';

/** How often the record of a job that runs elsewhere is read. */
const WATCH_MS = 100;
const HEARTBEAT_MS = 5000;
/** After this long without a process, a job's names and ids are free again, and a like call is no mere resend. */
const ABANDONED_MS = 15 * 60_000;

/** A call that waits for a job. */
export interface Waiter extends Context {
  caller: string;
  deadline: number;
  /** Answer as soon as the first write has left. */
  untilStarted: boolean;
}

export interface JobsSetting {
  state: StateFolder;
  clock: Clock;
  guard: Guard;
  recent: RecentChanges;
  hosts: string[];
}

/** Starts, joins, observes and resumes jobs, for any number of processes that share a state folder. */
export class Jobs {
  readonly #runs = new Map<string, Run>();
  readonly #closing = new AbortController();
  readonly #presence: Presence;
  /** Which process runs a job. */
  readonly #owners: Claims;
  /** Which job a call is. */
  readonly #calls: Claims;
  readonly #reservations: Claims;
  readonly #cluster: string;

  constructor(private readonly setting: JobsSetting) {
    const { state } = setting;
    const unfinished = (id: string): boolean => JobRecord.idleMs(state, id) !== undefined;
    this.#cluster = setting.hosts.toSorted().join();
    this.#presence = new Presence(state);
    this.#owners = new Claims(state, (process) => this.#presence.isAlive(process));
    this.#calls = new Claims(state, unfinished);
    this.#reservations = new Claims(state, (id) => unfinished(id) && !this.#abandoned(id));
  }

  /** Plans and applies a change, unless the same call is already under way. */
  async start(tool: string, operation: AnyOperation, input: unknown, waiter: Waiter): Promise<Result> {
    const { state, clock, hosts } = this.setting;
    const call = digestOf([this.#cluster, waiter.caller, waiter.api.login, tool, input]);
    expireOldFiles(state);
    for (;;) {
      const record = JobRecord.create(state, newId(), { tool, caller: waiter.caller, hosts, created: clock.now() });
      this.#own(record.id);
      const holder = operation.joins?.(input) === false ? record.id : this.#calls.take(call, record.id);
      const result =
        holder === record.id
          ? await this.#begin(record, operation, input, waiter, call)
          : await this.#join(record, holder, operation, input, waiter);
      if (result) return result;
    }
  }

  /** A job of this caller and cluster. */
  open(handle: string, caller: string): JobRecord {
    const record = JobRecord.open(this.setting.state, handle);
    if (record?.header.caller === caller && record.header.hosts.some((host) => this.setting.hosts.includes(host)))
      return record;
    throw new Failure(
      'not_found',
      `no job has the handle ${quote(handle)}. Give a handle from an earlier result, or a task's UPID. Jobs are kept for a week.`,
    );
  }

  /** Waits for a job and changes nothing, even if it takes the job over from a process that died. */
  async observe(record: JobRecord, operation: AnyOperation, waiter: Waiter): Promise<Result> {
    const result = await this.#follow(record.id, operation, undefined, waiter);
    if (!result) throw new Failure('not_found', `job ${record.id} ended before it changed anything. Repeat the call.`);
    return result;
  }

  /** Lets requests in flight end and be recorded, and leaves the jobs to other processes. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.#runs.values()].map((run) => run.ended));
    this.#presence.withdraw();
  }

  async #begin(
    record: JobRecord,
    operation: AnyOperation,
    input: unknown,
    waiter: Waiter,
    call: string,
  ): Promise<Result | undefined> {
    try {
      const { work } = await operation.plan(input, { ...waiter, warn: (warning) => record.add({ warning }) });
      waiter.signal.throwIfAborted();
      record.add({ step: WORK, value: work });
    } catch (error) {
      this.#calls.release(call, record.id);
      this.#drop(record);
      throw error;
    }
    void this.#run(record, operation, input).ended.then(
      (ending) => ending && quietly(() => this.#calls.release(call, record.id)),
    );
    return this.#follow(record.id, operation, input, waiter);
  }

  /** `undefined` if the other job turns out to be no reason to hold back. */
  async #join(
    unneeded: JobRecord,
    id: string,
    operation: AnyOperation,
    input: unknown,
    waiter: Waiter,
  ): Promise<Result | undefined> {
    this.#drop(unneeded);
    if (this.#abandoned(id)) {
      // Its work may have ended long ago, unseen. That outcome is no answer to today's call.
      const glance = { ...waiter, untilStarted: false, deadline: waiter.clock.now() + HEARTBEAT_MS };
      await this.#follow(id, operation, undefined, glance).catch(() => undefined);
      if (JobRecord.idleMs(this.setting.state, id) === undefined) return undefined;
    }
    const result = await this.#follow(id, operation, input, waiter);
    return result && withWarnings(result, [`joined the identical, unfinished job ${id} instead of starting another.`]);
  }

  /** `undefined` if the job vanishes, as it does when its plan is refused. */
  async #follow(id: string, operation: AnyOperation, input: unknown, waiter: Waiter): Promise<Result | undefined> {
    for (;;) {
      const run = this.#runs.get(id);
      if (run) {
        const ending = await this.#watch(run, waiter);
        if (ending === 'running') return running(run.record, run.percent);
        if (ending) return resultOf(ending);
        if (input === undefined || this.#closing.signal.aborted) return interrupted(run.record);
        continue;
      }
      const orphaned = this.#owners.holder(id) === undefined && this.#own(id);
      const record = JobRecord.open(this.setting.state, id);
      const ending = record?.ending();
      const planned = record?.values.has(WORK);
      if (orphaned && record && planned && !ending) {
        this.#run(record, operation, input);
        continue;
      }
      if (orphaned) this.#owners.release(id, this.#presence.id);
      if (ending) return resultOf(ending);
      if (!record || orphaned) {
        record?.discard();
        return undefined;
      }
      if (planned && isDue(waiter, record)) return running(record);
      waiter.progress(record.doing);
      await waiter.clock.sleep(WATCH_MS, waiter.signal);
    }
  }

  async #watch(run: Run, waiter: Waiter): Promise<Ending | undefined | 'running'> {
    let over = false;
    let wake = (): void => {};
    const watcher = (): void => wake();
    void run.ended.then(() => {
      over = true;
      wake();
    });
    run.watchers.add(watcher);
    try {
      while (!over) {
        if (isDue(waiter, run.record)) return 'running';
        waiter.progress(run.record.doing, run.percent);
        const news = new Promise<void>((resolve) => {
          wake = resolve;
        });
        await waitAtMost(
          waiter.clock,
          Math.min(HEARTBEAT_MS, waiter.deadline - waiter.clock.now()),
          news,
          waiter.signal,
        );
      }
      return await run.ended;
    } finally {
      run.watchers.delete(watcher);
    }
  }

  #run(record: JobRecord, operation: AnyOperation, input: unknown): Run {
    const { guard, clock, recent, state } = this.setting;
    const { signal } = this.#closing;
    const run = new Run({
      record,
      operation,
      input,
      context: {
        api: guard.open({ may: input === undefined ? 'observe' : 'change', signal }),
        clock,
        signal,
        recent,
        state,
      },
      reservations: this.#reservations,
      cluster: this.#cluster,
      stillOurs: () => this.#owners.holder(record.id) === this.#presence.id,
      redact: (text) => guard.redactor.text(text),
    });
    this.#runs.set(record.id, run);
    void run.ended.then(() => {
      this.#runs.delete(record.id);
      quietly(() => this.#owners.release(record.id, this.#presence.id));
    });
    return run;
  }

  #own(id: string): boolean {
    this.#closing.signal.throwIfAborted();
    this.#presence.announce();
    return this.#owners.take(id, this.#presence.id) === this.#presence.id;
  }

  #drop(record: JobRecord): void {
    record.discard();
    this.#owners.release(record.id, this.#presence.id);
  }

  #abandoned(id: string): boolean {
    return (JobRecord.idleMs(this.setting.state, id) ?? 0) > ABANDONED_MS && this.#owners.holder(id) === undefined;
  }
}

/** For tidying up with nobody waiting: a claim left behind is harmless, an unhandled error is not. */
function quietly(tidy: () => void): void {
  try {
    tidy();
  } catch {
    // It expires with the other old files.
  }
}

function isDue({ clock, deadline, untilStarted }: Waiter, record: JobRecord): boolean {
  return clock.now() >= deadline || (untilStarted && record.wrote);
}

function resultOf(ending: Ending): Result {
  if ('error' in ending) throw new Failure(ending.error.code, ending.error.message);
  return ending.result;
}

function running({ id, doing, warnings }: JobRecord, percent?: number): Result {
  const progress = percent === undefined ? doing || 'preparing' : `${doing}: ${Math.round(percent)}%`;
  return withWarnings({ status: 'running', handle: id, progress }, warnings);
}

function interrupted({ id, finishedSteps, warnings, wrote }: JobRecord): Result {
  return withWarnings(
    { status: 'interrupted', handle: id, steps: [...finishedSteps], change: wrote ? id : undefined },
    warnings,
  );
}
