import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { ApiFailure, mayHaveHappened, TRANSIENT_LOCK } from '../../pve/errors.ts';
import type { ApiRequest, GuestAddress } from '../../pve/request.ts';
import { parseUpid } from '../../pve/upid.ts';
import { judgeTask, readTasks, succeeded, type TaskRow, taskExit } from '../tasks.ts';
import { until } from '../until.ts';
import { Interrupted, type Job } from './job.ts';

/** How long to look for the traces of a request whose reply was lost. */
const TRACE_MS = 15_000;
/** How long to retry against a lock while no task that we can see explains it. */
const LOCK_PATIENCE_MS = 120_000;
const LONGEST_LOCK_WAIT_MS = 60 * 60_000;

/** One write, and how to tell what became of it. With neither `types` nor `tookEffect`, a lost reply stays unknown. */
export interface Write {
  /** A function, if it needs the call's arguments. */
  request: ApiRequest | (() => ApiRequest | Promise<ApiRequest>);
  doing: string;
  did: string;
  /** Where Proxmox files its task: under a guest, or only a node. */
  at?: GuestAddress | { node: string; vmid?: undefined };
  /** The types that its task may have. */
  types?: readonly string[];
  /** Whether its effect is there. With `types`, this tells its task from alike ones that run beside it. */
  tookEffect?(): Promise<boolean>;
  /** After a crash left no trace of it: whether nothing at all suggests that it arrived. */
  mayResend?(): Promise<boolean>;
  /** Whether a refusal passes by itself. By default, file and storage locks do. */
  isTransient?(reason: string): boolean;
}

/** The newest tasks before the request left. Its own task is none of them, whatever the clocks say. */
const baseline = z.object({ since: z.number(), seen: z.array(z.string()) });
const stage = z.union([
  z.object({ done: z.literal(true), upid: z.string().optional() }),
  z.object({ upid: z.string() }),
  baseline,
]);

type Baseline = z.infer<typeof baseline>;

/** The task, if it had one. `reply` is known only to the run that got it. */
export interface Written {
  upid?: string;
  reply?: unknown;
}

interface Traces {
  found?: Written;
  /** Tasks that could be its own, but did not bring its effect. */
  suspects: string[];
}

/** The tasks that a job's writes have started, and that it has not seen succeed. */
export function openTasks(remembered: ReadonlyMap<string, unknown>): string[] {
  const started = z.strictObject({ upid: z.string() });
  return [...new Set([...remembered.values()].flatMap((value) => started.safeParse(value).data?.upid ?? []))];
}

/** Sends the request, at most once with effect, and waits until any task of it has succeeded. */
export async function write(job: Job, key: string, step: Write): Promise<Written> {
  const began = job.clock.now();
  let lastExplained = began;
  for (let tries = 1; ; tries++) {
    const outcome = await attempt(tryOnce(job, key, step));
    if (!(outcome instanceof Failure)) return outcome;
    const reason = outcome instanceof ApiFailure ? outcome.reason : '';
    if (!(step.isTransient?.(reason) ?? TRANSIENT_LOCK.test(reason))) throw outcome;
    job.remember(key, undefined);
    const rivals = step.at && (await attempt(readTasks(job, step.at, 'active')));
    const now = job.clock.now();
    if (Array.isArray(rivals) && rivals.length > 0) lastExplained = now;
    if (now - lastExplained > LOCK_PATIENCE_MS || now - began > LONGEST_LOCK_WAIT_MS) throw outcome;
    job.progress(`${step.doing}: waiting for a lock`);
    // Random, so that those who collided do not collide again.
    await job.clock.sleep(Math.min(5000, 250 * 2 ** tries) * (0.5 + Math.random()), job.signal);
  }
}

async function tryOnce(job: Job, key: string, step: Write): Promise<Written> {
  const earlier = job.recall(key, stage);
  if (earlier && 'done' in earlier) return { upid: earlier.upid };
  const written = earlier
    ? 'upid' in earlier
      ? earlier
      : await resume(job, key, step, earlier)
    : await send(job, key, step);
  const { upid } = written;
  if (upid) job.remember(key, { upid });
  job.wrote();
  const exit = upid && (await attempt(taskExit(job, upid, step.doing)));
  if (step.at?.vmid !== undefined) job.recent.mark(step.at);
  if (exit instanceof Failure) {
    const why = `${step.doing} began, but its task ${upid} cannot be followed: ${exit.message}`;
    throw exit.code === 'not_found'
      ? new Failure('outcome_unknown', `${why} Check with pve_list.`)
      : new Interrupted(why);
  }
  if (upid) await judgeTask(job, upid, step.doing, exit);
  job.remember(key, { done: true, upid });
  job.did(step.did);
  return written;
}

async function send(job: Job, key: string, step: Write): Promise<Written> {
  job.input();
  const request = typeof step.request === 'function' ? await step.request() : step.request;
  const before = baselineOf(step.types && step.at ? await readTasks(job, step.at, 'all') : []);
  // In this order, since a cancelled job stops at the intent, and is not to be reported as doing this.
  job.intend(key, before);
  job.progress(step.doing);
  const reply = await attempt(job.api.send(request));
  if (!(reply instanceof Failure))
    return { reply, upid: typeof reply === 'string' && parseUpid(reply) ? reply : undefined };
  if (!mayHaveHappened(reply)) {
    job.remember(key, undefined);
    throw reply;
  }
  job.wrote();
  const traced = await attempt(trace(job, step, before));
  if (!(traced instanceof Failure) && traced.found) return traced.found;
  throw unknownOutcome(step, reply.message, traced);
}

/** The process died between noting its intent and noting the reply. */
async function resume(job: Job, key: string, step: Write, before: Baseline): Promise<Written> {
  job.wrote();
  const traced = await attempt(trace(job, step, before));
  if (!(traced instanceof Failure) && traced.found) return traced.found;
  const canTell = step.types !== undefined || step.tookEffect !== undefined;
  const mayResend =
    traced instanceof Failure ? traced : canTell && (await attempt(step.mayResend?.() ?? Promise.resolve(true)));
  if (mayResend === true) return send(job, key, step);
  if (mayResend instanceof Failure && mayResend.code === 'unreachable')
    throw new Interrupted(`${step.doing} may have begun, which cannot be checked now: ${mayResend.message}`);
  throw unknownOutcome(step, 'the server stopped while sending it.', traced);
}

function unknownOutcome({ doing }: Write, cause: string, traced: Traces | Failure): Failure {
  const traces =
    traced instanceof Failure
      ? `Looking for its effect failed too (${traced.code}).`
      : traced.suspects.length > 0
        ? `Its effect is not there. It may be one of these tasks: ${traced.suspects.slice(0, 3).join('; ')}.`
        : 'No trace of it has shown up, but one may yet.';
  return new Failure(
    'outcome_unknown',
    `${doing}: ${cause} ${traces} It was not sent again; check with pve_guest or pve_list before repeating the call.`,
  );
}

function baselineOf(tasks: TaskRow[]): Baseline {
  const since = Math.max(0, ...tasks.map((task) => task.starttime));
  return { since, seen: tasks.filter((task) => task.starttime === since).map((task) => task.upid) };
}

/** Looks for what became of a request that may or may not have arrived. */
async function trace(job: Job, { at, types, doing, ...step }: Write, { since, seen }: Baseline): Promise<Traces> {
  const ruledOut = new Set(seen);
  const suspects: string[] = [];
  if (!types && !step.tookEffect) return { suspects };
  job.progress(`${doing}: finding out whether it arrived`);
  const look = async (): Promise<Written | undefined> => {
    if (!types || !at) return (await step.tookEffect?.()) ? {} : undefined;
    // Oldest first: the task that HA starts in answer to ours is root's, and so can pass for ours.
    const tasks = (await readTasks(job, at, 'all')).reverse().sort((a, b) => a.starttime - b.starttime);
    for (const { upid, type, starttime } of tasks) {
      if (starttime < since || ruledOut.has(upid) || !types.includes(type) || parseUpid(upid)?.user !== job.api.login)
        continue;
      if (!step.tookEffect) return { upid };
      const exit = await taskExit(job, upid, doing);
      if (succeeded(exit) && (await step.tookEffect())) return { upid };
      ruledOut.add(upid);
      suspects.push(`${upid} (${exit})`);
    }
    return undefined;
  };
  return { found: await until(job, look, { forMs: TRACE_MS }), suspects };
}
