import type { Holder, SimToken, SimUser } from './access.ts';
import type { Cluster } from './cluster.ts';
import { endLapsedTrial, type FirewallRecord, firewallRecord } from './firewall.ts';
import type { GuestConfig, SimGuest } from './guest.ts';
import { haSettingsOf } from './ha.ts';
import { looseVolumes, ownVolumes } from './inventory.ts';

export interface GuestRecord extends Pick<SimGuest, 'kind' | 'node' | 'state' | 'config' | 'pending' | 'pool'> {
  snapshots: { name: string; description: string; parent?: string; vmstate: boolean; config: GuestConfig }[];
  ha?: GuestConfig;
  firewall: FirewallRecord;
  /** Contents in base64. */
  files: Record<string, string>;
}

/** Everything durable, as plain data. */
export interface SimState {
  guests: Record<number, GuestRecord>;
  /** By volume id, followed by `@node` where the storage is not shared. */
  volumes: Record<string, { size: number; vmid?: number; notes?: string; protected?: boolean }>;
  pools: Record<string, { comment?: string; storages: string[] }>;
  /** Users, groups and tokens, without their secrets. */
  principals: Record<
    string,
    {
      acl: Record<string, string[]>;
      localAcl?: Record<string, string[]>;
      details: GuestConfig;
      privsep?: boolean;
      groups?: string[];
    }
  >;
  /** The privileges of each role that is not built in. */
  roles: Record<string, string[]>;
  nodes: Record<string, { online: boolean }>;
  options: GuestConfig;
  /** The options of the cluster's firewall. */
  firewall: GuestConfig;
  hostFirewalls: { cluster: FirewallRecord; nodes: Record<string, FirewallRecord> };
  backupJobs: Record<string, GuestConfig>;
}

/** Numbers become text, since a config file cannot tell `2048` from `"2048"`. */
function asText<T>(config: Record<string, T>): Record<string, T | string> {
  return mapRecord(Object.entries(config), (value) => (typeof value === 'number' ? String(value) : value));
}

function mapRecord<T, R>(entries: Iterable<[string | number, T]>, convert: (value: T) => R): Record<string, R> {
  return Object.fromEntries([...entries].map(([key, value]) => [key, convert(value)]));
}

function guestRecord(guest: SimGuest): GuestRecord {
  const { kind, node, state, pool } = guest;
  return {
    kind,
    node,
    state,
    pool,
    config: asText(guest.config),
    pending: asText(guest.pending),
    snapshots: guest.snapshots.map(({ name, description, parent, vmstate = false, config }) => ({
      name,
      description,
      parent,
      vmstate,
      config: asText(config),
    })),
    ha: guest.ha ? haSettingsOf(guest) : undefined,
    firewall: firewallRecord(guest),
    files: mapRecord(guest.files, (content) => content.toString('base64')),
  };
}

function principalRecord(holder: Holder & Partial<SimUser & SimToken>): SimState['principals'][string] {
  const { acl, localAcl = {}, details = {}, privsep, groups = [] } = holder;
  return {
    acl,
    details,
    ...(Object.keys(localAcl).length > 0 && { localAcl }),
    ...(privsep !== undefined && { privsep }),
    ...(groups.length > 0 && { groups }),
  };
}

export function stateOf(cluster: Cluster): SimState {
  endLapsedTrial(cluster.firewall, cluster.now());
  const storages = [...cluster.storages.values()];
  const volumes = [...cluster.guestsInOrder().flatMap(ownVolumes), ...storages.flatMap(looseVolumes)].map(
    ({ volid, storage, node, size, vmid, notes, protected: kept }): [string, SimState['volumes'][string]] => [
      node && !cluster.storages.get(storage)?.shared ? `${volid}@${node}` : volid,
      { size, vmid, notes, protected: kept },
    ],
  );
  const pools = [...cluster.pools].map((pool): [string, SimState['pools'][string]] => [
    pool,
    {
      comment: cluster.poolComments.get(pool),
      storages: storages.filter((storage) => storage.pools.includes(pool)).map(({ id }) => id),
    },
  ]);
  return structuredClone({
    guests: mapRecord(cluster.guests, guestRecord),
    volumes: Object.fromEntries(volumes),
    pools: Object.fromEntries(pools),
    principals: Object.fromEntries(cluster.access.holders().map(([, id, holder]) => [id, principalRecord(holder)])),
    roles: Object.fromEntries(cluster.access.customRoles),
    nodes: mapRecord(cluster.nodes, ({ online }) => ({ online })),
    options: cluster.options,
    firewall: cluster.firewall,
    hostFirewalls: { cluster: firewallRecord(cluster), nodes: mapRecord(cluster.nodes, firewallRecord) },
    backupJobs: mapRecord(cluster.backupJobs, asText),
  });
}
