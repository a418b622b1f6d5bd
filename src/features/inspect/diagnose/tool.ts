import { inline, plural } from '../../../core/text.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { identifier, oneGuest } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import type { Finding } from './checks/finding.ts';
import { diagnose, diagnosis } from './diagnose.ts';

function findingLines({ severity, subject, problem, evidence, fix, advice }: Finding): string[] {
  return [
    inline(`${severity}: ${subject}: ${problem}`),
    ...evidence.map((line) => `  - ${line}`),
    ...(advice ? [`  ${inline(advice)}`] : []),
    ...(fix ? [`  next: ${fix.tool} ${JSON.stringify(fix.args)}`] : []),
  ];
}

const view = defineView(diagnosis, {
  text: ({ subject, findings, total, unchecked }) =>
    [
      `${subject}: ${total > 0 ? plural(total, 'finding') : `nothing found${unchecked.length > 0 ? ' in what could be checked' : ''}`}`,
      ...findings.flatMap(findingLines),
      ...unchecked.map(({ check, reason }) => `not checked (${check}): ${inline(reason)}`),
    ].join('\n'),
  shrink(result, room) {
    const { findings, unchecked } = result;
    if (room >= Math.max(findings.length, unchecked.length)) return { kept: result };
    return {
      kept: { ...result, findings: findings.slice(0, room), unchecked: unchecked.slice(0, room) },
      note: `only the ${room} worst findings and first gaps fit. Give node or vmid for the rest.`,
    };
  },
});

export const diagnoseTool = defineReading({
  name: 'pve_diagnose',
  title: 'Find what is wrong',
  description:
    'Find faults in the cluster (default), a node or a guest, such as why it will not start. Ranked findings with evidence and a next call. For figures use pve_status. Needs Sys.Audit, VM.Audit.',
  parameters: { vmid: oneGuest.optional(), node: identifier('Only this node') },
  async read(query, call) {
    const { findings, ...rest } = await diagnose(call, query);
    const { cluster } = call;
    const aimed = ({ fix, ...finding }: Finding): Finding => ({
      ...finding,
      fix: fix && cluster ? { ...fix, args: { cluster, ...fix.args } } : fix,
    });
    return { fields: { findings: findings.map(aimed), ...rest } };
  },
  view,
});
