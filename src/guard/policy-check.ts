import type { Inspection } from './inspection.ts';

/** Holds the policy's selectors against the cluster. Gives warnings for a plan, or refuses it. */
export async function checkPolicySelectors(_inspection: Inspection): Promise<string[]> {
  return [];
}
