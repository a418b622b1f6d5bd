import type { Check } from '../checks/check.ts';
import { backupEncryption } from './backup-encryption.ts';
import { endOfLife } from './end-of-life.ts';
import { firewallOff } from './firewall-off.ts';
import { firewallRules } from './firewall-rules.ts';
import { hostPaths, privileged } from './isolation.ts';
import { secondFactor, tokenExpiry, tokenRights } from './logins.ts';
import { openPorts } from './open-ports.ts';
import { staleAccess } from './stale-access.ts';

/** Findings of one severity keep this order, in which ways into the whole cluster come first. */
export const SECURITY_CHECKS: readonly Check[] = [
  endOfLife,
  openPorts,
  secondFactor,
  tokenRights,
  firewallOff,
  firewallRules,
  privileged,
  hostPaths,
  staleAccess,
  tokenExpiry,
  backupEncryption,
];
