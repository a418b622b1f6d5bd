import { attempt, Failure } from '../../core/errors.ts';
import { respellPools } from '../../core/selector.ts';
import { describeIgnored } from '../../core/settings/ignore.ts';
import type { ClusterSettings } from '../../core/settings/index.ts';
import { describeUnmatched, findUnmatched, mayBeMistypedExclusion } from '../../core/unmatched.ts';
import { readSelectorFacts } from '../../guard/policy-check.ts';
import type { Reader } from '../../pve/api/reader.ts';
import { about, type Finding } from './finding.ts';

const REMEDY = 'Correct or remove it, unless it is meant for guests that are hidden or still to come.';

/** Shows how the accepted findings were understood, and checks their selectors against the guests that exist. */
export async function examineIgnore(reader: Reader, { ignore }: ClusterSettings): Promise<Finding[]> {
  if (ignore.length === 0) return [];
  const verdict = about('ignore');
  const understood = verdict.ok(`accepted: ${ignore.map((entry) => `"${describeIgnored(entry)}"`).join(', ')}`);
  if (!ignore.some(({ guests }) => guests)) return [understood];
  const facts = await attempt(readSelectorFacts(reader));
  if (facts instanceof Failure) return [verdict.warning('it cannot be held against the guests', facts.message)];
  const problems = ignore.flatMap(({ setting, check, guests }) => {
    if (!guests) return [];
    const selector = respellPools(guests, facts.names.pool ?? []);
    // Which guests are in HA or in a backup job is not read here.
    const terms = selector.alternatives.flat().filter(({ key }) => key !== 'ha' && key !== 'backup_job');
    return findUnmatched(selector, terms, facts)
      .filter(({ exists }) => !exists)
      .map((unmatched) => {
        const effect = mayBeMistypedExclusion(unmatched) ? ' That entry hides nothing.' : '';
        return verdict.warning(`for ${check} in ${setting}, ${describeUnmatched(unmatched, false)}${effect}`, REMEDY);
      });
  });
  return [understood, ...problems];
}
