import type { Ignored } from '../../../core/settings/ignore.ts';
import { inline } from '../../../core/text.ts';
import { objectionTo, type Suggester } from '../../../toolkit/suggested-call.ts';
import type { Draft, Finding } from './checks/finding.ts';

const MOST = { evidence: 6, characters: 300, vmids: 50 };

export interface ToolContext extends Suggester {
  readonly ignore: readonly Ignored[];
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
  const objection =
    fix && objectionTo(context, fix.tool, { changes: draft.fixChanges, administers: draft.fixAdministers, guests });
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
