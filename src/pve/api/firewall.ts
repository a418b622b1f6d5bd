import * as z from 'zod';
import { type GuestAddress, guestPath, path } from '../request.ts';
import { maybe, numeric } from '../values.ts';
import type { Reader } from './reader.ts';

const rule = z.record(z.string(), z.union([z.string(), z.number()]));

/** A rule of a node, a vnet or a security group, or else of the cluster. */
export function getFirewallRule(
  api: Reader,
  { node, vnet, group }: { node?: string; vnet?: string; group?: string },
  pos: string,
): Promise<z.infer<typeof rule>> {
  const owner = node ? path`/nodes/${node}` : vnet ? path`/cluster/sdn/vnets/${vnet}` : '/cluster';
  return api.get(`${owner}/firewall${group ? path`/groups/${group}/${pos}` : path`/rules/${pos}`}`, rule);
}

/** Reads the firewall options of a guest, or without one, of the cluster. */
export function getFirewallOptions(api: Reader, guest?: GuestAddress): Promise<{ enable?: number }> {
  return api.get(`${guest ? guestPath(guest) : '/cluster'}/firewall/options`, z.object({ enable: maybe(numeric) }));
}
