import type { Level } from '../pve/levels.ts';
import { AGENT, AUDIT, nameOn, type Privilege, TO_LIST } from '../pve/privileges.ts';

/** What Proxmox checks a privilege on. `source` is the guest that is copied or restored, and `cluster` is the path `/`. */
export const SCOPES = ['source', 'guest', 'storage', 'bridge', 'mapping', 'pool', 'node', 'cluster'] as const;

export type Scope = (typeof SCOPES)[number];

/** What one use of a tool needs, by the names of the newest Proxmox VE. */
export interface Needs extends Partial<Record<Scope, readonly Privilege[]>> {
  /** The lowest level of `setup` that grants these. Without it, an administrator must. */
  level?: Level;
  /** These take the place of the main use's. Otherwise they add to them. */
  instead?: true;
}

/** A tool's main use, and by name each option or circumstance that needs more. */
export type Privileges = { main: Needs } & Record<string, Needs>;

/** What shows each part of the cluster, for the tools that report on it. */
export const TO_SEE = {
  guests: { level: 'read', guest: [AUDIT.guest] },
  agents: { level: 'read', guest: [AGENT.audit] },
  nodes: { level: 'read', node: [AUDIT.node] },
  cluster: { level: 'read', cluster: [AUDIT.cluster] },
  storages: { level: 'read', storage: [AUDIT.storage] },
  pools: { level: 'read', pool: [AUDIT.pool] },
  bridges: { level: 'read', bridge: [AUDIT.bridge] },
  backups: { level: 'operate', guest: [TO_LIST.backups.onGuest], storage: [TO_LIST.backups.onStorage] },
  disks: { level: 'provision', guest: [TO_LIST.disks.onGuest], storage: [TO_LIST.disks.onStorage] },
  updates: { level: 'admin', node: ['Sys.Modify'] },
} as const satisfies Record<string, Needs>;

export function listed(...uses: Needs[]): { scope: Scope; privilege: Privilege }[] {
  return SCOPES.flatMap((scope) => uses.flatMap((use) => use[scope] ?? []).map((privilege) => ({ scope, privilege })));
}

/** What the uses need that `known` does not name. */
export function beyond(known: Needs, ...uses: Needs[]): Needs {
  const names = listed(known).map(({ privilege }) => privilege);
  const rest = listed(...uses).filter(({ privilege }) => !names.includes(privilege));
  return Object.fromEntries(
    SCOPES.map((scope) => [scope, rest.flatMap((need) => (need.scope === scope ? need.privilege : []))]),
  );
}

/** The privileges as a description names them. Nearly every tool needs to see the guest, so that comes last. */
export function inWords(...uses: Needs[]): string {
  const all = listed(...uses)
    .map(({ privilege }) => privilege)
    .sort((a, b) => Number(a === AUDIT.guest) - Number(b === AUDIT.guest));
  const areas = [...new Set(all)].filter((privilege) => privilege.startsWith('VM.Config.'));
  const words = all.map((privilege) => {
    if (areas.length > 2 && areas.includes(privilege)) return 'VM.Config.*';
    const old = nameOn(8, privilege);
    return old === privilege ? privilege : `${privilege} (PVE 8: ${old})`;
  });
  return [...new Set(words)].join(', ') || 'no privilege';
}
