import * as z from 'zod';
import type { Job } from '../../../jobs/job.ts';
import { ruleFields } from '../../../pve/api/firewall.ts';
import { keyOf, type Owner, owner, vmidOf } from './firewalls.ts';
import { digestOfList, edited, editsOf, ruleChange, ruleEdit } from './rule-list.ts';
import { applySwitch, switchChange } from './switch.ts';
import { writeChange } from './write-rules.ts';

/** The writes to one firewall. */
export const firewallWrites = z.object({
  owner,
  rules: z.object({ before: z.array(ruleFields), changes: z.array(ruleChange) }).optional(),
  switch: switchChange.optional(),
  /** The `accessDigest` before the change. */
  reachedIn: z.string().optional(),
});

export type FirewallWrites = z.infer<typeof firewallWrites>;

export const undoNote = z.object({
  vmid: z.number().optional(),
  node: z.string().optional(),
  reachedIn: z.string().optional(),
  rules: z
    .object({
      /** The digest of the list that the change left. */
      left: z.string(),
      reverse: z.array(z.object({ of: z.string(), edits: z.array(ruleEdit) })),
      /** Set if the change did nothing but add these. */
      added: z.array(ruleFields).optional(),
    })
    .optional(),
  switch: switchChange.pick({ from: true, to: true }).optional(),
});

export type UndoNote = z.infer<typeof undoNote>;

function noteUndo(job: Job, whose: Owner, note: UndoNote): void {
  job.undoable('firewall', {
    by: 'firewall',
    vmid: vmidOf(whose),
    node: whose.kind === 'node' ? whose.node : undefined,
    ...note,
  });
}

export async function applyWrites(
  job: Job,
  { owner: whose, rules, switch: flip, reachedIn }: FirewallWrites,
): Promise<void> {
  if (flip) {
    await applySwitch(job, whose, flip);
    noteUndo(job, whose, { reachedIn, switch: { from: flip.to, to: flip.from } });
  }
  if (!rules?.changes.length) return;
  const { before, changes } = rules;
  // Two calls that both add their disabled rule would otherwise both give up.
  const turn = await job.exclusively(`firewall ${keyOf(whose)}`);
  try {
    for (const [index, change] of changes.entries()) {
      await writeChange(job, `rule ${index}`, whose, edited(before, editsOf(changes.slice(0, index))), change);
      const done = changes.slice(0, index + 1);
      if (done.some(({ reverse }) => reverse.length === 0)) {
        job.undoable('firewall', { cannot: `the step to ${change.words}` });
        continue;
      }
      const added = done.flatMap((each) => each.added ?? []);
      const reverse = done.map(({ words, reverse: edits }) => ({ of: words, edits })).reverse();
      const left = digestOfList(edited(before, editsOf(done)));
      noteUndo(job, whose, {
        reachedIn,
        rules: { left, reverse, added: added.length === done.length ? added : undefined },
      });
    }
  } finally {
    turn.release();
  }
}
