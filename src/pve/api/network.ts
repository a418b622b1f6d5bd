import * as z from 'zod';
import { path } from '../request.ts';
import { figure, flag, lenient, maybe, numeric, text, textOr } from '../values.ts';
import type { Reader } from './reader.ts';

const interfaceRows = z.array(
  z.object({
    iface: text,
    type: textOr('unknown'),
    active: lenient(flag),
    cidr: lenient(text),
    cidr6: lenient(text),
    gateway: lenient(text),
    gateway6: lenient(text),
    method: lenient(text),
    bridge_vids: lenient(text),
    ovs_bridge: lenient(text),
    ovs_tag: figure,
    'vlan-raw-device': lenient(text),
    bridge_ports: lenient(text),
    ovs_ports: lenient(text),
    slaves: lenient(text),
    bridge_vlan_aware: lenient(flag),
    'vlan-id': figure,
    comments: lenient(text),
  }),
);

const vnetRows = z.array(
  z.object({
    vnet: text,
    zone: maybe(text),
    tag: maybe(numeric),
    vlanaware: maybe(flag),
    alias: maybe(text),
    'isolate-ports': lenient(flag),
  }),
);

const zoneRows = z.array(z.object({ zone: text, type: textOr('unknown'), bridge: lenient(text) }));

export type Vnet = z.infer<typeof vnetRows>[number];
export type Zone = z.infer<typeof zoneRows>[number];

export type NodeInterface = z.infer<typeof interfaceRows>[number];

const nodeNetwork = z.object({ data: interfaceRows, changes: lenient(text) });

/** The rows include edits that have not been applied. `changes` is then a unified diff of the interfaces file. */
export function getNodeNetwork(
  api: Reader,
  node: string,
  params?: { type: 'any_bridge' },
  withinMs?: number,
): Promise<z.infer<typeof nodeNetwork>> {
  return api.get(path`/nodes/${node}/network`, nodeNetwork, params, withinMs, true);
}

export function getNodeInterfaces(
  api: Reader,
  node: string,
  params?: { type: 'any_bridge' },
  withinMs?: number,
): Promise<NodeInterface[]> {
  return api.get(path`/nodes/${node}/network`, interfaceRows, params, withinMs);
}

/** With `running`, edits that have not been applied are left out. */
export function getVnets(api: Reader, withinMs?: number, params?: { running: true }): Promise<Vnet[]> {
  return api.get('/cluster/sdn/vnets', vnetRows, params, withinMs);
}

export function getRunningZones(api: Reader, withinMs?: number): Promise<Zone[]> {
  return api.get('/cluster/sdn/zones', zoneRows, { running: true }, withinMs);
}
