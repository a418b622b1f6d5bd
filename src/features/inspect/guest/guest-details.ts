import * as z from 'zod';
import { findNewestBackups } from '../../../cluster/backups/last-backup.ts';
import { type Context, OPTIONAL_READ_MS } from '../../../cluster/context.ts';
import { isSwitchedOn, nicsOf } from '../../../cluster/firewall/model.ts';
import { orWarn } from '../../../cluster/gaps.ts';
import { guestSummary, type LiveGuest, readConfig, readSnapshots } from '../../../cluster/guest.ts';
import { readAddresses } from '../../../cluster/guests/addresses.ts';
import { readFilesystems } from '../../../cluster/guests/filesystems.ts';
import { findGuest } from '../../../cluster/guests/find-guest.ts';
import { readAllPending } from '../../../cluster/guests/pending.ts';
import { watchingNodes } from '../../../cluster/node-watch.ts';
import { guestFigures, guestRow } from '../../../cluster/survey/guests.ts';
import { HiddenParts } from '../../../cluster/unchecked.ts';
import { formatTime } from '../../../core/units.ts';
import { getOsInfo } from '../../../pve/api/agent.ts';
import { getFirewallOptions } from '../../../pve/api/firewall.ts';
import { agentEnabled, type GuestConfig, macsOf } from '../../../pve/guest-config.ts';

/** A field that could not be read is absent, with a warning or an entry in `hidden_from_login`. An empty list or `none` is a fact. */
export const guestDetails = guestSummary.extend({
  ...guestFigures.shape,
  os: z.string().optional(),
  addresses: z.array(z.string()).optional(),
  filesystems: z.array(z.object({ mount: z.string(), used: z.number(), total: z.number() })).optional(),
  snapshots: z.array(z.object({ name: z.string(), time: z.string().optional() })).optional(),
  last_backup: z.string().optional(),
  firewall: z.string().optional(),
  hidden_from_login: z.array(z.string()).optional(),
  pending: z.record(z.string(), z.string()).optional(),
  config: z.record(z.string(), z.union([z.string(), z.number()])),
});

export type GuestDetails = z.infer<typeof guestDetails>;

/** These config keys are internal bookkeeping, so they are not shown. */
const NOISE = new Set(['digest', 'meta', 'vmgenid', 'smbios1', 'parent']);

/** Rules apply only if the cluster, the guest and the NIC all have the firewall on. */
async function readFirewall({ api }: Context, guest: LiveGuest, config: GuestConfig): Promise<string> {
  const own = await getFirewallOptions(api, { kind: 'guest', guest });
  if (!isSwitchedOn('guest', own)) return 'off for this guest';
  const cluster = await getFirewallOptions(api, { kind: 'cluster' });
  if (!isSwitchedOn('cluster', cluster)) return 'off for the cluster';
  const open = nicsOf(config).filter(({ firewall }) => !firewall);
  return open.length > 0 ? `off on ${open.map(({ key }) => key).join(', ')}` : 'on';
}

async function readLastBackup(context: Context, guest: LiveGuest): Promise<string | undefined> {
  const { newest, gaps = [] } = (await findNewestBackups(context, [guest])).get(guest.vmid) ?? {};
  for (const gap of gaps) context.warn(gap);
  if (newest?.ctime) return formatTime(newest.ctime * 1000);
  return gaps.length === 0 ? 'none' : undefined;
}

export async function readGuestDetails(caller: Context, reference: string): Promise<GuestDetails> {
  const context = watchingNodes(caller);
  const { guest, listed } = await findGuest(context, reference, { toShow: true });
  const config = await readConfig(context, guest);
  const optional = <T>(what: string, read: Promise<T>): Promise<T | undefined> => orWarn(context, what, read);

  const fromInside = async (): Promise<Pick<GuestDetails, 'os' | 'addresses' | 'filesystems'>> => {
    if (guest.state !== 'running') return {};
    if (guest.type === 'container') {
      const { disk: used, maxdisk: total } = guest;
      const filesystems = used === undefined || !total ? undefined : [{ mount: '/', used, total }];
      const addresses = await optional('addresses', readAddresses(context, guest, macsOf(config)));
      return { os: config.ostype?.toString(), filesystems, addresses };
    }
    const all = 'addresses, OS and filesystems';
    if (!agentEnabled(config)) {
      context.warn(`${all} unknown: the guest agent is not enabled.`);
      return {};
    }
    // The agent is queried serially, since each unanswered query blocks one of the node's three API workers.
    const addresses = await optional(all, readAddresses(context, guest, macsOf(config)));
    if (!addresses) return {};
    const os = await optional('OS', getOsInfo(context.api, guest, OPTIONAL_READ_MS));
    return {
      addresses,
      os: os?.['pretty-name'] ?? os?.name,
      filesystems: await optional('filesystems', readFilesystems(context, guest)),
    };
  };

  const hidden = new HiddenParts();
  const [inside, snapshots, pending, firewall, last_backup] = await Promise.all([
    fromInside(),
    optional('snapshots', readSnapshots(context, guest)),
    optional('pending changes', readAllPending(context, guest, config)),
    optional('firewall', hidden.unless("the cluster's firewall", readFirewall(context, guest, config))),
    optional('last backup', readLastBackup(context, guest)),
  ]);
  return {
    ...guestRow({
      ...listed,
      name: guest.name,
      state: guest.state,
      template: guest.template,
      lock: guest.lock,
      ha: guest.ha,
      figures: guest,
    }),
    ...inside,
    snapshots: snapshots?.map(({ name, snaptime }) => ({
      name,
      time: snaptime ? formatTime(snaptime * 1000) : undefined,
    })),
    last_backup,
    firewall,
    hidden_from_login: hidden.list(),
    pending,
    config: Object.fromEntries(
      Object.entries(config)
        .filter(([key]) => !NOISE.has(key))
        .sort(([a], [b]) => a.localeCompare(b)),
    ),
  };
}
