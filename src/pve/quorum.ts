import * as z from 'zod';
import { isRecord } from '../core/json.ts';
import { flag, lenient, maybe, text, textOr } from './values.ts';

export const memberRows = z.array(
  z.object({
    type: text,
    name: textOr(''),
    online: maybe(flag),
    local: lenient(flag),
    quorate: maybe(flag),
    ip: lenient(text),
  }),
);

export const nodeRows = z.array(z.object({ node: text, status: textOr('unknown'), ssl_fingerprint: lenient(text) }));

/** What one host knows of its cluster's membership. */
export interface Membership {
  /** This is absent when the host sees exactly half of the nodes, and the login may not read the votes. */
  quorate?: boolean;
  /** Whether `quorate` comes from Proxmox, and not from our own count of nodes. */
  isCertain: boolean;
  /** The nodes that it has contact with, itself included. */
  seen: string[];
  unseen: string[];
}

export interface StatedMembership extends Membership {
  quorate: boolean;
  /** The cluster's name, which is absent for a standalone node. */
  cluster?: string;
  /** The node that answered. */
  local?: string;
}

/** Takes the membership from `/cluster/status`. A standalone node always has quorum. */
export function statedMembership(rows: z.infer<typeof memberRows>): StatedMembership {
  const cluster = rows.find(({ type }) => type === 'cluster');
  const names = (isOnline: boolean): string[] =>
    rows.filter(({ type, online = false }) => type === 'node' && online === isOnline).map(({ name }) => name);
  return {
    quorate: !cluster || !!cluster.quorate,
    isCertain: true,
    seen: names(true),
    unseen: names(false),
    cluster: cluster?.name,
    local: rows.find(({ type, local }) => type === 'node' && local)?.name,
  };
}

/** Estimates the membership from `/nodes`, which every login may read. It assumes one vote for each node. */
export function countedMembership(rows: z.infer<typeof nodeRows>): Membership {
  const seen = rows.filter(({ status }) => status !== 'offline').map(({ node }) => node);
  const unseen = rows.filter(({ status }) => status === 'offline').map(({ node }) => node);
  const isTie = unseen.length > 0 && seen.length === unseen.length;
  return { quorate: isTie ? undefined : seen.length >= unseen.length, isCertain: false, seen, unseen };
}

/** Returns a warning that the answer comes from a node that is cut off, unless that node has quorum. */
export function describeCutOff({ quorate, isCertain, seen, unseen }: Membership): string | undefined {
  if (quorate || unseen.length === 0) return undefined;
  const verdict = isCertain ? 'has no quorum' : quorate === false ? 'seems to have no quorum' : 'may have no quorum';
  return `This is the view of a node that is cut off from ${unseen.toSorted().join(', ')}, and ${verdict}: it sees only ${seen.toSorted().join(', ')}. The others and their guests may be running.`;
}

/** Returns the offline nodes. If there are none, it returns the nodes of unknown state, if those are the majority. */
function lostNodes(rows: Record<string, unknown>[]): unknown[] {
  const offline = rows.filter(({ type, status }) => type === 'node' && status === 'offline');
  if (offline.length > 0) return offline.map(({ node }) => node);
  const heard = new Set(rows.filter(({ status }) => status !== 'unknown').map(({ node }) => node));
  const unheard = new Set(rows.filter(({ node }) => !heard.has(node)).map(({ node }) => node));
  return unheard.size > heard.size ? [...unheard] : [];
}

/** Returns anything in a reply that suggests that its host has lost quorum. A healthy cluster gives `undefined`. */
export function signOfCutOff(path: string, data: unknown): string | undefined {
  if (!/^\/(nodes|cluster\/(resources|status|ha\/status\/current))$/.test(path) || !Array.isArray(data))
    return undefined;
  const rows = data.filter(isRecord);
  if (path.includes('status')) return rows.some(({ quorate }) => Number(quorate) === 0) ? 'no quorum' : undefined;
  return lostNodes(rows).map(String).sort().join() || undefined;
}
