import type { Context, Warning } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { privilegesOn } from '../../../cluster/permissions.ts';
import { keepsConnections } from '../../../cluster/placement/conntrack.ts';
import type { Targets } from '../../../cluster/placement/targets.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { type MigrationWork, planMigration } from '../../guests/migrate/index.ts';
import type { Candidate } from './candidates.ts';
import { isWorthwhile, spreadOf, totalOf } from './load.ts';
import type { ShownMove } from './notes.ts';
import { type Found, findMoves, type Limits, type Move, type Site, spreadAfter } from './search.ts';

export interface Choice extends Limits {
  sites: Site[];
  candidates: Candidate[];
  /** The moves that the caller was shown, less those that have been made. */
  shown: ShownMove[];
}

export type PlannedMove = Move<Candidate> & { plan: Plan<MigrationWork> };

/** Keeps to the moves that were shown, as long as they are possible, still help, and are not much worse than the best. */
function chooseMoves(context: Context, { sites, candidates, shown, ...limits }: Choice): Found<Candidate> {
  const moves = shown.flatMap(({ vmid, to }) => {
    const movable = candidates.find((candidate) => candidate.vmid === vmid);
    return movable ? { movable, to } : [];
  });
  const after = shown.length > 0 && moves.length === shown.length ? spreadAfter(sites, moves) : undefined;
  if (context.resumed) return { moves: after ? moves : [], isLimited: false };
  const best = findMoves(sites, candidates, limits);
  const stillHelps = after && (best.moves.length > 0 || totalOf(after) < totalOf(spreadOf(sites)));
  return stillHelps && !isWorthwhile(after, spreadAfter(sites, best.moves) ?? after) ? { ...best, moves } : best;
}

function withCompanions(plan: Plan<MigrationWork>, { guest, along }: Candidate): Plan<MigrationWork> {
  const steps = along.map((other) => {
    const restarts = other.type === 'container' && other.state !== 'stopped' ? ', by restarting it' : '';
    const action = `let HA take ${label(other)} along with ${label(guest)}${restarts}`;
    return { vmid: other.vmid, action, before: other.node, after: plan.work.target };
  });
  return { ...plan, steps: [...plan.steps, ...steps] };
}

/**
 * Searches for moves, and has the shared placement book each in its turn. The search does not count disk space, so if a
 * move is refused, it searches again without it. `warnings` are those of `context`; a failed try takes its own back.
 */
export async function planMoves(
  context: Context,
  targets: Targets,
  choice: Choice,
  warnings: Warning[],
): Promise<{ moves: PlannedMove[]; isLimited: boolean }> {
  const [restore, warned] = [targets.checkpoint(), warnings.length];
  for (;;) {
    const { moves, isLimited } = chooseMoves(context, choice);
    // The moves must be planned in turn, so what each still has to read is read beforehand.
    await mapLimited(moves, 8, ({ movable, to }) =>
      Promise.all([
        privilegesOn(context, `/vms/${movable.vmid}`),
        keepsConnections({ ...context, warn: () => {} }, movable.facts, to),
      ]),
    );
    const planned: PlannedMove[] = [];
    for (const { movable, to } of moves) {
      const plan = await attempt(planMigration(context, movable.guest, { among: [to] }, targets));
      if (plan instanceof Failure) break;
      targets.vacate(movable.from, movable.frees);
      // Once it is there it counts with what it uses, as it would in a later call.
      targets.vacate(to, movable.needs - movable.takes);
      planned.push({ movable, to, plan: withCompanions(plan, movable) });
    }
    const refused = moves[planned.length];
    if (!refused) return { moves: planned, isLimited };
    refused.movable.costs.delete(refused.to);
    restore();
    warnings.length = warned;
  }
}
