import { AGENT, AUDIT } from '../../../pve/privileges.ts';
import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'read', guest: [AUDIT.guest], cluster: [AUDIT.cluster], bridge: [AUDIT.bridge] },
  nodes: TO_SEE.nodes,
  agent: TO_SEE.agents,
  listeners: { level: 'operate', guest: [AGENT.run] },
} as const satisfies Privileges;
