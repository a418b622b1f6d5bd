import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { readConfig, summaryOf } from '../../../cluster/guest.ts';
import { findById } from '../../../cluster/guests/find-guest.ts';
import { identity, identityOf, isSameGuest } from '../../../guard/guest-facts.ts';
import { defineReverser } from '../../../jobs/reverser.ts';
import { type FirewallRule, fieldsOf } from '../../../pve/api/firewall.ts';
import { type Firewalls, nameOf, type Owner, ownRuleset, readFirewalls } from './firewalls.ts';
import { accessDigest, refuseLockout } from './lockout.ts';
import { applying, removing } from './plan-rules.ts';
import { digestOfList, type RuleChange, signatureOf } from './rule-list.ts';
import { isOn, planSwitch } from './switch.ts';
import { applyWrites, firewallWrites, type UndoNote, undoNote } from './work.ts';
import { ruleSteps } from './write-rules.ts';

async function ownerOf({ vmid, node }: UndoNote, context: Context): Promise<Owner> {
  if (vmid !== undefined) return { kind: 'guest', guest: summaryOf((await findById(context, vmid)).guest) };
  return node === undefined ? { kind: 'cluster' } : { kind: 'node', node };
}

/** Rules that were added can be found wherever they are now. Any other change needs the list as it was left. */
function reverseChanges(
  firewalls: Firewalls,
  { left, reverse, added }: NonNullable<UndoNote['rules']>,
): RuleChange[] | undefined {
  const { rules } = ownRuleset(firewalls);
  const isAsLeft = digestOfList(rules) === left;
  const found = (added ?? []).map((rule): FirewallRule[] =>
    rules.filter((each) => signatureOf(each) === signatureOf(rule)),
  );
  if (added && found.every((copies) => copies.length === 1)) return removing(firewalls, found.flat());
  if (!isAsLeft) return undefined;
  return reverse.map(({ of, edits }) => ({ words: `take back the step to ${of}`, edits, reverse: [] }));
}

export const undoFirewall = defineReverser({
  note: undoNote.extend({ identity: z.optional(identity) }),
  find: async (note, context) => readFirewalls(context, await ownerOf(note, context)),
  label: ({ vmid, node }, firewalls) => `the firewall of ${firewalls ? nameOf(firewalls.owner) : (vmid ?? node)}`,

  async drift(firewalls, note, context) {
    const { owner } = firewalls;
    if (
      owner.kind === 'guest' &&
      note.identity &&
      !isSameGuest(note.identity, identityOf(await readConfig(context, owner.guest)))
    )
      return `the id ${owner.guest.vmid} now belongs to another guest`;
    if (note.rules) return reverseChanges(firewalls, note.rules) ? undefined : 'its rules have been edited';
    const isOnNow = isOn(owner, ownRuleset(firewalls).options.enable);
    return isOnNow === isOn(owner, note.switch?.from) ? undefined : `it is now ${isOnNow ? 'on' : 'off'}`;
  },

  work: firewallWrites,

  async plan(firewalls, note, context) {
    const { owner } = firewalls;
    const base = { owner, reachedIn: accessDigest(context, firewalls) };
    const changes = note.rules && reverseChanges(firewalls, note.rules);
    if (!changes) {
      const { steps, change } = await planSwitch(context, firewalls, note.switch?.to, note);
      return { steps, work: { ...base, switch: change } };
    }
    await refuseLockout(context, firewalls, applying(changes), note);
    const before = ownRuleset(firewalls).rules.map(fieldsOf);
    return { steps: ruleSteps(owner, changes), work: { ...base, rules: { before, changes } } };
  },

  async apply(work, job) {
    await applyWrites(job, work);
    return work.owner.kind === 'guest' ? work.owner.guest : {};
  },
});
