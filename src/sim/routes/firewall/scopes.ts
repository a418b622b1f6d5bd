import { createHash } from 'node:crypto';
import { type Call, onCluster, onGuest, onNode, type Privilege } from '../../api/route.ts';
import { fail } from '../../common/errors.ts';
import type { FirewallOwner } from '../../model/firewall.ts';
import type { Names, RuleEnv } from '../../model/firewall-checks.ts';
import { GUEST_KINDS } from '../../model/guest.ts';

/** Where the API serves one kind of firewall file. */
export interface Scope {
  path: string;
  env: RuleEnv;
  read: Privilege;
  write: Privilege;
  owner: (call: Call) => FirewallOwner;
}

export const CLUSTER: Scope = {
  path: '/cluster/firewall',
  env: 'cluster',
  read: onCluster('Sys.Audit'),
  write: onCluster('Sys.Modify'),
  owner: ({ cluster }) => cluster,
};

export const NODE: Scope = {
  path: '/nodes/{node}/firewall',
  env: 'host',
  read: onNode('Sys.Audit'),
  write: onNode('Sys.Modify'),
  owner: ({ cluster, node }) => cluster.node(node),
};

/** Firewall files are named by id alone, so neither the node nor the guest type in the path is checked. */
export const GUESTS: Scope[] = GUEST_KINDS.map((kind) => ({
  path: `/nodes/{node}/${kind}/{vmid}/firewall`,
  env: kind === 'qemu' ? 'vm' : 'ct',
  read: onGuest('VM.Audit'),
  write: onGuest('VM.Config.Network'),
  owner: ({ cluster, vmid }) => cluster.guests.get(vmid) ?? { firewall: {}, firewallRules: [] },
}));

export function namesFor({ cluster, vmid }: Call): Names {
  return { cluster, guest: cluster.guests.get(vmid) };
}

/** Covers each row's plain values, and so not its `errors`. */
export function digestOfRows(rows: readonly object[]): string {
  const lines = rows.flatMap((row) =>
    Object.entries(row)
      .filter(([, value]) => value !== undefined && typeof value !== 'object')
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, value]) => `${key}:${value}\n`),
  );
  return createHash('sha1').update(lines.join('')).digest('hex');
}

export function withDigest<T extends object>(rows: readonly T[]): (T & { digest: string })[] {
  const digest = digestOfRows(rows);
  return rows.map((row) => ({ ...row, digest }));
}

/** What every edit checks first. */
export function beginEdit({ cluster }: Call, rows: readonly object[] = [], digest?: string): void {
  cluster.checkQuorum();
  if (digest && digest !== digestOfRows(rows)) {
    fail('detected modified configuration - file changed by other user? Try again.');
  }
}

/** A comment as it is read back from the end of its line. */
export function commentOf(text: string | number | undefined): { comment?: string } {
  const comment = String(text ?? '')
    .split('\n')[0]
    ?.trim();
  return comment ? { comment } : {};
}

export function sortedBy<T>(rows: readonly T[], key: (row: T) => string): T[] {
  return [...rows].sort((a, b) => (key(a) < key(b) ? -1 : 1));
}
