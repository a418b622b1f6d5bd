import { isDeepStrictEqual } from 'node:util';
import type { SimRequest, SimState, Simulator } from '../../../src/sim/index.ts';
import { type Baseline, isWrite, newIdIn, subjectOf } from './facts.ts';
import { type RivalGuest, TASK_FAULT_MARK } from './faults.ts';
import type { Fields, Intent } from './intents.ts';
import type { Asset } from './losses.ts';

type Outcome = Fields & { status?: string; error?: string };

export interface Answer {
  /** The note by which this answer, or one on the way to it, reported an old job that the call has closed. */
  closed?: string;
  text: string;
  /** Absent for an error. */
  data?: Outcome & { results?: Outcome[]; plan?: Fields[] };
}

export interface Call {
  intent: Intent;
  mark: string;
  /** The call's last answer. Absent if the server was killed first. */
  answer?: Answer;
}

/** The steps that a dry run or a question showed. */
export interface ShownPlan {
  steps: string[];
  /** How many requests the simulator had received by then. */
  at: number;
}

/** A question that was answered yes, and everything that could be lost when it was asked. */
export interface Question extends ShownPlan {
  assets: Asset[];
}

/** One call, or a few at once, from the first request until the cluster is quiet again. */
export interface Round {
  sim: Simulator;
  calls: Call[];
  before: Baseline;
  after: SimState;
  assets: Asset[];
  /** Where its requests begin in the simulator's log. */
  firstRequest: number;
  rivalGuests: Map<number, RivalGuest>;
  /** The journal's records of this round, from disk. */
  journal: Fields[];
  /** A call can resume a job that an earlier round left unfinished. */
  earlierJournal: Fields[];
  plans: ShownPlan[];
  /** Absent when confirmations are turned off. */
  questions?: Question[];
  /** The round in which the same call was killed long ago, and the guests that it had made. */
  killed?: Round & { made: number[] };
  /** The old job that `pve_wait` has just called interrupted, asking for the call to be repeated. */
  toResume?: unknown;
}

export function writesOf({ sim, firstRequest }: Round) {
  return sim.requests.slice(firstRequest).filter(isWrite);
}

export function taskOf({ sim }: Round, request: SimRequest) {
  return sim.tasks.find(({ upid }) => upid === request.task);
}

/** The writes that were carried out, and whose task, if they had one, did its work. */
export function effective(round: Round, writes: SimRequest[]) {
  return writes.filter((request) => {
    const task = taskOf(round, request);
    return request.accepted && (!task || (task.exitStatus === 'OK' && !task.log.includes(TASK_FAULT_MARK)));
  });
}

/** Our guests that the round made, changed or removed. */
export function touched({ before, after, rivalGuests }: Round) {
  return Object.keys({ ...before.guests, ...after.guests })
    .map(Number)
    .filter((vmid) => !isDeepStrictEqual(before.guests[vmid], rivalGuests.has(vmid) ? undefined : after.guests[vmid]));
}

/** One call's part in its round: the writes that it sent, and the guests that it changed. */
export function shareOf(round: Round, { intent, mark }: Call) {
  const all = writesOf(round);
  if (round.calls.length === 1) return { writes: all, touched: touched(round) };
  const isMarked = (request?: SimRequest) => JSON.stringify(request?.params ?? '').includes(mark);
  const creations = effective(round, all).filter((request) => newIdIn(request) !== undefined);
  const isItsOwn = (request: SimRequest, index: number) => {
    const vmid = subjectOf(request);
    if (intent.sent) return intent.sent(request);
    if (vmid === undefined || newIdIn(request) !== undefined) return isMarked(request);
    const creation = creations.findLast((other) => newIdIn(other) === vmid && all.indexOf(other) < index);
    return creation ? isMarked(creation) : intent.targets.includes(vmid);
  };
  const writes = all.filter(isItsOwn);
  // A task that failed midway can have changed a guest too, unless another call explains the change.
  const causes = (vmid: number) => {
    const accepted = all.filter((request) => request.accepted && subjectOf(request) === vmid);
    const whole = effective(round, accepted);
    return round.before.guests[vmid]
      ? intent.sent
        ? whole
        : accepted
      : (whole.length > 0 ? whole : accepted).slice(-1);
  };
  return { writes, touched: touched(round).filter((vmid) => causes(vmid).some((cause) => writes.includes(cause))) };
}
