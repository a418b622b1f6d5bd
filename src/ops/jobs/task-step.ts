import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { ApiFailure, mayHaveHappened, TRANSIENT_LOCK } from '../../pve/errors.ts';
import type { ApiRequest, GuestAddress } from '../../pve/request.ts';
import { parseUpid } from '../../pve/upid.ts';
import { judgeTask, readGuestTasks, succeeded, type TaskRow, taskExit } from '../tasks.ts';
import { until } from '../until.ts';
import type { Job } from './job.ts';

/** How long to look for the task of a request whose reply was lost. */
const TRACE_MS = 15_000;
/** How long to retry against a lock while no task that we can see explains it. */
const LOCK_PATIENCE_MS = 120_000;
const LONGEST_LOCK_WAIT_MS = 60 * 60_000;

/** A write that Proxmox answers with a task. */
export interface TaskStep {
  request: ApiRequest;
  /** The guest under which Proxmox files the task, and the task types that it may have. */
  guest: GuestAddress;
  types: readonly string[];
  doing: string;
  did: string;
  /** Whether a refusal passes by itself. By default, file and storage locks do. */
  isTransient?(reason: string): boolean;
  /** Where alike tasks run side by side: whether the effect of this one is there. */
  tookEffect?(): Promise<boolean>;
}

/** The newest tasks before the request left. Its own task is none of them, whatever the clocks say. */
const baseline = z.object({ since: z.number(), seen: z.array(z.string()) });
const stage = z.union([z.literal('done'), z.object({ upid: z.string() }), baseline]);

type Baseline = z.infer<typeof baseline>;

/** Sends the request, at most once with effect, and waits until its task has succeeded. */
export async function runTask(job: Job, key: string, step: TaskStep): Promise<void> {
  const began = job.clock.now();
  let lastExplained = began;
  for (let tries = 1; ; tries++) {
    const failure = await attempt(tryOnce(job, key, step));
    if (!failure) return;
    const reason = failure instanceof ApiFailure ? failure.reason : '';
    if (!(step.isTransient?.(reason) ?? TRANSIENT_LOCK.test(reason))) throw failure;
    job.remember(key, undefined);
    const rivals = await attempt(readGuestTasks(job, step.guest.node, step.guest.vmid, 'active'));
    const now = job.clock.now();
    if (!(rivals instanceof Failure) && rivals.length > 0) lastExplained = now;
    if (now - lastExplained > LOCK_PATIENCE_MS || now - began > LONGEST_LOCK_WAIT_MS) throw failure;
    job.progress(`${step.doing}: waiting for a lock`);
    // Random, so that those who collided do not collide again.
    await job.clock.sleep(Math.min(5000, 250 * 2 ** tries) * (0.5 + Math.random()), job.signal);
  }
}

async function tryOnce(job: Job, key: string, step: TaskStep): Promise<undefined> {
  const earlier = job.recall(key, stage);
  if (earlier === 'done') return;
  const known = earlier && ('upid' in earlier ? earlier.upid : await trace(job, step, earlier));
  const upid = known ?? (await send(job, key, step));
  job.remember(key, { upid });
  job.wrote();
  const exit = await attempt(taskExit(job, upid, step.doing));
  job.recent.mark(step.guest);
  if (exit instanceof Failure) {
    throw new Failure(
      'outcome_unknown',
      `${step.doing} began, but its task cannot be followed: ${exit.message} Check later with pve_wait on ${upid}`,
    );
  }
  await judgeTask(job, upid, step.doing, exit);
  job.remember(key, 'done');
  job.did(step.did);
}

async function send(job: Job, key: string, step: TaskStep): Promise<string> {
  job.input();
  const before = baselineOf(await readGuestTasks(job, step.guest.node, step.guest.vmid, 'all'));
  job.intend(key, before);
  const reply = await attempt(job.api.send(step.request));
  if (typeof reply === 'string' && parseUpid(reply)) return reply;
  if (reply instanceof Failure && !mayHaveHappened(reply)) {
    job.remember(key, undefined);
    throw reply;
  }
  job.wrote();
  const upid = await attempt(trace(job, step, before));
  if (typeof upid === 'string') return upid;
  const cause = reply instanceof Failure ? reply.message : 'Proxmox gave no task id.';
  throw new Failure(
    'outcome_unknown',
    `${step.doing}: ${cause} No task of it has shown up, but it may yet. It was not sent again; check with pve_guest or pve_list before repeating the call.`,
  );
}

function baselineOf(tasks: TaskRow[]): Baseline {
  const since = Math.max(0, ...tasks.map((task) => task.starttime));
  return { since, seen: tasks.filter((task) => task.starttime === since).map((task) => task.upid) };
}

/** Finds the task of a request that may or may not have arrived. */
function trace(job: Job, step: TaskStep, { since, seen }: Baseline): Promise<string | undefined> {
  const ruledOut = new Set(seen);
  job.progress(`${step.doing}: looking for its task`);
  const look = async (): Promise<string | undefined> => {
    for (const { upid, type, starttime } of await readGuestTasks(job, step.guest.node, step.guest.vmid, 'all')) {
      if (
        starttime < since ||
        ruledOut.has(upid) ||
        !step.types.includes(type) ||
        parseUpid(upid)?.user !== job.api.login
      )
        continue;
      if (!step.tookEffect) return upid;
      if (succeeded(await taskExit(job, upid, step.doing)) && (await step.tookEffect())) return upid;
      ruledOut.add(upid);
    }
    return undefined;
  };
  return until(job, look, { forMs: TRACE_MS });
}
