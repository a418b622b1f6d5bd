import type { Context } from '../../../cluster/context.ts';
import { matchOf } from '../../../cluster/firewall/match.ts';
import { formatRule } from '../../../cluster/firewall/rules.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import { REDACTED } from '../../../guard/redaction.ts';
import { type FirewallRule, fieldsOf, type RuleFields } from '../../../pve/api/firewall.ts';
import { type Firewalls, nameOf, ownRuleset, switchedOn, withRules } from './firewalls.ts';
import { describesTraffic, type FirewallInput, type Intent, readIntent } from './intent.ts';
import { refuseLockout } from './lockout.ts';
import { statesAddress } from './own-address.ts';
import { except, FAMILIES } from './packets.ts';
import { followIntent, nameHits, opposes, type PlacedHit, prove } from './proof.ts';
import { edited, editsOf, inserting, isUnfinished, moving, type RuleChange, signatureOf } from './rule-list.ts';

/** Whether two rules match the same packets, however they spell them. */
function matchesAlike(
  firewalls: Firewalls,
  rule: RuleFields & Pick<FirewallRule, 'errors'>,
  wanted: RuleFields,
): boolean {
  if (rule.type !== wanted.type || rule.iface || rule.errors) return false;
  const criteria = (each: RuleFields): string =>
    signatureOf({ ...each, action: '', enable: 1, log: undefined, comment: undefined });
  if (criteria(rule) === criteria(wanted)) return true;
  const pairs = FAMILIES.map(
    (family) => [matchOf(firewalls, rule, family), matchOf(firewalls, wanted, family)] as const,
  );
  return (
    pairs.some(([a]) => a.sure.length > 0) &&
    pairs.every(([a, b]) => except(a.possible, b.sure).length + except(b.possible, a.sure).length === 0)
  );
}

/** A twin gets the comment that states our address besides its own, since the check for a lockout looks for it. */
function marking(firewalls: Firewalls, list: readonly RuleFields[], rule: RuleFields): RuleChange | undefined {
  if (!statesAddress(rule)) return undefined;
  const at = list.findIndex((each) => each.enable && each.action === 'ACCEPT' && matchesAlike(firewalls, each, rule));
  const [twin, mark] = [list[at], rule.comment ?? ''];
  const comment = twin?.comment ?? '';
  if (!twin || comment.includes(mark)) return undefined;
  const name = `rule ${at} (${formatRule(twin)}) of the firewall of ${nameOf(firewalls.owner)}`;
  if (comment.includes(REDACTED))
    throw new Failure(
      'conflict',
      `the comment of ${name} holds a secret, and cannot be added to. Take that out first.`,
    );
  return {
    words: `mark ${name} as the one for our own address`,
    edits: [{ kind: 'set', at, enable: 1, comment: comment ? `${comment}; ${mark}` : mark }],
    reverse: [{ kind: 'set', at, enable: 1, comment }],
  };
}

/** Puts one rule in force at `at`. A twin is moved or enabled, so that no second one is added. */
function placing(
  firewalls: Firewalls,
  list: readonly RuleFields[],
  rule: RuleFields,
  at: number,
  isExact: boolean,
): RuleChange | undefined {
  const where = `the firewall of ${nameOf(firewalls.owner)}`;
  const isTwin = (each: RuleFields): boolean =>
    (each.action === 'ACCEPT') === (rule.action === 'ACCEPT') && matchesAlike(firewalls, each, rule);
  const twin = list.find((each) => each.enable && isTwin(each)) ?? list.find(isTwin);
  if (!twin) {
    const words = `add the rule ${formatRule(rule)} at position ${at} of ${where}`;
    return { words, edits: inserting(rule, at), reverse: [{ kind: 'delete', at }], added: rule };
  }
  const from = list.indexOf(twin);
  const to = isExact ? Math.min(at, list.length - 1) : Math.min(at, from);
  const moves = moving(from, to);
  const place = moves.length > 0 ? ` to position ${to}` : '';
  const name = `rule ${from} (${formatRule(twin)})`;
  if (twin.enable)
    return place ? { words: `move ${name} of ${where}${place}`, edits: moves, reverse: moving(to, from) } : undefined;
  const words = `enable the disabled ${name} of ${where}${place && `, and move it${place}`}`;
  if (isUnfinished(twin)) {
    const edits = [...moves, { kind: 'set', at: to, enable: 1, comment: rule.comment ?? '' } as const];
    return {
      words,
      edits,
      reverse: [{ kind: 'delete', at: to }],
      added: { ...fieldsOf(twin), enable: 1, comment: rule.comment },
    };
  }
  return {
    words,
    edits: [...moves, { kind: 'set', at: to, enable: 1 }],
    reverse: [{ kind: 'set', at: to, enable: 0 }, ...moving(to, from)],
  };
}

function placeAll(firewalls: Firewalls, { rules }: Intent, position: number | undefined): RuleChange[] {
  const changes: RuleChange[] = [];
  for (const [index, rule] of rules.entries()) {
    const list = edited(ownRuleset(firewalls).rules, editsOf(changes));
    const change = placing(
      firewalls,
      list,
      rule,
      Math.min((position ?? 0) + index, list.length),
      position !== undefined,
    );
    if (change) changes.push(change);
    const mark = marking(firewalls, edited(list, change?.edits ?? []), rule);
    if (mark) changes.push(mark);
  }
  return changes;
}

export function applying(changes: readonly RuleChange[]): (firewalls: Firewalls) => Firewalls {
  return (firewalls) => withRules(firewalls, edited(ownRuleset(firewalls).rules, editsOf(changes)));
}

/** Only the owner's own rules count. A policy or a built-in rule gives way to any rule that is added later. */
function holdsByRules(firewalls: Firewalls, intent: Intent): boolean {
  // A group that could not be read may decide first.
  const hasGroups = ownRuleset(firewalls).rules.some(({ type, enable }) => type === 'group' && enable);
  const { hits, isLeft } = followIntent(firewalls, intent, ({ cause }) =>
    cause.kind === 'rule' ? cause.level === firewalls.owner.kind : cause.kind === 'unread' && hasGroups,
  );
  return hits.length > 0 && !isLeft && !hits.some((hit) => opposes(intent, hit));
}

function warnOfChange(context: Context, before: Firewalls, intent: Intent, changes: readonly RuleChange[]): void {
  const now = prove(before, intent);
  if (now.opposing.length === 0 && now.agreeing.length > 0)
    context.warn(
      `${intent.text} is ${now.verdict} already, by ${joinFirst(now.agreeing, 3)}. The rule keeps it so if that changes.`,
    );
  const rulesAgainst = (firewalls: Firewalls): PlacedHit[] =>
    followIntent(firewalls, intent).hits.filter((hit) => hit.cause.kind === 'rule' && opposes(intent, hit));
  const signature = ({ cause }: PlacedHit): string => (cause.kind === 'rule' ? signatureOf(cause.rule) : '');
  const remaining = rulesAgainst(applying(changes)(before)).map(signature);
  const overridden = rulesAgainst(before).filter((hit) => !remaining.includes(signature(hit)));
  if (overridden.length > 0)
    context.warn(`for ${intent.text}, this overrides what was ${joinFirst(nameHits(before, overridden), 5)}.`);
}

/** Plans `allow` or `block`. Without a position the rule goes on top, where it decides its own traffic and no other. */
export async function planIntent(
  context: Context,
  firewalls: Firewalls,
  input: FirewallInput,
): Promise<{ intent: Intent; changes: RuleChange[] }> {
  const { position } = input;
  const { rules } = ownRuleset(firewalls);
  const where = `the firewall of ${nameOf(firewalls.owner)}`;
  if (position !== undefined && position > rules.length)
    throw new Failure(
      'invalid_input',
      `${where} has ${plural(rules.length, 'rule')}, so position is at most ${rules.length}.`,
    );
  const intent = await readIntent(context, firewalls, input);
  const inForce = switchedOn(firewalls);
  const isStatement = intent.rules.some(statesAddress);
  const changes =
    position === undefined && !isStatement && holdsByRules(inForce, intent)
      ? []
      : placeAll(firewalls, intent, position);

  const expected = prove(applying(changes)(inForce), intent);
  if (expected.verdict === (intent.allows ? 'blocked' : 'allowed')) {
    const remedy =
      position === undefined
        ? "That comes ahead of this firewall's rules, so change it first. For a node's rule, repeat this call with node."
        : 'Omit position, or give a lower one.';
    throw new Failure(
      'conflict',
      `nothing was changed, since a rule in ${where} would have no effect: ${intent.text} is ${expected.verdict} first by ${joinFirst(expected.opposing, 3)}. ${remedy}`,
    );
  }
  if (changes.length > 0) {
    if (!intent.allows || position !== undefined)
      await refuseLockout(context, firewalls, applying(changes), {
        blocksAt: intent.allows ? undefined : (position ?? 0),
      });
    warnOfChange(context, inForce, intent, changes);
  }
  if (input.comment && !isStatement && !changes.some(({ added }) => added))
    context.warn(`no rule is added to ${where}, so the comment is not used.`);
  return { intent, changes };
}

function listed(rules: readonly FirewallRule[]): string {
  return joinFirst(rules.map((rule) => `${rule.pos} (${formatRule(rule)}${rule.enable ? '' : ', disabled'})`));
}

async function chooseRules(context: Context, firewalls: Firewalls, input: FirewallInput): Promise<FirewallRule[]> {
  const { position, direction } = input;
  const { rules } = ownRuleset(firewalls);
  const where = `the firewall of ${nameOf(firewalls.owner)}`;
  const all = rules.length > 0 ? `Its rules are ${listed(rules)}.` : 'It has no rules.';
  const placed = position === undefined ? undefined : rules[position];
  if (!describesTraffic(input)) {
    if (placed && (direction ?? placed.type) === placed.type) return [placed];
    throw new Failure(
      'not_found',
      `${where} has no ${direction ? `${direction}bound ` : ''}rule at position ${position}. ${all}`,
    );
  }
  const intent = await readIntent(context, firewalls, {
    ...input,
    direction: direction ?? (placed?.type === 'out' ? 'out' : 'in'),
  });
  const found = intent.rules.map((wanted) => rules.filter((rule) => matchesAlike(firewalls, rule, wanted)));
  const matching = found.flat();
  if (matching.length === 0) throw new Failure('not_found', `${where} has no rule for exactly ${intent.text}. ${all}`);
  if (placed && matching.includes(placed)) return [placed];
  if (position !== undefined)
    throw new Failure(
      'conflict',
      `nothing was removed, since the rule for ${intent.text} is not at position ${position} of ${where}. It is now at ${listed(matching)}.`,
    );
  if (found.some((alike) => alike.length > 1))
    throw new Failure(
      'ambiguous',
      `${where} has several rules for ${intent.text}: ${listed(matching)}. Give position too.`,
    );
  return matching;
}

export function removing(firewalls: Firewalls, rules: readonly FirewallRule[]): RuleChange[] {
  // The lowest goes first, so that the others keep their positions.
  return rules
    .toSorted((a, b) => b.pos - a.pos)
    .map((rule) => ({
      words: `remove rule ${rule.pos} (${formatRule(rule)}${rule.enable ? '' : ', disabled'}) from the firewall of ${nameOf(firewalls.owner)}`,
      edits: [{ kind: 'delete', at: rule.pos }],
      // Proxmox accepts no rule with errors, and a hidden part of a comment cannot be written back.
      reverse: rule.errors ? [] : inserting({ ...rule, comment: rule.comment?.replaceAll(REDACTED, '…') }, rule.pos),
    }));
}

export async function planRemoval(context: Context, firewalls: Firewalls, input: FirewallInput): Promise<RuleChange[]> {
  const rules = await chooseRules(context, firewalls, input);
  const changes = removing(firewalls, rules);
  await refuseLockout(context, firewalls, applying(changes), { isByPosition: input.position !== undefined });
  for (const { pos, errors, comment, action, enable } of rules) {
    if (errors) context.warn(`rule ${pos} has errors, so Proxmox would not take it back, and this cannot be undone.`);
    if (comment?.includes(REDACTED))
      context.warn(`the comment of rule ${pos} holds a secret, which an undo does not bring back.`);
    if (enable && action === 'ACCEPT') context.warn('connections that the rule has let in survive until they close.');
  }
  return changes;
}
