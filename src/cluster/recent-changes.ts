import type { Clock } from '../core/clock.ts';
import type { StateFolder } from '../core/state-folder.ts';
import type { GuestAddress } from '../pve/request.ts';

/** This covers Proxmox's status cycle of 10 s and its caches, with a margin for a busy node. */
const STALE_FOR_MS = 30_000;

type Place = Pick<GuestAddress, 'node' | 'type'>;

/** Records where we changed guests too recently for `/cluster/resources` to show it. All processes share it. */
export interface RecentChanges {
  mark(place: Place): void;
  has(place: Place): boolean;
}

export function recentChanges(state: StateFolder, clock: Clock): RecentChanges {
  return {
    mark: (place) => state.write(fileOf(place), String(clock.now())),
    has: (place) => clock.now() - Number(state.read(fileOf(place)) ?? -Infinity) < STALE_FOR_MS,
  };
}

function fileOf({ node, type }: Place): string {
  return `recent/${type}-${encodeURIComponent(node)}`;
}
