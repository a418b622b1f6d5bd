import { formatRule } from '../../../cluster/firewall/rules.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { type Job, partOf } from '../../../jobs/job.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { wasSent, write } from '../../../jobs/write.ts';
import {
  addRule,
  deleteRule,
  getFirewallRules,
  moveRule,
  type RuleFields,
  updateRule,
} from '../../../pve/api/firewall.ts';
import { hasReason } from '../../../pve/errors.ts';
import type { ApiRequest } from '../../../pve/request.ts';
import { keyOf, nameOf, type Owner, vmidOf } from './firewalls.ts';
import { digestOfList, edited, isUnfinished, type RuleChange, type RuleEdit, signatureOf } from './rule-list.ts';

export const STALE_DIGEST = /detected modified configuration/;

/** A plan's requests are not sent. Each write takes the digest of the list as it is then. */
const PLANNED_DIGEST = '0'.repeat(40);

function requestFor(owner: Owner, edit: RuleEdit, digest: string | undefined): ApiRequest {
  switch (edit.kind) {
    case 'add':
      return addRule(owner, edit.rule);
    case 'move':
      return moveRule(owner, edit.from, { moveto: edit.to + Number(edit.to > edit.from), digest });
    case 'set': {
      const { at, enable, comment } = edit;
      return updateRule(owner, at, { enable, digest, ...(comment === '' ? { delete: 'comment' } : { comment }) });
    }
    case 'delete':
      return deleteRule(owner, edit.at, digest);
  }
}

/** A step for each change. The later edits name positions that do not exist yet, so they are contingent. */
export function ruleSteps(owner: Owner, changes: readonly RuleChange[]): PlanStep[] {
  const steps = changes.map(({ words, edits }, index): PlanStep => {
    const requests = edits.map((edit) => requestFor(owner, edit, PLANNED_DIGEST));
    const adds = edits[0]?.kind === 'add';
    const request = index === 0 || adds ? requests.shift() : undefined;
    const contingent = [...requests, ...(adds ? [deleteRule(owner, 0, PLANNED_DIGEST)] : [])];
    return { vmid: vmidOf(owner), action: words, request, contingent };
  });
  const [first] = steps;
  if (first && owner.kind !== 'guest') {
    first.concerns = steps.map(({ action }) => action);
    first.summary = { action: first.concerns.join(', and '), vmids: [] };
  }
  return steps;
}

function editedMeanwhile(owner: Owner): Failure {
  return new Failure(
    'conflict',
    `someone edited the firewall rules of ${nameOf(owner)} meanwhile, and their edit was kept. Look at the rules with pve_list, kind firewall, and repeat the call if it is still wanted.`,
  );
}

function wordsFor(edit: RuleEdit): string {
  if (edit.kind === 'add') return `added the disabled rule ${formatRule(edit.rule)}`;
  if (edit.kind === 'move') return `moved rule ${edit.from} to position ${edit.to}`;
  return `${edit.kind === 'delete' ? 'deleted' : edit.enable ? 'enabled' : 'disabled'} rule ${edit.at}`;
}

async function writeEdit(job: Job, name: string, owner: Owner, before: RuleFields[], edit: RuleEdit): Promise<void> {
  const after = edited(before, [edit]);
  const copies = (rules: readonly RuleFields[], rule: RuleFields): number =>
    rules.filter((each) => signatureOf(each) === signatureOf(rule)).length;
  const outcome = await attempt(
    write(job, name, {
      async request() {
        const rules = await getFirewallRules(job.api, owner);
        if (digestOfList(rules) !== digestOfList(before)) throw editedMeanwhile(owner);
        return requestFor(owner, edit, rules[0]?.digest);
      },
      async tookEffect() {
        const rules = await getFirewallRules(job.api, owner);
        if (edit.kind === 'add') return copies(rules, edit.rule) > copies(before, edit.rule);
        return digestOfList(rules) === digestOfList(after);
      },
      doing: `editing the firewall of ${nameOf(owner)}`,
      did: `${wordsFor(edit)} in the firewall of ${nameOf(owner)}`,
    }),
  );
  if (outcome instanceof Failure) throw hasReason(outcome, STALE_DIGEST) ? editedMeanwhile(owner) : outcome;
}

/** Deletes the disabled rule that an unfinished change has added, wherever it is now. Says what became of it. */
async function takeBack(given: Job, name: string, owner: Owner, rule: RuleFields): Promise<string> {
  const job = partOf(given.despiteCancel(), `${keyOf(owner)}/${name}`);
  const find = async (): Promise<{ pos: number; digest?: string } | undefined> =>
    (await getFirewallRules(job.api, owner)).find(
      (each) => isUnfinished(each) && signatureOf(each) === signatureOf(rule),
    );
  const remove = async (): Promise<string> => {
    if (!(await find())) return '';
    await write(job, 'take back', {
      async request() {
        const found = await find();
        if (!found) throw editedMeanwhile(owner);
        return deleteRule(owner, found.pos, found.digest);
      },
      tookEffect: async () => !(await find()),
      isTransient: (reason) => STALE_DIGEST.test(reason),
      doing: `taking an unfinished rule out of the firewall of ${nameOf(owner)}`,
      did: 'deleted that disabled rule again',
    });
    return ' The new rule was never enabled, and has been deleted again.';
  };
  const outcome = await attempt(remove());
  if (!(outcome instanceof Failure)) return outcome;
  return ` The disabled rule ${formatRule(rule)} may be left in the firewall of ${nameOf(owner)}, where it has no effect. Repeating the call finishes it, and pve_firewall with action remove deletes it.`;
}

/** Makes one change to a list that must still be `before`. `name` is unique within the job. */
export async function writeChange(
  job: Job,
  name: string,
  owner: Owner,
  before: RuleFields[],
  { edits }: RuleChange,
): Promise<void> {
  try {
    for (const [index, edit] of edits.entries())
      await writeEdit(job, `${name}/${index}`, owner, edited(before, edits.slice(0, index)), edit);
  } catch (error) {
    const [first] = edits;
    if (first?.kind !== 'add' || !wasSent(job, `${name}/0`)) throw error;
    const fate = await takeBack(job, name, owner, first.rule);
    if (error instanceof Error) error.message += fate;
    throw error;
  }
}
