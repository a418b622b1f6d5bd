import { defineReading } from '../../../toolkit/definition.ts';
import { identifier, oneGuest } from '../../../toolkit/parameters.ts';
import type { Finding } from './checks/finding.ts';
import { diagnose } from './diagnose.ts';
import { PRIVILEGES } from './privileges.ts';
import { view } from './view.ts';

export const diagnoseTool = defineReading({
  name: 'pve_diagnose',
  title: 'Find what is wrong',
  description:
    'Find faults, such as lost quorum, full storage, missing backups or why a guest will not start. Returns findings, worst first, with evidence and a suggested call; it fixes nothing itself. Use it when something is wrong; for plain figures use pve_status, and for raw logs pve_logs. vmid checks one guest and overrides node; node checks a node with its guests; omit both for the whole cluster.',
  privileges: PRIVILEGES,
  parameters: { vmid: oneGuest.optional(), node: identifier('Node name.') },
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
