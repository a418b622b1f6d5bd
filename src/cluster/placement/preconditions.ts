import { attempt, Failure } from '../../core/errors.ts';
import { isRecord } from '../../core/json.ts';
import { isHaManaged } from '../../guard/ha-affinity.ts';
import { getMigrationCheck, type MigrationCheck } from '../../pve/api/guests.ts';
import { ApiFailure } from '../../pve/errors.ts';
import type { Context } from '../context.ts';
import type { LiveGuest } from '../guest.ts';
import { readVersion } from '../version.ts';

/** Proxmox's own verdict on a guest's migration. */
export interface Preconditions {
  /** Devices and settings that keep it on its node. */
  unmovable: string[];
  /** Mapped devices that move only while it is stopped. */
  offlineOnly: string[];
  /** Local CD images, also those that only a snapshot has. */
  localMedia: string[];
  /** Proxmox's reasons against each node, by kind. */
  against(node: string): [kind: string, items: string[]][];
}

function itemsOf(reasons: unknown): string[] {
  return [reasons]
    .flat()
    .filter(Boolean)
    .map((item) =>
      typeof item === 'string'
        ? item
        : isRecord(item) && typeof item.sid === 'string'
          ? item.sid
          : JSON.stringify(item),
    );
}

/** A container's verdict holds only HA's rules, and early releases of Proxmox VE 9 do not give it. */
async function ask({ api }: Context, guest: LiveGuest): Promise<MigrationCheck> {
  if (guest.type === 'container' && !(isHaManaged(guest) && (await readVersion(api)).major >= 9)) return {};
  const answer = await attempt(getMigrationCheck(api, guest));
  if (!(answer instanceof Failure)) return answer;
  if (guest.type === 'container' && answer instanceof ApiFailure && answer.status === 501) return {};
  throw answer;
}

export async function readPreconditions(context: Context, guest: LiveGuest): Promise<Preconditions> {
  const verdict = await ask(context, guest);
  const allowed = verdict.allowed_nodes ?? verdict['allowed-nodes'];
  const reasons = verdict.not_allowed_nodes ?? verdict['not-allowed-nodes'];
  const mapped = verdict['mapped-resources'] ?? [];
  return {
    unmovable: verdict.local_resources?.filter((key) => !mapped.includes(key)) ?? [],
    offlineOnly: mapped.filter((key) => !verdict['mapped-resource-info']?.[key]?.['live-migration']),
    localMedia:
      verdict.local_disks?.flatMap(({ volid, cdrom }) => (cdrom && !/vm-\d+-cloudinit/.test(volid) ? volid : [])) ?? [],
    against(node) {
      const held = Object.entries(reasons?.[node] ?? {})
        .map(([kind, items]): [string, string[]] => [kind, itemsOf(items)])
        .filter(([, items]) => items.length > 0);
      return held.length === 0 && allowed && !allowed.includes(node)
        ? [['an obstacle', ['Proxmox does not allow this node, and gives no reason']]]
        : held;
    },
  };
}
