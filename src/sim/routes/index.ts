import type { Route } from '../api/route.ts';
import { accessRoutes } from './access.ts';
import { agentRoutes } from './agent.ts';
import { cloneRoutes } from './clone.ts';
import { clusterRoutes } from './cluster.ts';
import { configReadRoutes } from './config-read.ts';
import { configUpdateRoutes } from './config-update.ts';
import { guestStatusRoutes } from './guest-status.ts';
import { lifecycleRoutes } from './lifecycle.ts';
import { migrateRoutes } from './migrate.ts';
import { powerRoutes } from './power.ts';
import { storageRoutes } from './storage.ts';
import { taskRoutes } from './tasks.ts';

export const routes: readonly Route[] = [
  ...accessRoutes,
  ...clusterRoutes,
  ...taskRoutes,
  ...storageRoutes,
  ...guestStatusRoutes,
  ...configReadRoutes,
  ...configUpdateRoutes,
  ...powerRoutes,
  ...cloneRoutes,
  ...migrateRoutes,
  ...lifecycleRoutes,
  ...agentRoutes,
];
