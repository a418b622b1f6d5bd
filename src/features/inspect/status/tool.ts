import * as z from 'zod';
import { joinFirst } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { type Call, defineReading } from '../../../toolkit/definition.ts';
import { eachCluster } from '../../../toolkit/each-cluster.ts';
import { cell, table } from '../../../toolkit/format.ts';
import { identifier } from '../../../toolkit/parameters.ts';
import { defineView, type Shrunk } from '../../../toolkit/view.ts';
import { type ClusterStatus, clusterStatus, readStatus } from './status.ts';

function counted(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([state, count]) => `${count} ${state}`)
    .join(', ');
}

function healthLine(title: string, state: string | undefined, problems: string[] = []): string {
  return `${title}: ${state ?? 'unknown'}${problems.length > 0 ? `; ${joinFirst(problems)}` : ''}`;
}

function serverLine({ login, effects, ...limits }: ClusterStatus['server']): string {
  const settings = Object.entries<unknown>(limits).flatMap(([key, value]) =>
    value === undefined ? [] : `${key} ${cell(key, value)}`,
  );
  return [`this server (${login}) may ${effects.length > 1 ? '' : 'only '}${effects.join(', ')}`, ...settings].join(
    '; ',
  );
}

/** `table` cannot tell these bytes from a container's `swap`, which is in MiB. */
function sizeOf(bytes: number | undefined): string | undefined {
  return bytes === undefined ? undefined : formatSize(bytes);
}

function statusText(status: ClusterStatus): string {
  const { cluster, version = 'of unknown version', quorate, nodes, guests, storages = [], ha, ceph, server } = status;
  const quorum = quorate === undefined ? 'quorum unknown' : quorate ? 'quorate' : 'NO QUORUM';
  return [
    `${cluster ? `cluster ${cluster}, ` : ''}Proxmox VE ${version}, ${quorum}`,
    table(nodes.map((node) => ({ ...node, swap: sizeOf(node.swap), maxswap: sizeOf(node.maxswap) }))),
    `guests: ${counted(guests) || 'none seen'}`,
    storages.length > 0
      ? table(storages.map((row) => ({ ...row, avail: undefined, content: undefined })))
      : 'storage: none seen',
    healthLine('HA', ha && (counted(ha.services) || 'no guests'), ha?.problems),
    healthLine('Ceph', ceph?.health, ceph?.problems),
    serverLine(server),
  ].join('\n');
}

function shrinkStatus<Status extends ClusterStatus>(status: Status, room: number): Shrunk<Status> {
  const { storages, ha } = status;
  if (room >= Math.max(storages?.length ?? 0, ha?.problems.length ?? 0)) return { kept: status };
  return {
    kept: {
      ...status,
      storages: storages?.slice(0, room),
      ha: ha && { ...ha, problems: ha.problems.slice(0, room) },
    },
    note: `only the ${room} fullest storages and first HA problems fit. pve_list has all storages, and guests with their HA state.`,
  };
}

const view = defineView(clusterStatus, { text: statusText, shrink: shrinkStatus });

const allView = defineView(z.object({ clusters: z.array(clusterStatus) }), {
  text: ({ clusters }) => clusters.map(statusText).join('\n\n'),
  shrink({ clusters }, room) {
    const parts = clusters.map((status) => shrinkStatus(status, room));
    return { kept: { clusters: parts.map(({ kept }) => kept) }, note: parts.find(({ note }) => note)?.note };
  },
});

/** Among several, a cluster goes by the name that calls give it. */
async function read(call: Call, node?: string): Promise<ClusterStatus> {
  return { ...(await readStatus(call, node)), ...(call.cluster && { cluster: call.cluster }) };
}

export const statusTool = defineReading({
  name: 'pve_status',
  title: 'Show cluster or node status',
  description:
    'Start here: version, quorum, node load, storage, HA, Ceph, updates and what this server may do. For guests use pve_list. Needs Sys.Audit.',
  parameters: { node: identifier('One node in depth') },
  read: async ({ node }, call) => ({ fields: await read(call, node) }),
  everywhere: {
    without: 'Default all',
    view: allView,
    read: async ({ node }, calls) => ({
      clusters: [...(await eachCluster(calls, (call) => read(call, node))).values()],
    }),
  },
  view,
});
