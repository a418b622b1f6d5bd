import { isIP } from 'node:net';
import type { GuestConfig } from '../../pve/guest-config.ts';
import {
  type Checklist,
  type Probed,
  parseChecklist,
  parseConfigs,
  parseProbes,
  parseReplicaSnapshots,
  parseSnapshotVolumes,
  type ReplicaSnapshot,
  type SnapshotVolumes,
} from '../../pve/node-commands/output.ts';
import { fixedRequest } from '../../pve/node-commands/requests.ts';
import { type PackageChange, parseUpgrade } from '../../pve/node-commands/upgrade-output.ts';
import type { Context } from '../context.ts';
import { readFromNode } from './run.ts';

/** The node probes this many addresses side by side. */
const PROBES_AT_ONCE = 64;

export interface UpgradeCheck {
  /** What an upgrade would change, by the package lists that the node last fetched. */
  changes: PackageChange[];
  /** Why an upgrade would be refused, each with its remedy. */
  objections: string[];
  /** An upgrade of ours is under way, and the next would attach to it. */
  isRunning: boolean;
  /** Who else holds dpkg's lock. An upgrade waits for it. */
  lockedBy?: string;
}

/** Says what an upgrade would do. It changes nothing, not even the package lists. */
export async function checkUpgrade(context: Context, node: string): Promise<UpgradeCheck> {
  const request = fixedRequest(node, { name: 'check-upgrade' });
  const found = await readFromNode(context, 'checking the upgrade', request, parseUpgrade);
  const { changes, objections, lockedBy, error, state } = found;
  const isRunning = state === 'running';
  // Dependencies are broken for a moment while dpkg works.
  const isBroken = error !== undefined && !isRunning && !lockedBy;
  return { changes, objections: isBroken ? [...objections, error] : objections, isRunning, lockedBy };
}

/** The findings of `pve8to9`, which comes with Proxmox VE 8.4. */
export function readUpgradeChecklist(context: Context, node: string): Promise<Checklist> {
  return readFromNode(context, 'pve8to9', fixedRequest(node, { name: 'pve8to9' }), parseChecklist);
}

export interface GuestFiles {
  configs: Map<number, GuestConfig>;
  snapshots: Map<number, SnapshotVolumes>;
}

/** The config files of a node's guests, from the copy that `via` holds. The API cannot give those of a dead node. */
export function readGuestFiles(context: Context, node: string, via: string): Promise<GuestFiles> {
  const request = fixedRequest(via, { name: 'read-configs', of: node });
  return readFromNode(context, `reading the configs of the guests of ${node}`, request, (output) => ({
    configs: parseConfigs(output),
    snapshots: parseSnapshotVolumes(output),
  }));
}

export async function readConfigsOf(context: Context, node: string, via: string): Promise<GuestFiles['configs']> {
  return (await readGuestFiles(context, node, via)).configs;
}

export function readReplicaSnapshots(context: Context, node: string): Promise<ReplicaSnapshot[]> {
  const request = fixedRequest(node, { name: 'read-replicas' });
  return readFromNode(context, 'listing replicas', request, parseReplicaSnapshots);
}

/** Whether each address or host name answers the node `via`. */
export async function probeAddresses(context: Context, via: string, given: readonly string[]): Promise<Probed[]> {
  // A link-local address means nothing without its interface.
  const isLinkLocal = (address: string): boolean => isIP(address) === 6 && /^fe80:/i.test(address);
  const all = [...new Set(given)].filter((address) => !isLinkLocal(address));
  const probed: Probed[] = [];
  for (let at = 0; at < all.length; at += PROBES_AT_ONCE) {
    const addresses = all.slice(at, at + PROBES_AT_ONCE);
    const request = fixedRequest(via, { name: 'probe', addresses });
    probed.push(...(await readFromNode(context, 'probing', request, (output) => parseProbes(output, addresses))));
  }
  return probed;
}
