import * as z from 'zod';
import { digestOf } from '../../../core/json.ts';
import { fieldsOf, type RuleFields, ruleFields } from '../../../pve/api/firewall.ts';

/** One write to a list of rules. */
export const ruleEdit = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('add'), rule: ruleFields }),
  z.object({ kind: z.literal('move'), from: z.int(), to: z.int() }),
  /** Without `comment` the rule keeps its own, and with an empty one it loses it. */
  z.object({ kind: z.literal('set'), at: z.int(), enable: z.number(), comment: z.string().optional() }),
  z.object({ kind: z.literal('delete'), at: z.int() }),
]);

/** What happens to one rule. At most one of its edits changes how traffic is judged. */
export const ruleChange = z.object({
  words: z.string(),
  edits: z.array(ruleEdit),
  reverse: z.array(ruleEdit),
  added: ruleFields.optional(),
});

export type RuleEdit = z.infer<typeof ruleEdit>;
export type RuleChange = z.infer<typeof ruleChange>;

/** A new rule has this comment until it is in its place, so that one left by a crash can be told from a user's. */
const UNFINISHED = 'pve-mcp has not finished adding this rule';

export function isUnfinished({ enable, comment }: RuleFields): boolean {
  return !enable && comment === UNFINISHED;
}

/** Leaves the comment out, since what we read of it may be redacted. */
export function signatureOf(rule: RuleFields): string {
  const fields = Object.entries({ ...fieldsOf(rule), enable: rule.enable ? 1 : 0, comment: isUnfinished(rule) });
  return JSON.stringify(fields.flatMap(([key, value]) => (value ? `${key}=${value}` : [])).sort());
}

export function digestOfList(rules: readonly RuleFields[]): string {
  return digestOf(rules.map(signatureOf));
}

export function edited(rules: readonly RuleFields[], edits: readonly RuleEdit[]): RuleFields[] {
  const list = [...rules];
  for (const edit of edits) {
    if (edit.kind === 'add') list.unshift(edit.rule);
    else if (edit.kind === 'move') list.splice(edit.to, 0, ...list.splice(edit.from, 1));
    else if (edit.kind === 'delete') list.splice(edit.at, 1);
    else {
      const rule = list[edit.at];
      if (rule) list[edit.at] = { ...rule, enable: edit.enable, comment: (edit.comment ?? rule.comment) || undefined };
    }
  }
  return list;
}

export function editsOf(changes: readonly RuleChange[]): RuleEdit[] {
  return changes.flatMap(({ edits }) => edits);
}

export function moving(from: number, to: number): RuleEdit[] {
  return from === to ? [] : [{ kind: 'move', from, to }];
}

/**
 * Proxmox adds a rule at the top and ignores the digest. So the rule goes in disabled, and is enabled by a write that
 * does check the digest.
 */
export function inserting(rule: RuleFields, at: number): RuleEdit[] {
  return [
    { kind: 'add', rule: { ...fieldsOf(rule), enable: 0, comment: UNFINISHED } },
    ...moving(0, at),
    { kind: 'set', at, enable: rule.enable ? 1 : 0, comment: rule.comment ?? '' },
  ];
}
