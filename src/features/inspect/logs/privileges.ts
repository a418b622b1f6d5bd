import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  /** This is for the log of another user's task. */
  main: TO_SEE.nodes,
  nodeLog: { level: 'read', instead: true, node: ['Sys.Syslog'] },
  clusterLog: { level: 'read', instead: true, cluster: ['Sys.Syslog'] },
} as const satisfies Privileges;
