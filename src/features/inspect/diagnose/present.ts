import type { Context } from '../../../cluster/context.ts';
import type { Ignored } from '../../../core/settings/ignore.ts';
import { inline } from '../../../core/text.ts';
import type { Draft, Finding } from './checks/finding.ts';

const MOST = { evidence: 6, characters: 300, vmids: 50 };

export interface ToolContext extends Context {
  /** Whether this server lists the tool. */
  offers(tool: string): boolean;
  readonly ignore: readonly Ignored[];
}

/** Why this server would refuse the fix, if it would. */
function objectionTo(context: ToolContext, tool: string, draft: Draft): string | undefined {
  const { fixAdministers, fixChanges = fixAdministers, guests = [] } = draft;
  const { effects, paused } = context.api.allowance();
  if (fixChanges && !effects.includes('write')) return 'it is read-only.';
  if (fixAdministers && !effects.includes('admin')) return 'its policy does not let it administer nodes.';
  if (!context.offers(tool)) return 'PVE_TOOLS leaves that tool out.';
  if (!fixChanges) return undefined;
  return paused ? 'changes are paused.' : guests.map((guest) => context.api.bounds.objection(guest)).find(Boolean);
}

/** Evidence quotes guests and logs, so it is kept short and on one line. */
function shorten(evidence: readonly string[]): string[] {
  const lines = evidence
    .slice(0, MOST.evidence)
    .map((line) => inline(line.length > MOST.characters ? `${line.slice(0, MOST.characters)}…` : line));
  return evidence.length > lines.length ? [...lines, `and ${evidence.length - lines.length} more`] : lines;
}

/** A call that this server would refuse becomes advice that says so, so that every `fix` can be called. */
export function present(context: ToolContext, check: string, draft: Draft): Finding {
  const { severity, subject, problem, evidence, guests, fix, advice } = draft;
  const objection = fix && objectionTo(context, fix.tool, draft);
  const refusal = objection && `This server would refuse ${fix.tool} ${JSON.stringify(fix.args)}: ${objection}`;
  return {
    severity,
    check,
    subject,
    problem,
    evidence: shorten(evidence),
    vmids: guests?.slice(0, MOST.vmids).map(({ vmid }) => vmid),
    fix: objection ? undefined : fix,
    advice: [advice, refusal].filter(Boolean).join(' ') || undefined,
  };
}
