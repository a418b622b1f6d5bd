import { attempt, Failure } from '../../core/errors.ts';
import { narrow } from '../../core/policy.ts';
import type { ClusterSettings, Settings } from '../../core/settings/index.ts';
import { Bounds } from '../../guard/bounds.ts';
import { findIdleTerms } from '../../guard/policy-check.ts';
import type { Reader } from '../../pve/api/reader.ts';
import { about, type Finding } from './finding.ts';

/** Checks the protections and exclusions of a cluster and its callers against the guests that exist. */
export async function examinePolicy(
  reader: Reader,
  cluster: ClusterSettings,
  { callers }: Settings,
): Promise<Finding[]> {
  const verdict = about('policy');
  const admitted = callers.filter(({ clusters }) => clusters?.includes(cluster.name) ?? true);
  const bounds = new Bounds(admitted.reduce((policy, caller) => narrow(policy, caller.policy), cluster.policy));
  if (!bounds.setting) return [];
  const idle = await attempt(findIdleTerms(reader, bounds));
  if (idle instanceof Failure) return [verdict.failed('it cannot be held against the guests', idle.message)];
  if (idle.length === 0) return [verdict.ok('no protection or exclusion is without a guest')];
  return idle.map(({ problem, remedy, refuses }) =>
    refuses === 'none'
      ? verdict.warning(problem, remedy)
      : verdict.failed(`${problem} Changes ${refuses === 'all' ? 'under it' : 'to those guests'} are refused.`, remedy),
  );
}
