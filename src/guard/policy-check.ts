import { type Selectable, withAncestors } from '../core/selector.ts';
import { canBeMisspelt, describeUnmatched, findUnmatched, type SelectorFacts, wasMeant } from '../core/unmatched.ts';
import { getResources } from '../pve/api/cluster.ts';
import type { Reader } from '../pve/api/reader.ts';
import { splitList } from '../pve/values.ts';
import type { Bounds, Limit } from './bounds.ts';
import { denied, type Inspection } from './inspection.ts';
import { hiddenPools, seesAllGuests } from './visibility.ts';

/** A protection or exclusion in the policy that matches nothing. */
export interface IdleTerm {
  setting: string;
  problem: string;
  remedy: string;
  /** Which changes it refuses. A likely typo refuses all, or only those to the guests meant if others may be hidden. */
  refuses: 'none' | 'all' | ((guest: Selectable) => boolean);
}

/** Picks the terms in which a typo would allow more than was meant. */
function termsToCheck({ kind, selector }: Limit): Limit['selector']['alternatives'][number] {
  return selector.alternatives.flat().filter((term) => canBeMisspelt(term) && (kind === 'protect' || term.negated));
}

export async function readSelectorFacts(reader: Reader): Promise<SelectorFacts> {
  const rows = await getResources(reader);
  return {
    guests: rows.flatMap(({ vmid, name, tags, pool, node }) =>
      vmid ? { vmid, name, tags: splitList(tags), pool, node } : [],
    ),
    names: {
      pool: withAncestors(rows.flatMap(({ pool }) => pool ?? [])),
      node: rows.flatMap(({ node }) => node ?? []),
      storage: rows.flatMap(({ storage }) => storage ?? []),
    },
  };
}

export async function findIdleTerms(reader: Reader, bounds: Bounds): Promise<IdleTerm[]> {
  if (bounds.limits.every((limit) => termsToCheck(limit).length === 0)) return [];
  const facts = await readSelectorFacts(reader);
  bounds.learnPools(facts.names.pool ?? []);
  let seesAll: boolean | undefined;
  const idle: IdleTerm[] = [];
  for (const limit of bounds.limits) {
    const { setting, selector } = limit;
    for (const unmatched of findUnmatched(selector, termsToCheck(limit), facts)) {
      const { key, value, meant, isInDoubt } = unmatched;
      seesAll ??= await seesAllGuests(reader);
      const isAbsent = key === 'pool' ? (await hiddenPools(reader, [value])).length === 0 : seesAll && !isInDoubt;
      const create = key === 'pool' ? 'create that pool' : `give a guest that ${key}`;
      idle.push({
        setting,
        problem: `in ${setting}, ${describeUnmatched(unmatched, isAbsent && seesAll)}`,
        remedy:
          meant.length > 0
            ? `The server's administrator must correct or remove it, or if it is meant as written, ${create} in Proxmox.`
            : 'Correct or remove it, unless it is meant for guests that are hidden or still to come.',
        refuses: meant.length === 0 ? 'none' : isAbsent ? 'all' : (guest) => wasMeant(unmatched, guest),
      });
    }
  }
  return idle;
}

/** Checks the policy's selectors against the cluster. Returns warnings for a plan, or refuses it. */
export async function checkPolicySelectors(inspection: Inspection): Promise<string[]> {
  const idle = await findIdleTerms(inspection.reader, inspection.bounds);
  const mistake = idle.find(({ refuses }) => refuses === 'all');
  if (mistake) throw denied(`${mistake.problem} Nothing is changed while the policy is in doubt. ${mistake.remedy}`);
  inspection.suspicion = (guest) => {
    const term = idle.find(({ refuses }) => typeof refuses === 'function' && refuses(guest));
    return term && `${term.problem} That would cover guest ${guest.vmid}, so it is left alone. ${term.remedy}`;
  };
  return idle.map(({ problem }) => problem);
}
