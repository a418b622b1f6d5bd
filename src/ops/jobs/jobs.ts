import { setMaxListeners } from 'node:events';
import { Claims } from '../../core/claims.ts';
import type { Clock } from '../../core/clock.ts';
import { Failure } from '../../core/errors.ts';
import { digestOf } from '../../core/json.ts';
import type { Presence } from '../../core/presence.ts';
import { newId, type StateFolder, StateFolderFailure } from '../../core/state-folder.ts';
import { quote } from '../../core/text.ts';
import { formatTime } from '../../core/units.ts';
import type { Guard } from '../../guard/guard.ts';
import { type Change, prepare } from '../change.ts';
import { type AnyOperation, type Result, withWarnings } from '../operation.ts';
import type { RecentChanges } from '../recent-changes.ts';
import { Sweeper } from './expiry.ts';
import { overlappingHostLists } from './host-lists.ts';
import { Interrupted } from './job.ts';
import { JobRecord } from './record.ts';
import { APPROVAL, Run, WORK } from './run.ts';
import { interrupted, isDue, resultOf, running, type Waiter, watch } from './waiting.ts';

/** How often the record of a job that runs elsewhere is read. */
const WATCH_MS = 100;
/** After this long without a process, a job's names and ids are free again. */
const ABANDONED_MS = 15 * 60_000;
/** How many identical calls that each ask for one more can be resumed. */
const SIBLINGS = 64;

export interface JobsSetting {
  state: StateFolder;
  clock: Clock;
  guard: Guard;
  recent: RecentChanges;
  presence: Presence;
}

/** Starts, joins, observes and resumes jobs, for any number of processes that share a state folder. */
export class Jobs {
  readonly #runs = new Map<string, Run>();
  /** Runs that are over. They stay, and answer for their jobs, until the disk has taken their endings. */
  readonly #ended = new Set<Run>();
  readonly #sweeper: Sweeper;
  readonly #closing = new AbortController();
  readonly #presence: Presence;
  /** Which process runs a job. */
  readonly #owners: Claims;
  /** Which job a call is. */
  readonly #calls: Claims;
  readonly #reservations: Claims;

  constructor(private readonly setting: JobsSetting) {
    const { state } = setting;
    // Every wait of every job listens to it.
    setMaxListeners(0, this.#closing.signal);
    const idleMs = (id: string): number | undefined => JobRecord.idleMs(state, id);
    this.#presence = setting.presence;
    this.#sweeper = new Sweeper(state);
    this.#owners = new Claims(state, (process) => this.#presence.isAlive(process));
    this.#calls = new Claims(state, (id) => idleMs(id) !== undefined);
    this.#reservations = new Claims(
      state,
      (id) => (idleMs(id) ?? NaN) < (this.#isOrphan(id) ? ABANDONED_MS : Infinity),
    );
  }

  /** Plans and applies a change, unless the same call is already under way. */
  async start(change: Change, waiter: Waiter): Promise<Result> {
    const { state, clock, guard } = this.setting;
    const { tool, operation, input } = change;
    // Before anything is written, since a sweep may relieve a full disk.
    this.#sweeper.nudge();
    this.#retireEnded();
    const who = { caller: waiter.caller, login: waiter.api.login, hosts: guard.hosts.toSorted() };
    const callAt = (hosts: string[]): string => digestOf([{ ...who, hosts }, tool, input]);
    // A dead host is often taken off the list before its interrupted calls are repeated.
    const call =
      overlappingHostLists(state, who.hosts)
        .map(callAt)
        .find((key) => this.#calls.holder(key) ?? this.#calls.holder(`${key}/0`)) ?? callAt(who.hosts);
    for (;;) {
      const record = JobRecord.create(state, newId(), { tool, ...who, created: clock.now() });
      this.#own(record.id);
      const [key, holder] = this.#claimCall(call, operation.repeat?.(input) ?? 'resend', record.id);
      if (holder === record.id) return this.#begin(record, change, waiter, key);
      this.#drop(record.id);
      const begun = formatTime(JobRecord.open(state, holder)?.header.created ?? 0);
      const result = await this.#follow(holder, operation, input, waiter);
      if (result)
        return withWarnings(result, [
          `joined the identical job ${holder}, unfinished since ${begun}. What it had done was not done again.`,
        ]);
      await clock.sleep(0, waiter.signal);
    }
  }

  /** A job of this caller, login and cluster. */
  find(handle: string, { caller, api }: Pick<Waiter, 'caller' | 'api'>): JobRecord | undefined {
    const { state, guard } = this.setting;
    const record = JobRecord.open(state, handle);
    const header = record?.header;
    const isTheirs = header?.caller === caller && header.login === api.login;
    return isTheirs && header.hosts.some((host) => guard.hosts.includes(host)) ? record : undefined;
  }

  open(handle: string, asker: Pick<Waiter, 'caller' | 'api'>): JobRecord {
    const record = this.find(handle, asker);
    if (record) return record;
    throw new Failure(
      'not_found',
      `no job has the handle ${quote(handle)}. Give a handle from an earlier result, or a task's UPID. Jobs are kept for up to a week.`,
    );
  }

  /** Waits for a job and changes nothing, even if it takes the job over from a process that died. */
  async observe(record: JobRecord, operation: AnyOperation, waiter: Waiter): Promise<Result> {
    this.#retireEnded();
    const result = await this.#follow(record.id, operation, undefined, waiter).catch((error: unknown) => {
      if (!(error instanceof StateFolderFailure)) throw error;
      // Taking a job over needs room on the disk. Telling what its record says does not.
      const ending = record.ending();
      return ending ? resultOf(ending) : interrupted(record, new Interrupted(error.message));
    });
    if (!result) throw new Failure('not_found', `job ${record.id} ended before it changed anything. Repeat the call.`);
    return result;
  }

  /** Lets requests in flight end and be recorded, and leaves the jobs to other processes. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.#runs.values()].map((run) => run.ended));
    this.#retireEnded();
    await this.#sweeper.finish();
  }

  /** The key under which the call is known, and the job that it is: `id`, or one to join. */
  #claimCall(call: string, repeat: 'resend' | 'another' | 'goal', id: string): [key: string, job: string] {
    const keys = repeat === 'another' ? Array.from({ length: SIBLINGS }, (_, index) => `${call}/${index}`) : [call];
    for (const key of repeat === 'resend' ? [] : keys) {
      const holder = this.#calls.holder(key);
      if (holder === undefined || !this.#isOrphan(holder)) continue;
      if (repeat === 'another') return [key, holder];
      this.#calls.release(key, holder);
    }
    if (repeat !== 'another') return [call, this.#calls.take(call, id)];
    return [keys.find((key) => this.#calls.take(key, id) === id) ?? call, id];
  }

  async #begin(record: JobRecord, change: Change, waiter: Waiter, key: string): Promise<Result> {
    const { id } = record;
    let askedMs: number;
    try {
      const prepared = await prepare(
        this.setting.guard,
        change,
        { ...waiter, warn: (warning) => record.add({ warning }) },
        id,
      );
      askedMs = prepared.askedMs;
      record.add({ step: APPROVAL, value: prepared.approval });
      record.add({ step: WORK, value: prepared.work });
    } catch (error) {
      for (const warning of record.warnings) waiter.warn(warning);
      this.#calls.release(key, id);
      this.#drop(id);
      throw error;
    }
    void this.#run(record, change.operation, change.input).ended.then((ending) => {
      if (!(ending instanceof Interrupted)) quietly(() => this.#calls.release(key, id));
    });
    const result = await this.#follow(id, change.operation, change.input, {
      ...waiter,
      deadline: waiter.deadline + askedMs,
    });
    if (!result)
      throw new Failure('outcome_unknown', `the record of job ${id} was removed while it ran. Check with pve_list.`);
    return result;
  }

  /** `undefined` if the job vanishes, as it does when its plan is refused. */
  async #follow(id: string, operation: AnyOperation, input: unknown, waiter: Waiter): Promise<Result | undefined> {
    for (;;) {
      const run = this.#runs.get(id);
      if (run) {
        const ending = await watch(run, waiter);
        if (!ending) return running(run.record, run.percent);
        if (!(ending instanceof Interrupted)) return resultOf(ending);
        // An observer has stopped where this caller, who has the arguments, can go on.
        if (run.observing && input !== undefined && !this.#closing.signal.aborted) continue;
        return interrupted(run.record, ending);
      }
      const takenOver = this.#isOrphan(id) && this.#own(id);
      const record = JobRecord.open(this.setting.state, id);
      const ending = record?.ending();
      const planned = record?.values.has(WORK);
      if (ending) {
        if (takenOver) this.#owners.release(id, this.#presence.id);
        return resultOf(ending);
      }
      if (takenOver && !(record && planned)) this.#drop(id);
      if (!record || (takenOver && !planned)) return undefined;
      if (takenOver) {
        this.#run(record, operation, input);
        continue;
      }
      if (planned && isDue(waiter, record)) return running(record);
      waiter.progress(record.doing);
      await waiter.clock.sleep(WATCH_MS, waiter.signal);
    }
  }

  #run(record: JobRecord, operation: AnyOperation, input: unknown): Run {
    const { guard, clock, recent, state } = this.setting;
    const run = new Run({
      record,
      operation,
      input,
      guard,
      idleMs: JobRecord.idleMs(state, record.id) ?? 0,
      context: {
        caller: record.header.caller,
        journal: guard.journal,
        clock,
        signal: this.#closing.signal,
        recent,
        state,
      },
      reservations: this.#reservations,
      stillOurs: () => this.#owners.holder(record.id) === this.#presence.id,
    });
    this.#runs.set(record.id, run);
    void run.ended.then(() => {
      this.#ended.add(run);
      this.#retireEnded();
    });
    return run;
  }

  #retireEnded(): void {
    for (const run of this.#ended) {
      if (!run.saveEnding()) continue;
      this.#ended.delete(run);
      this.#runs.delete(run.record.id);
      quietly(() => this.#owners.release(run.record.id, this.#presence.id));
    }
  }

  #isOrphan(id: string): boolean {
    return this.#owners.holder(id) === undefined;
  }

  #own(id: string): boolean {
    this.#closing.signal.throwIfAborted();
    this.#presence.announce();
    return this.#owners.take(id, this.#presence.id) === this.#presence.id;
  }

  #drop(id: string): void {
    JobRecord.discard(this.setting.state, id);
    this.#owners.release(id, this.#presence.id);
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
