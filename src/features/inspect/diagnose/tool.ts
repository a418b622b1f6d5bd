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
    'Find faults in the cluster (default), a node or a guest, such as why it will not start. Ranked findings with evidence and a next call. For figures use pve_status.',
  privileges: PRIVILEGES,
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
