import { attempt, Failure } from '../../core/errors.ts';
import { getRunningZones, getVnets, type NodeInterface, type Vnet, type Zone } from '../../pve/api/network.ts';
import { AUDIT } from '../../pve/privileges.ts';
import { splitList } from '../../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { fromNode } from '../gaps.ts';
import type { Inventory } from '../inventory.ts';
import { describeEdits, type RunningInterface, readRunningInterfaces } from '../running-network.ts';
import { type Attachment, parentOf } from './ends.ts';

/** The Ethernet network that an attachment is in. */
export interface Segment {
  node: string;
  /** A bridge or port, or a VNet that is not a VLAN of a bridge. */
  device: string;
  vlan?: number;
  /** It is a VNet that tunnels between the nodes, and so meets no bridge. */
  isTunnel?: boolean;
  /** Why it ends at its node. */
  confinement?: string;
  /** Why it is not known how far it reaches. */
  doubt?: string;
  /** Guests on one node cannot reach each other in it. */
  isolatesPorts?: boolean;
}

/** Whether a list such as `2 100-200` or `10;20-30` holds a VLAN. */
export function holdsVlan(list: string, vlan: number): boolean {
  return splitList(list).some((item) => {
    const [first = 0, last = first] = item.split('-').map(Number);
    return first <= vlan && vlan <= last;
  });
}

function segmentOnNode(node: string, row: RunningInterface, rows: readonly NodeInterface[], tag?: number): Segment {
  const { iface: device, bridge_vlan_aware: isAware, bridge_vids: carried } = row;
  if (row.edited?.includes('bridging')) return { node, device, vlan: tag, doubt: describeEdits(node) };
  const vlan = isAware && tag === 1 ? undefined : tag;
  if (!/bridge/i.test(row.type)) return { node, device, vlan };
  const ports = splitList(row.bridge_ports ?? row.ovs_ports).filter(
    (port) => port !== 'none' && rows.find(({ iface }) => iface === port)?.type !== 'OVSIntPort',
  );
  const [port] = ports;
  if (!port) return { node, device, vlan, confinement: `${device} on ${node} has no bridge port` };
  if (vlan && isAware && carried && !holdsVlan(carried, vlan))
    return { node, device, vlan, confinement: `the bridge-vids of ${device} on ${node} leave VLAN ${vlan} out` };
  // A port such as eno1.30 tags all that leaves the bridge.
  return { node, device, vlan: vlan ?? (ports.length === 1 ? parentOf(port, rows).tag : undefined) };
}

/** Reads the nodes' interfaces and the SDN, each at most once. */
export class Networks {
  readonly #interfaces = new Map<string, Promise<RunningInterface[] | Failure>>();
  #sdn?: Promise<[Vnet[], Zone[]] | Failure>;

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
  ) {}

  interfacesOf(node: string): Promise<RunningInterface[] | Failure> {
    const read = (): Promise<RunningInterface[]> => readRunningInterfaces(this.context.api, node);
    const rows = this.#interfaces.get(node) ?? fromNode(this.inventory, node, read);
    this.#interfaces.set(node, rows);
    return rows;
  }

  async segmentOf(node: string, { device = '', tag }: Attachment): Promise<Segment> {
    const unread = (why: string): Segment => ({
      node,
      device,
      vlan: tag,
      doubt: `${device || 'the network'} on ${node} could not be read: ${why}`,
    });
    const rows = await this.interfacesOf(node);
    if (rows instanceof Failure) return unread(rows.message);
    const row = rows.find(({ iface }) => iface === device);
    if (row) return segmentOnNode(node, row, rows, tag);

    const { api } = this.context;
    const sdn = await (this.#sdn ??= attempt(
      Promise.all([getVnets(api, OPTIONAL_READ_MS, { running: true }), getRunningZones(api, OPTIONAL_READ_MS)]),
    ));
    if (sdn instanceof Failure) return unread(sdn.message);
    const vnet = sdn[0].find((each) => each.vnet === device);
    const zone = sdn[1].find((each) => each.zone === vnet?.zone);
    if (!vnet || !zone)
      return unread(`it is not listed, so it is gone, not applied yet, or hidden without ${AUDIT.bridge}.`);
    const common = { node, device, vlan: tag, isolatesPorts: vnet['isolate-ports'] };
    if (zone.type === 'simple')
      return { ...common, confinement: `${device} is in the simple zone ${zone.zone}, which does not span nodes` };
    const bridge = rows.find(({ iface }) => iface === zone.bridge);
    if (zone.type !== 'vlan' || tag) return { ...common, isTunnel: true };
    if (!bridge) return unread(`its bridge ${zone.bridge} is gone, or hidden without ${AUDIT.bridge}.`);
    return { ...segmentOnNode(node, bridge, rows, vnet.tag), isolatesPorts: common.isolatesPorts };
  }
}
