import { isSameSetting, isStoredAs } from '../../../cluster/guests/setting-values.ts';
import { formatSize } from '../../../core/units.ts';
import { DISK_KEY, parseDisk } from '../../../pve/guest-config.ts';
import { isTrue } from '../../../pve/values.ts';
import { isAllocation } from '../../../pve/volume-id.ts';
import { type Edit, exactSize, keysOf } from './edits.ts';
import type { Settings } from './settings.ts';

type ConfigEdit = Extract<Edit, { kind: 'config' }>;

/** For a secret, only its presence can be checked. */
function holds({ set }: ConfigEdit, key: string, now: string | undefined): boolean {
  const sent = set[key];
  if (sent === undefined) return now === undefined;
  return now !== undefined && (sent === null || isStoredAs(key, sent, now));
}

export function holdsAll(step: ConfigEdit, now: Settings): boolean {
  return keysOf(step).every((key) => holds(step, key, now[key]));
}

/** Whether the guest has the values that this edit writes, and not just any new ones. */
export function isApplied(step: Edit, before: Settings, now: Settings): boolean {
  switch (step.kind) {
    case 'config':
      return holdsAll(step, now) && keysOf(step).some((key) => !isSameSetting(key, before[key], now[key]));
    case 'resize':
      return parseDisk(step.disk, now[step.disk] ?? '')?.bytes === step.bytes;
    case 'move': {
      const [was, is] = [before, now].map((settings) => parseDisk(step.disk, settings[step.disk] ?? ''));
      return is?.storage === step.storage && is.volume !== was?.volume;
    }
    case 'template':
      return isTrue(now.template);
    default:
      return now[step.kind] === step.to;
  }
}

/**
 * Proxmox saves a VM's keys one by one, so a write that fails midway has outdated its own digest. This gives the edit
 * that finishes it, unless nothing of it was saved or someone else has changed one of its keys.
 */
export function continued(step: ConfigEdit, before: Settings, now: Settings): ConfigEdit {
  const saved = keysOf(step).filter((key) => !isSameSetting(key, before[key], now[key]));
  if (saved.length === 0 || !saved.every((key) => holds(step, key, now[key]))) return step;
  // A disk that was made already must not be made again.
  const made = saved.filter((key) => isAllocation(parseDisk(key, step.set[key] ?? '')?.volume ?? ''));
  const disks = Object.fromEntries(made.map((key) => [key, now[key] ?? null]));
  return { ...step, digest: now.digest, set: { ...step.set, ...disks } };
}

/** Says how the disk, pool or HA state differs from what the plan saw. A config write is protected by its digest. */
export function driftOf(step: Edit, before: Settings, now: Settings): string | undefined {
  if (step.kind === 'config' || step.kind === 'template') return undefined;
  if (!('disk' in step))
    return now[step.kind] === step.from ? undefined : `its ${step.kind} is now ${now[step.kind] ?? 'none'}`;
  const [was, is] = [before, now].map((settings) => parseDisk(step.disk, settings[step.disk] ?? ''));
  if (is?.volume !== was?.volume) return `${step.disk} is now ${is?.volume || 'gone'}`;
  const isResized = step.kind === 'resize' && is?.bytes !== was?.bytes;
  return isResized ? `${step.disk} is now ${formatSize(is?.bytes ?? 0)}` : undefined;
}

/** Proxmox edits the boot order by itself when a device comes or goes. */
export function mayChangeBootOrder(edits: readonly Edit[]): boolean {
  const keys = edits.flatMap((step) => (step.kind === 'config' ? keysOf(step) : []));
  return keys.some((key) => DISK_KEY.test(key) || /^(net|hostpci|usb)\d+$/.test(key));
}

/** What the edits wrote, for each key that has since been given a third value. */
export function overwritten(edits: readonly Edit[], before: Settings, now: Settings): Settings {
  const reshaped = edits.flatMap((step) => ('disk' in step ? step.disk : []));
  const written = edits.flatMap((step): [string, string | undefined][] => {
    if (step.kind === 'config')
      return keysOf(step)
        .filter((key) => !reshaped.includes(key) && !holds(step, key, now[key]))
        .map((key) => [key, step.set[key] ?? undefined]);
    if (isApplied(step, before, now)) return [];
    if (step.kind === 'resize')
      return [[step.disk, before[step.disk]?.replace(/\bsize=[^,]*/, `size=${exactSize(step.bytes)}`)]];
    return step.kind === 'pool' || step.kind === 'ha' ? [[step.kind, step.to]] : [];
  });
  return Object.fromEntries(written.filter(([key]) => !isSameSetting(key, before[key], now[key])));
}
