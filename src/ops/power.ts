import * as z from 'zod';
import { attempt, Failure } from '../core/errors.ts';
import { hasReason } from '../pve/errors.ts';
import { type ApiRequest, type GuestAddress, guestPath } from '../pve/request.ts';
import type { Context } from './context.ts';
import { eachGuest, type ManyInput } from './each-guest.ts';
import { findById } from './find-guest.ts';
import { type GuestSummary, guestSummary, type LiveGuest, label, readGuest, summaryOf } from './guest.ts';
import type { Job } from './jobs/job.ts';
import { runTask } from './jobs/task-step.ts';
import { readGuestTasks } from './tasks.ts';
import { until } from './until.ts';

export const powerAction = z.enum(['start', 'shutdown', 'stop', 'reboot', 'reset', 'suspend', 'resume']);

export type PowerAction = z.infer<typeof powerAction>;

export const powerFields = guestSummary.extend({ already: z.boolean().optional() });

interface Transition {
  goal: string;
  /** States in which nothing is left to do, besides the goal. */
  satisfiedBy?: string[];
  /** States from which it cannot be done, with what would work. */
  impossibleFrom?: Record<string, string>;
  types: string[];
  doing: string;
  did: string;
}

const NEEDS_RUNNING = { stopped: 'start', hibernated: 'start', paused: 'resume first, or stop' };

const TRANSITIONS: Record<PowerAction, Transition> = {
  start: { goal: 'running', types: ['qmstart', 'vzstart', 'hastart'], doing: 'starting', did: 'started' },
  shutdown: {
    goal: 'stopped',
    satisfiedBy: ['hibernated'],
    impossibleFrom: { paused: NEEDS_RUNNING.paused },
    types: ['qmshutdown', 'vzshutdown', 'hastop'],
    doing: 'shutting down',
    did: 'shut down',
  },
  stop: {
    goal: 'stopped',
    satisfiedBy: ['hibernated'],
    types: ['qmstop', 'vzstop', 'hastop'],
    doing: 'stopping',
    did: 'stopped',
  },
  reboot: {
    goal: 'running',
    impossibleFrom: NEEDS_RUNNING,
    types: ['qmreboot', 'vzreboot'],
    doing: 'rebooting',
    did: 'rebooted',
  },
  reset: { goal: 'running', impossibleFrom: NEEDS_RUNNING, types: ['qmreset'], doing: 'resetting', did: 'reset' },
  suspend: {
    goal: 'paused',
    satisfiedBy: ['hibernated'],
    impossibleFrom: { stopped: 'start' },
    types: ['qmpause'],
    doing: 'pausing',
    did: 'paused',
  },
  resume: {
    goal: 'running',
    impossibleFrom: { stopped: 'start' },
    types: ['qmresume'],
    doing: 'resuming',
    did: 'resumed',
  },
};

const powerWork = z.object({ action: powerAction, ha: z.boolean(), overrule: z.boolean() });

type PowerWork = z.infer<typeof powerWork>;

function requestFor(guest: GuestAddress, { action, overrule }: PowerWork): ApiRequest {
  return {
    method: 'POST',
    path: guestPath(guest, `/status/${action}`),
    params: overrule ? { 'overrule-shutdown': true } : {},
  };
}

/** `undefined` when the guest is already so. */
async function planPower(context: Context, guest: LiveGuest, asked: PowerAction): Promise<PowerWork | undefined> {
  const { goal, satisfiedBy = [], impossibleFrom = {} } = TRANSITIONS[asked];
  const restarts = asked === 'reboot' || asked === 'reset';
  if (!restarts && [goal, ...satisfiedBy].includes(guest.state)) return undefined;
  if (guest.template)
    throw new Failure(
      'invalid_input',
      `${label(guest)} is a template, which cannot run. Clone it with pve_clone, and start the clone.`,
    );
  if (guest.type === 'container' && (asked === 'reset' || asked === 'suspend')) {
    const why =
      asked === 'reset'
        ? 'has no reset for containers. Use reboot, or stop and start'
        : 'cannot pause containers reliably. Use shutdown';
    throw new Failure('invalid_input', `${label(guest)} is a container, and Proxmox ${why}.`);
  }
  const instead = impossibleFrom[guest.state];
  if (instead)
    throw new Failure('conflict', `${label(guest)} is ${guest.state}, so ${asked} is not possible. Use ${instead}.`);

  const action = asked === 'start' && guest.state !== 'stopped' && guest.state !== 'hibernated' ? 'resume' : asked;
  const lockAllows =
    guest.lock === 'suspended' || (guest.lock === 'backup' && (action === 'suspend' || action === 'resume'));
  if (guest.lock && !lockAllows) {
    throw new Failure(
      'conflict',
      `${label(guest)} is locked (${guest.lock}). Wait for that work to end; a stale lock is cleared with qm unlock or pct unlock.`,
    );
  }
  // A shutdown that the guest ignores holds the lock that a stop needs.
  const active = action === 'stop' && !guest.ha ? await readGuestTasks(context, guest.node, guest.vmid, 'active') : [];
  return { action, ha: guest.ha !== undefined, overrule: active.some((task) => task.type.endsWith('shutdown')) };
}

async function applyPower(job: Job, guest: GuestSummary, work: PowerWork): Promise<GuestSummary> {
  const { goal, types, doing, did } = TRANSITIONS[work.action];
  const step = {
    request: requestFor(guest, work),
    guest,
    types,
    doing: `${doing} ${label(guest)}`,
    did: `${did} ${label(guest)}`,
  };
  const failure = await attempt(runTask(job, 'power', step));
  if (hasReason(failure, /powerdown failed|container did not stop/)) {
    throw new Failure(
      'failed',
      `${label(guest)} ignored the request to shut down and still runs. Action stop cuts its power.\n${failure.message}`,
    );
  }
  const overtaken = work.action === 'start' ? /already running/ : goal === 'stopped' ? /not running/ : undefined;
  if (failure && !(overtaken && hasReason(failure, overtaken))) throw failure;

  // HA's task only files a request, and a VM's reboot task ends before it starts again.
  const forMs = work.ha ? 300_000 : work.action === 'reboot' ? 60_000 : 5000;
  let now = guest;
  const look = async (): Promise<GuestSummary | undefined> => {
    const here = await attempt(readGuest(job, now));
    if (here instanceof Failure && here.code !== 'not_found') throw here;
    now = here instanceof Failure ? (await findById(job, guest.vmid)).guest : here;
    return now.state === goal ? summaryOf(now) : undefined;
  };
  const reached = await until(job, look, { forMs });
  job.recent.mark(now);
  if (reached) return reached;
  const next = work.ha
    ? 'HA manages it and has not acted yet; see ha-manager status.'
    : 'It may have been changed again at once; see its tasks.';
  throw new Failure(
    'failed',
    `Proxmox reported success for ${work.action}, but ${label(guest)} is ${now.state}, not ${goal}. ${next}`,
  );
}

export const power = eachGuest<ManyInput & { action: PowerAction }, PowerWork | undefined, z.infer<typeof powerFields>>(
  {
    work: powerWork.optional(),

    async plan({ guest }, { action }, context) {
      const work = await planPower(context, guest, action);
      const after = work ? TRANSITIONS[action].goal : guest.state;
      const words = work ? `${work.action} ${label(guest)}` : `leave ${label(guest)} as it is`;
      return {
        work,
        steps: [
          { vmid: guest.vmid, action: words, before: guest.state, after, request: work && requestFor(guest, work) },
        ],
      };
    },

    apply: (guest, work, job) => (work ? applyPower(job, guest, work) : Promise.resolve({ ...guest, already: true })),
  },
);
