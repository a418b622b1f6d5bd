import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  /** The log of another's task. */
  main: TO_SEE.nodes,
  nodeLog: { level: 'read', instead: true, node: ['Sys.Syslog'] },
  clusterLog: { level: 'read', instead: true, cluster: ['Sys.Syslog'] },
} as const satisfies Privileges;
