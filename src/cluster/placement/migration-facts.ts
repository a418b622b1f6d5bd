import { attempt, Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { getReplicationJobs } from '../../pve/api/nodes.ts';
import { type Disk, disksOf, type GuestConfig } from '../../pve/guest-config.ts';
import { AUDIT } from '../../pve/privileges.ts';
import type { Context } from '../context.ts';
import { type LiveGuest, label, readConfig, readSnapshots } from '../guest.ts';
import { storageNamed } from '../storage/storage.ts';
import type { MigrationOptions } from './migration-options.ts';
import { type Preconditions, readPreconditions } from './preconditions.ts';

/** A guest, with all that decides where it can go. */
export interface MigrationFacts {
  guest: LiveGuest;
  mode: MigrationOptions['mode'];
  config: GuestConfig;
  disks: Disk[];
  /** The storages of its node that the login may see. */
  here: Storage[];
  /** Its own volumes that are known not to be shared, which a migration copies. */
  local: Disk[];
  /** Storages that it uses and the login may not see. */
  hidden: string[];
  snapshots: string[];
  /** The nodes that its ZFS disks are replicated to. */
  replicas: string[];
  preconditions: Preconditions;
}

async function readReplicas({ api }: Context, { node, vmid }: LiveGuest): Promise<string[]> {
  const jobs = await attempt(getReplicationJobs(api, node));
  return jobs instanceof Failure ? [] : jobs.flatMap(({ guest, target }) => (guest === vmid && target ? target : []));
}

export async function readMigrationFacts(context: Context, guest: LiveGuest, here: Storage[]): Promise<MigrationFacts> {
  const [config, snapshots, preconditions] = await Promise.all([
    readConfig(context, guest),
    readSnapshots(context, guest),
    readPreconditions(context, guest),
  ]);
  const mode = guest.state === 'stopped' ? 'offline' : guest.type === 'vm' ? 'live' : 'restart';
  const disks = disksOf(config);
  const hidden = [...new Set(disks.flatMap(({ storage }) => (storage && !storageNamed(here, storage) ? storage : [])))];
  if (hidden.length > 0) {
    context.warn(
      `whether the disks of ${label(guest)} on ${joinFirst(hidden)} can move is left to Proxmox: checking needs ${AUDIT.storage}.`,
    );
  }
  const local = disks.filter(({ role, storage }) => {
    const from = storageNamed(here, storage);
    return role !== 'cdrom' && from !== undefined && !from.shared;
  });
  return {
    guest,
    mode,
    config,
    disks,
    here,
    local,
    hidden,
    snapshots: snapshots.map(({ name }) => name),
    replicas: mode === 'live' && snapshots.length > 0 && local.length > 0 ? await readReplicas(context, guest) : [],
    preconditions,
  };
}
