import { some } from '../../core/text.ts';
import { type ClusterStatus, clusterStatus, readStatus } from '../../ops/status.ts';
import { defineReading } from '../definition.ts';
import { cell, table } from '../format.ts';
import { identifier } from '../parameters.ts';
import { defineView } from '../view.ts';

function counted(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([state, count]) => `${count} ${state}`)
    .join(', ');
}

function healthLine(title: string, state: string | undefined, problems: string[] = []): string {
  return `${title}: ${state ?? 'unknown'}${problems.length > 0 ? `; ${some(problems)}` : ''}`;
}

function serverLine({ login, effects, ...limits }: ClusterStatus['server']): string {
  const settings = Object.entries<unknown>(limits).flatMap(([key, value]) =>
    value === undefined ? [] : `${key} ${cell(key, value)}`,
  );
  return [`this server (${login}) may ${effects.length > 1 ? '' : 'only '}${effects.join(', ')}`, ...settings].join(
    '; ',
  );
}

const view = defineView(clusterStatus, {
  text({ cluster, version = 'of unknown version', quorate, nodes, guests, storages = [], ha, ceph, server }) {
    const quorum = quorate === undefined ? 'quorum unknown' : quorate ? 'quorate' : 'NO QUORUM';
    return [
      `${cluster ? `cluster ${cluster}, ` : ''}Proxmox VE ${version}, ${quorum}`,
      table(nodes),
      `guests: ${counted(guests) || 'none seen'}`,
      storages.length > 0
        ? table(storages.map((row) => ({ ...row, avail: undefined, content: undefined })))
        : 'storage: none seen',
      healthLine('HA', ha && (counted(ha.services) || 'no guests'), ha?.problems),
      healthLine('Ceph', ceph?.health, ceph?.problems),
      serverLine(server),
    ].join('\n');
  },
  shrink(status, room) {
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
  },
});

export const statusTool = defineReading({
  name: 'pve_status',
  title: 'Show cluster or node status',
  description:
    'Start here: version, quorum, node load, storage, HA, Ceph, updates and what this server may do. For guests use pve_list. Needs Sys.Audit.',
  parameters: { node: identifier('One node in depth') },
  read: async ({ node }, call) => ({ fields: await readStatus(call, node) }),
  view,
});
