import { attempt, Failure } from '../core/errors.ts';
import { getNodeNetwork, type NodeInterface } from '../pve/api/network.ts';
import type { Reader } from '../pve/api/reader.ts';

const ASPECTS = {
  addresses: /^(address|netmask|gateway|vlan[-_](id|raw[-_]device)|ovs_(bridge|options))$/,
  bridging: /^(bridge[-_](ports|vids|vlan[-_]aware)|ovs_ports)$/,
};

export type Aspect = keyof typeof ASPECTS;

export interface RunningInterface extends NodeInterface {
  /** What an unapplied edit may have changed in this row, so that the setting in force is not known. */
  edited?: Aspect[];
}

interface Edit {
  /** Absent if the diff does not show which interface the line belongs to. */
  iface?: string;
  option: string;
}

/** Reads a unified diff of the interfaces file. */
export function parseEdits(diff: string): { edits: Edit[]; added: Set<string>; dropped: Set<string> } {
  const edits: Edit[] = [];
  const added = new Set<string>();
  const dropped = new Set<string>();
  let before: string | undefined;
  let after: string | undefined;
  for (const line of diff.split('\n')) {
    if (line.startsWith('@@')) before = after = undefined;
    const [, sign, option, name] = /^([-+ ])\s*([a-z][\w-]*)\s+(\S+)/.exec(line) ?? [];
    if (!option || !name) continue;
    if (option === 'iface') {
      if (sign !== '+') before = name;
      if (sign !== '-') after = name;
      if (sign === '+') added.add(name);
      if (sign === '-') dropped.add(name);
      continue;
    }
    // An unchanged line has moved if the header above it has changed.
    const hasMoved = sign === ' ' && before !== after;
    if (sign === '-' || hasMoved) edits.push({ iface: before, option });
    if (sign === '+' || hasMoved) edits.push({ iface: after, option });
  }
  return { edits, added, dropped };
}

/** Proxmox lists a node's interfaces as they will be once its edits are applied. This marks what may differ until then. */
export async function readRunningInterfaces(api: Reader, node: string): Promise<RunningInterface[]> {
  const { data: rows, changes } = await getNodeNetwork(api, node);
  if (!changes) return rows;
  const { edits, added } = parseEdits(changes);
  const removed = new Set(
    edits.flatMap(({ iface }) => (iface && !rows.some((row) => row.iface === iface) ? iface : [])),
  );
  const editedOn = (name: string): Aspect[] =>
    (['addresses', 'bridging'] as const).filter((aspect) =>
      edits.some(({ iface = name, option }) => iface === name && ASPECTS[aspect].test(option)),
    );
  return [
    ...rows.filter(({ iface, active }) => active || !added.has(iface)),
    ...[...removed].map((iface) => ({ iface, type: 'unknown' })),
  ].map((row) => ({ ...row, edited: editedOn(row.iface) }));
}

export interface NodeBridges {
  /** The bridges and VNets that exist now, and are to stay. */
  bridges: NodeInterface[];
  /** Why a bridge that an unapplied edit adds or removes is not among them, by its name. */
  unapplied: Map<string, string>;
  /** Those of them that are added, and so do not exist yet. */
  unmade: Map<string, string>;
}

export async function readBridges(api: Reader, node: string, withinMs?: number): Promise<NodeBridges> {
  const { data: rows, changes = '' } = await getNodeNetwork(api, node, { type: 'any_bridge' }, withinMs);
  const { added, dropped } = parseEdits(changes);
  const unmade = new Map<string, string>();
  for (const { iface, active } of rows)
    if (!active && added.has(iface))
      unmade.set(iface, `the bridge ${iface} does not exist on ${node} until its network edits are applied`);
  const unapplied = new Map(unmade);
  for (const iface of dropped)
    if (!added.has(iface) && !rows.some((row) => row.iface === iface))
      unapplied.set(iface, `${node} has network edits that remove ${iface} once they are applied`);
  return { bridges: rows.filter(({ iface }) => !unapplied.has(iface)), unapplied, unmade };
}

/** The node's interfaces, or `undefined` if the addresses in force cannot be known. */
export async function readAddressesInForce(api: Reader, node: string): Promise<RunningInterface[] | undefined> {
  const rows = await attempt(readRunningInterfaces(api, node));
  return rows instanceof Failure || rows.some(({ edited }) => edited?.includes('addresses')) ? undefined : rows;
}

export function describeEdits(node: string): string {
  return `${node} has network edits that are not applied, and Proxmox lists only those, not the settings in force. Apply or revert them.`;
}
