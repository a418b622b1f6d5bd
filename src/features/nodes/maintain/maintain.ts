import { attempt, Failure } from '../../../core/errors.ts';
import { hasProcess } from '../../../core/heartbeat.ts';
import { LEFT_BEHIND } from '../../../jobs/cancellation.ts';
import { Interrupted, type Job } from '../../../jobs/job.ts';
import type { Operation } from '../../../jobs/operation.ts';
import { JobRecord } from '../../../jobs/record.ts';
import { flagSlot } from '../../../jobs/slot.ts';
import { REBOOT_CLAIM } from '../drain/index.ts';
import { GO_ON, leftBehind, leftOn, NOOUT_IS_SET } from './left-behind.ts';
import { planMaintenance } from './plan.ts';
import { Progress } from './progress.ts';
import { NodeTurn } from './turn.ts';
import { nodeLine } from './view.ts';
import { type MaintainInput, type MaintainWork, maintainWork, type NodeResult } from './work.ts';

const BEGUN = flagSlot('begun');

interface Maintained {
  status: 'done' | 'partial';
  nodes: NodeResult[];
}

/** An attempt whose process has died gives way to this one, which takes over its work. */
function claimCluster(job: Job): void {
  const rival = job.claim(REBOOT_CLAIM);
  const record = rival && !hasProcess(job.state, rival) ? JobRecord.open(job.state, rival) : undefined;
  if (record?.header.tool === 'pve_maintain') record.noteAnswer('closed', job.clock.now());
  const holder = rival && job.claim(REBOOT_CLAIM);
  if (holder)
    throw new Failure('conflict', `job ${holder} is maintaining or rebooting a node. Wait for it with pve_wait.`);
}

/** All that `pve_wait` can say of a job whose process has died. */
function describeInterruption(job: Job, { turns }: MaintainWork): string {
  const progress = new Progress(job);
  if (progress.job !== job.id) return 'This job has nothing under way, or a later call has taken its work over.';
  const states = turns.map(({ node }) => {
    const { finished, rebootedAt } = progress.nodes.get(node) ?? { finished: null, rebootedAt: undefined };
    if (finished === null) return `${node} is not begun`;
    return `${node} is ${finished ? 'done' : rebootedAt ? 'rebooted, but unfinished' : 'unfinished'}`;
  });
  return [`${states.join('; ')}.`, ...leftBehind(progress)].join(' ');
}

async function runTurns(turns: readonly NodeTurn[]): Promise<Failure | Interrupted | undefined> {
  for (const turn of turns) {
    try {
      await turn.run();
    } catch (error) {
      await attempt(turn.cleanUp());
      if (!(error instanceof Failure || error instanceof Interrupted)) throw error;
      turn.result.error = error instanceof Failure ? String(error) : error.message || 'it was broken off.';
      return error;
    }
  }
  return undefined;
}

async function applyMaintenance(work: MaintainWork, job: Job): Promise<Maintained> {
  // A job is never resumed. A repeated call plans afresh from `Progress`, as it must after a failure or a cancel.
  if (job.recall(BEGUN)) throw new Interrupted(describeInterruption(job, work));
  job.stopIfObserving();
  job.remember(BEGUN, true);
  claimCluster(job);
  const progress: Progress = new Progress(job, () => {
    const left = leftBehind(progress);
    job.remember(LEFT_BEHIND, left.length > 0 ? [...left, GO_ON] : []);
  });
  progress.job = job.id;
  const turns = work.turns.map((turn) => new NodeTurn(job, progress, turn, work));
  const stop = await runTurns(turns);
  const nodes = turns.map(({ result }): NodeResult => {
    const left = leftOn(result.node, progress.of(result.node));
    const error = result.status === 'skipped' ? 'it was not begun, since the run had stopped.' : result.error;
    return { ...result, error, left_behind: left.length > 0 ? left : undefined };
  });
  nodes.push(...work.absent.map(({ node, why }): NodeResult => ({ node, status: 'skipped', error: `it ${why}.` })));
  const flag = progress.ownsNoout ? [NOOUT_IS_SET] : [];
  if (!stop) progress.forgetFinishedRuns();
  else if (stop instanceof Interrupted || !nodes.some(({ status }) => status === 'done')) {
    const report = ['the maintenance has stopped.', ...nodes.map(nodeLine), ...flag, GO_ON].join('\n');
    throw stop instanceof Failure ? new Failure(stop.code, report) : new Interrupted(report);
  }
  for (const text of flag) job.warn(text);
  const isClean = flag.length === 0 && nodes.every(({ status, left_behind }) => status === 'done' && !left_behind);
  return { status: isClean ? 'done' : 'partial', nodes };
}

export const maintain: Operation<MaintainInput, MaintainWork, Maintained> = {
  work: maintainWork,
  repeat: () => 'goal',
  plan: planMaintenance,
  apply: applyMaintenance,
};
