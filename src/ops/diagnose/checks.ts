import type { Check } from './check.ts';
import { agents, filesystems } from './checks/agents.ts';
import { backups } from './checks/backups.ts';
import { ceph, ha, nodes, quorum } from './checks/cluster.ts';
import { halted, ioErrors, locks } from './checks/guest-state.ts';
import { smart, thinPools, zfs } from './checks/hardware.ts';
import { memory } from './checks/memory.ts';
import { certificates, replication } from './checks/node-services.ts';
import { recovery } from './checks/recovery.ts';
import { snapshots } from './checks/snapshots.ts';
import { start } from './checks/start.ts';
import { storage } from './checks/storage.ts';
import { tasks } from './checks/tasks.ts';

/** Findings of one severity keep this order, in which causes come before their effects. */
export const CHECKS: readonly Check[] = [
  quorum,
  nodes,
  recovery,
  ceph,
  zfs,
  smart,
  storage,
  thinPools,
  ioErrors,
  halted,
  start,
  ha,
  memory,
  filesystems,
  locks,
  replication,
  tasks,
  certificates,
  backups,
  agents,
  snapshots,
];
