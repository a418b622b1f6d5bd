import { AGENT } from '../../../pve/privileges.ts';
import type { Privileges } from '../../../toolkit/privileges.ts';
import { AGENT_EXEC_PRIVILEGES } from '../agent-exec/index.ts';

export const PRIVILEGES = {
  main: AGENT_EXEC_PRIVILEGES.main,
  /** For a login that may read files, but not run commands. */
  read: { instead: true, guest: [AGENT.readFile, 'VM.Audit'] },
} as const satisfies Privileges;
