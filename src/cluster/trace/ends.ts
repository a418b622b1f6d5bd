import { attempt, Failure } from '../../core/errors.ts';
import type { NodeInterface } from '../../pve/api/network.ts';
import { agentEnabled, type GuestConfig, hasCloudInit, macsOf, numbered } from '../../pve/guest-config.ts';
import { parseProperties } from '../../pve/property-string.ts';
import { isTrue } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { type Family, parseNetwork } from '../firewall/addresses.ts';
import { nicsOf } from '../firewall/model.ts';
import { type GuestSummary, label, readConfig } from '../guest.ts';
import { type ReportedAddress, readRankedAddresses } from '../guests/addresses.ts';

/** An interface with one of its addresses, or without any. */
export interface Attachment {
  /** A guest's NIC such as `net0`, or a node's interface. */
  key?: string;
  /** The bridge, VNet or physical port that it is on. */
  device?: string;
  tag?: number;
  /** The VLANs that a guest may tag by itself. */
  trunks?: string;
  isDown?: boolean;
  address?: string;
  /** The address with its prefix. */
  cidr?: string;
  /** The MAC address that it really sends from, if that is known. */
  mac?: string;
  gateway?: string;
}

interface Common {
  label: string;
  attachments: Attachment[];
  /** Set if the end was named by this address. */
  address?: string;
  /** Its settings give it no IPv4 gateway. In IPv6, routers announce themselves. */
  lacksGateway?: boolean;
}

export interface GuestEnd extends Common {
  kind: 'guest';
  guest: GuestSummary & { template?: boolean };
  config: GuestConfig;
  /** What the running guest lists, or why that is not known. */
  reported: readonly ReportedAddress[] | Failure;
}

export interface NodeEnd extends Common {
  kind: 'node';
  node: string;
}

/** An address that is not known to be in the cluster, or a guest or node that could not be read. */
export interface OtherEnd extends Common {
  kind: 'outside' | 'unread';
  /** Why something in the cluster may yet decide at this end. */
  doubt?: string;
}

export type End = GuestEnd | NodeEnd | OtherEnd;

export function nodeOf(end: End): string | undefined {
  return end.kind === 'guest' ? end.guest.node : end.kind === 'node' ? end.node : undefined;
}

export function familyOf(address: string | undefined): Family | undefined {
  return parseNetwork(address ?? '')?.family;
}

export function unreadEnd(name: string, why: Failure): OtherEnd {
  return { kind: 'unread', label: name, attachments: [{}], doubt: `${name} could not be read: ${why.message}` };
}

/** Where Proxmox keeps a NIC's addresses. A VM's count only if cloud-init hands them over. */
function addressSettings({ type }: GuestSummary, config: GuestConfig, key: string): Map<string, string> {
  const text = type === 'container' ? config[key] : hasCloudInit(config) && config[key.replace('net', 'ipconfig')];
  return parseProperties(String(text || ''));
}

function guestAttachments({ guest, config, reported }: Pick<GuestEnd, 'guest' | 'config' | 'reported'>): Attachment[] {
  const nics = nicsOf(config);
  const listed = reported instanceof Failure ? [] : reported;
  return nics.flatMap(({ key, bridge, mac }): Attachment[] => {
    const properties = parseProperties(String(config[key]));
    const settings = addressSettings(guest, config, key);
    const tag = Number(properties.get('tag')) || undefined;
    const trunks = properties.get('trunks');
    const nic = { key, device: bridge, tag, trunks, isDown: isTrue(properties.get('link_down')) };
    const own = listed.filter((each) => each.nic !== undefined && each.nic === mac?.toLowerCase());
    // A bridge or bond in the guest can send through its only NIC under another MAC address.
    const live = own.length === 0 && nics.length === 1 ? listed.filter((each) => each.mac) : own;
    const fixed = ['ip', 'ip6'].flatMap((name) => settings.get(name) ?? []).filter((cidr) => cidr.includes('/'));
    const addresses: Attachment[] =
      reported instanceof Failure || nic.isDown
        ? fixed.map((cidr) => ({ address: cidr.split('/')[0], cidr }))
        : live.map(({ address, prefix, mac: used, name }) => ({
            address,
            cidr: prefix === undefined ? undefined : `${address}/${prefix}`,
            mac: used,
            // The guest's own VLAN interface, on a NIC that passes all tags.
            tag: tag ?? (trunks ? undefined : Number(/(?:\.|^vlan)(\d+)$/.exec(name)?.[1]) || undefined),
          }));
    if (addresses.length === 0) return [nic];
    return addresses.map((each) => ({
      ...nic,
      ...each,
      gateway: settings.get(familyOf(each.address) === 4 ? 'gw' : 'gw6'),
    }));
  });
}

/** True only if Proxmox sets every NIC's IPv4 address, none with a gateway, and the guest has no other address. */
function lacksGateway(guest: GuestSummary, config: GuestConfig, attachments: readonly Attachment[]): boolean {
  const settings = numbered(config, 'net').map(([key]) => addressSettings(guest, config, key));
  const fixed = settings.map((each) => each.get('ip'));
  return (
    settings.every((each) => each.get('ip')?.includes('/') && !each.has('gw')) &&
    attachments.every(({ cidr }) => familyOf(cidr) !== 4 || fixed.includes(cidr))
  );
}

async function readReported(context: Context, guest: GuestSummary, config: GuestConfig): Promise<ReportedAddress[]> {
  if (guest.state !== 'running') throw new Failure('conflict', `it is ${guest.state}.`);
  if (guest.type === 'vm' && !agentEnabled(config)) throw new Failure('conflict', 'its guest agent is not enabled.');
  return readRankedAddresses(context, guest, macsOf(config));
}

export async function readGuestEnd(context: Context, guest: GuestEnd['guest']): Promise<GuestEnd> {
  const config = await readConfig(context, guest);
  const reported = await attempt(readReported(context, guest, config));
  const attachments = guestAttachments({ guest, config, reported });
  const end = { kind: 'guest', label: label(guest), guest, config, reported, attachments } as const;
  return { ...end, lacksGateway: lacksGateway(guest, config, attachments) };
}

/** The device that a node's interface is on, and its VLAN there. */
export function parentOf(name: string, rows: readonly NodeInterface[]): { device: string; tag?: number } {
  const row = rows.find(({ iface }) => iface === name);
  if (row?.ovs_bridge) return { device: row.ovs_bridge, tag: row.ovs_tag };
  const [, parent, number] = /^(?:(.+)\.|vlan)(\d+)$/.exec(name) ?? [];
  const device = row?.['vlan-raw-device'] ?? parent;
  return device ? { device, tag: row?.['vlan-id'] ?? Number(number) } : { device: name };
}

export function nodeEnd(node: string, rows: readonly NodeInterface[], seesBridges: boolean): NodeEnd {
  const attachments = rows.flatMap(({ iface, cidr, cidr6, gateway, gateway6 }) =>
    [
      { cidr, gateway },
      { cidr: cidr6, gateway: gateway6 },
    ].flatMap((each) =>
      each.cidr ? { ...each, ...parentOf(iface, rows), key: iface, address: each.cidr.split('/')[0] } : [],
    ),
  );
  return {
    kind: 'node',
    label: `node ${node}`,
    node,
    attachments: attachments.length > 0 ? attachments : [{}],
    lacksGateway: seesBridges && rows.every(({ gateway, method }) => !gateway && method !== 'dhcp'),
  };
}
