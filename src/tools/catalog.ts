import { agentExecTool } from './catalog/agent-exec.ts';
import { apiReadTool, apiTool } from './catalog/api.ts';
import { apiDescribeTool } from './catalog/api-describe.ts';
import { apiSearchTool } from './catalog/api-search.ts';
import { backupTool } from './catalog/backup.ts';
import { cancelTool } from './catalog/cancel.ts';
import { cloneTool } from './catalog/clone.ts';
import { configureTool } from './catalog/configure.ts';
import { consoleTool } from './catalog/console.ts';
import { createGuestTool } from './catalog/create-guest.ts';
import { destroyTool } from './catalog/destroy.ts';
import { diagnoseTool } from './catalog/diagnose.ts';
import { downloadTool } from './catalog/download.ts';
import { drainTool } from './catalog/drain.ts';
import { guestTool } from './catalog/guest.ts';
import { guestFileTool } from './catalog/guest-file.ts';
import { listTool } from './catalog/list.ts';
import { logsTool } from './catalog/logs.ts';
import { metricsTool } from './catalog/metrics.ts';
import { migrateTool } from './catalog/migrate.ts';
import { nodeSshTool } from './catalog/node-ssh.ts';
import { powerTool } from './catalog/power.ts';
import { provisionTool } from './catalog/provision.ts';
import { restoreTool } from './catalog/restore.ts';
import { snapshotTool } from './catalog/snapshot.ts';
import { statusTool } from './catalog/status.ts';
import { undoTool } from './catalog/undo.ts';
import { waitTool } from './catalog/wait.ts';
import type { Tool } from './definition.ts';

/** In the order of `tools/list`, which hosts cache. */
export const TOOLS: readonly Tool[] = [
  statusTool,
  listTool,
  guestTool,
  metricsTool,
  logsTool,
  diagnoseTool,
  waitTool,
  apiSearchTool,
  apiDescribeTool,
  apiReadTool,
  apiTool,
  cloneTool,
  createGuestTool,
  provisionTool,
  configureTool,
  powerTool,
  snapshotTool,
  backupTool,
  restoreTool,
  migrateTool,
  drainTool,
  destroyTool,
  downloadTool,
  agentExecTool,
  guestFileTool,
  nodeSshTool,
  consoleTool,
  cancelTool,
  undoTool,
];
