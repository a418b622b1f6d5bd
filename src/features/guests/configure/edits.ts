import * as z from 'zod';
import { keepingVariables } from '../../../cluster/guests/variables.ts';
import { Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { updatePoolRequest } from '../../../pve/api/access.ts';
import {
  makeTemplateRequest,
  moveDiskRequest,
  resizeDiskRequest,
  updateConfigRequest,
} from '../../../pve/api/guest-changes.ts';
import { createHaResourceRequest, deleteHaResourceRequest, updateHaResourceRequest } from '../../../pve/api/ha.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';

/** One write of `pve_configure`. */
export const edit = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('config'),
    digest: z.string().optional(),
    /** Null stands for a secret, which is taken from the call's arguments when it is sent. */
    set: z.record(z.string(), z.string().nullable()),
    unset: z.array(z.string()),
    /** It makes disks, which can outlast a request, so it runs as a task. */
    allocates: z.boolean(),
  }),
  z.object({ kind: z.literal('pool'), from: z.string().optional(), to: z.string().optional() }),
  z.object({ kind: z.literal('ha'), from: z.string().optional(), to: z.string().optional() }),
  z.object({ kind: z.literal('resize'), disk: z.string(), bytes: z.number() }),
  z.object({ kind: z.literal('move'), disk: z.string(), storage: z.string(), format: z.string().optional() }),
  z.object({ kind: z.literal('template') }),
]);

export type Edit = z.infer<typeof edit>;

export function keysOf(step: Edit): string[] {
  if (step.kind === 'config') return [...Object.keys(step.set), ...step.unset];
  return ['disk' in step ? step.disk : step.kind];
}

export function wordsFor(step: Edit): string {
  if (step.kind === 'resize') return `grow ${step.disk} to ${formatSize(step.bytes)}`;
  if (step.kind === 'move') return `move ${step.disk} to ${step.storage}${step.format ? ` as ${step.format}` : ''}`;
  return step.kind === 'template' ? 'convert to a template' : `change ${keysOf(step).join(', ')}`;
}

/** The size is always absolute, so that sending it twice cannot grow a disk twice. */
export function exactSize(bytes: number): string {
  const power = [4, 3, 2, 1].find((candidate) => bytes % 1024 ** candidate === 0) ?? 0;
  return `${bytes / 1024 ** power}${['', 'K', 'M', 'G', 'T'][power]}`;
}

/** `digest` binds a resize or move to the config that was read just before. */
export function requestFor(
  guest: GuestAddress,
  step: Edit,
  secret: (key: string) => string,
  digest?: string,
): ApiRequest {
  switch (step.kind) {
    case 'config': {
      const values = Object.fromEntries(Object.entries(step.set).map(([key, value]) => [key, value ?? secret(key)]));
      const params = { ...values, delete: step.unset.join(',') || undefined, digest: step.digest };
      return keepingVariables(updateConfigRequest(guest, params, guest.type === 'vm' && step.allocates));
    }
    case 'pool': {
      const how = step.to === undefined ? { delete: true } : { 'allow-move': step.from !== undefined || undefined };
      return updatePoolRequest({ poolid: step.to ?? step.from, vms: String(guest.vmid), ...how });
    }
    case 'ha':
      if (step.from === undefined) return createHaResourceRequest(guest, { state: step.to });
      return step.to === undefined
        ? deleteHaResourceRequest(guest)
        : updateHaResourceRequest(guest, { state: step.to });
    case 'resize':
      return resizeDiskRequest(guest, { disk: step.disk, size: exactSize(step.bytes), digest });
    case 'move':
      return moveDiskRequest(guest, step.disk, { storage: step.storage, format: step.format, delete: true, digest });
    case 'template':
      return makeTemplateRequest(guest);
  }
}

/** The task types by which a lost reply can be traced. Edits without any are traced by their effect. */
export function taskTypesOf(guest: GuestAddress, step: Edit): string[] | undefined {
  if (step.kind === 'resize') return ['resize'];
  if (step.kind === 'move') return ['qmmove', 'move_volume'];
  return step.kind === 'config' && step.allocates && guest.type === 'vm' ? ['qmconfig'] : undefined;
}

/** The name that the edit gives the guest, unless it only changes the case of its own. */
export function newNameIn(guest: { name?: string }, step: Edit | undefined): string | undefined {
  const name = step?.kind === 'config' ? (step.set.name ?? step.set.hostname) : undefined;
  return name && name.toLowerCase() !== guest.name?.toLowerCase() ? name : undefined;
}

export function haStateOf(given: string, guestState: string): string | undefined {
  const word = given.trim().toLowerCase();
  if (/^(0|false|none|off|)$/.test(word)) return undefined;
  // Joining HA must not start or stop the guest as a side effect.
  if (/^(1|true|on)$/.test(word)) return guestState === 'stopped' ? 'stopped' : 'started';
  if (/^(started|stopped|disabled|ignored)$/.test(word)) return word;
  throw new Failure('invalid_input', `ha is true, false, started, stopped, disabled or ignored, not ${quote(given)}.`);
}
