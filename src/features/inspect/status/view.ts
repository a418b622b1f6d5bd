import * as z from 'zod';
import type { Policy } from '../../../core/policy.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import type { Block } from '../../../toolkit/blocks.ts';
import { cell, hiddenLine, table } from '../../../toolkit/format.ts';
import { defineView, type Shrunk } from '../../../toolkit/view.ts';
import { type ClusterStatus, clusterStatus } from './status.ts';

function counted(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([state, count]) => (state === 'template' ? plural(count, state) : `${count} ${state}`))
    .join(', ');
}

function healthLine(title: string, state: string | undefined, problems: string[] = []): string {
  return `${title}: ${state ?? 'unknown'}${problems.length > 0 ? `; ${joinFirst(problems)}` : ''}`;
}

const EFFECT_WORDS: Record<string, string> = { exec: 'run commands (exec)', admin: 'administer the cluster (admin)' };

const CONFIRM_WORDS: Record<string, string> = {
  human: "risky changes need the user's own answer in the client",
  auto: 'risky changes need confirmation, from the user if the client can ask',
  repeat: 'risky changes are confirmed by repeating the call',
  off: 'risky changes need no confirmation',
} satisfies Record<Policy['confirm'], string>;

function serverLine({ login, effects, confirm, ...limits }: ClusterStatus['server']): string {
  const settings = Object.entries<unknown>(limits).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}: ${cell(key, value)}`,
  );
  return [
    `this server logs in as ${login}, and by its settings may ${effects.length > 1 ? '' : 'only '}${effects.map((effect) => EFFECT_WORDS[effect] ?? effect).join(', ')}`,
    ...settings,
    ...(confirm ? [`${CONFIRM_WORDS[confirm]} (confirm: ${confirm})`] : []),
  ].join('; ');
}

/** `table` cannot tell these bytes from a container's `swap`, which is in MiB. */
function sizeOf(bytes: number | undefined): string | undefined {
  return bytes === undefined ? undefined : formatSize(bytes);
}

function statusBlocks(status: ClusterStatus): Block[] {
  const { cluster, version = 'of unknown version', quorate, nodes, guests, storages = [], ha, ceph, server } = status;
  const quorum = quorate === undefined ? 'quorum unknown' : quorate ? 'quorate' : 'NO QUORUM';
  return [
    quorate && !cluster
      ? `standalone node, Proxmox VE ${version}`
      : `${cluster ? `cluster ${cluster}, ` : ''}Proxmox VE ${version}, ${quorum}`,
    table(nodes.map((node) => ({ ...node, swap: sizeOf(node.swap), maxswap: sizeOf(node.maxswap) }))),
    `guests: ${counted(guests) || 'none seen'}`,
    storages.length > 0
      ? table(storages.map((row) => ({ ...row, avail: undefined, content: undefined })))
      : 'storage: none seen',
    healthLine('HA', ha && (counted(ha.services) || 'manages no guests'), ha?.problems),
    healthLine('Ceph', ceph?.health, ceph?.problems),
    ...hiddenLine(status.hidden_from_login),
    serverLine(server),
  ];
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

export const view = defineView(clusterStatus, { blocks: statusBlocks, shrink: shrinkStatus });

export const allView = defineView(z.object({ clusters: z.array(clusterStatus) }), {
  blocks: ({ clusters }) => clusters.flatMap((status) => ['', ...statusBlocks(status)]).slice(1),
  shrink({ clusters }, room) {
    const parts = clusters.map((status) => shrinkStatus(status, room));
    return { kept: { clusters: parts.map(({ kept }) => kept) }, note: parts.find(({ note }) => note)?.note };
  },
});
