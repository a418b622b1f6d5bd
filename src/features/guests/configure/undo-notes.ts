import { type GuestSummary, label } from '../../../cluster/guest.ts';
import type { Identity } from '../../../guard/guest-facts.ts';
import { REDACTED } from '../../../guard/redaction.ts';
import type { Undo } from '../../../jobs/undo-note.ts';
import { parseDisk } from '../../../pve/guest-config.ts';
import { isAllocation } from '../../../pve/volume-id.ts';
import { type Edit, keysOf } from './edits.ts';
import { dropsSecret } from './hidden-notes.ts';
import { mayChangeBootOrder } from './outcome.ts';
import type { Settings } from './settings.ts';

interface Applied {
  guest: GuestSummary;
  identity: Identity;
  edits: Edit[];
  before: Settings;
  after: Settings;
}

/** How to revert what was applied: one note for all that can be, and one for each thing that cannot. */
export function undoNotes({ guest, identity, edits, before, after }: Applied): [key: string, undo: Undo][] {
  const lost: string[] = [];
  const set: Record<string, string> = {};
  const unset: string[] = [];
  const move: Record<string, string> = {};
  const formats: Record<string, string> = {};
  const detached: string[] = [];
  const unused = Object.entries(after).flatMap(([key, value]) => (key.startsWith('unused') ? value : []));
  const reshaped = edits.flatMap((step) => ('disk' in step ? step.disk : []));

  const revert = (key: string, given?: string | null): void => {
    const old = before[key];
    const [was, is] = [parseDisk(key, old ?? ''), parseDisk(key, after[key] ?? '')];
    // The guard puts back the secrets of lines that an edit of the notes left in place.
    const keptSecrets = key === 'description' && typeof given === 'string' && !dropsSecret(old, given);
    if ((old?.includes(REDACTED) && !keptSecrets) || (old === undefined && after[key] === REDACTED))
      lost.push(`the change of ${key}, whose value is secret and was not kept`);
    else if (old && was?.role === 'unused') lost.push(`the deletion of the disk ${key}`);
    else if (old && was?.role === 'cloudinit' && was.volume !== is?.volume) set[key] = `${was.storage}:cloudinit`;
    else if (reshaped.includes(key)) lost.push(`the change of ${key}'s options, as the disk itself changed too`);
    else if (old === undefined) unset.push(key);
    else set[key] = old;
    if (was && key in set && unused.includes(was.volume)) detached.push(was.volume);
    if (key === 'ha' && after.ha === undefined)
      lost.push('the loss of its HA options other than the state, such as its group, limits and rules');
    if (is?.role === 'data' && isAllocation(parseDisk(key, given ?? '')?.volume ?? '')) {
      lost.push(`the making of ${is.volume}, which is only detached: unset its unusedN key to delete it`);
    }
  };
  const moveBack = (key: string): void => {
    const { storage = '', volume = '' } = parseDisk(key, before[key] ?? '') ?? {};
    const format = /\.(qcow2|vmdk)$/.exec(volume)?.[1];
    move[key] = storage;
    if (format) formats[key] = format;
  };
  if (
    before.boot !== after.boot &&
    'boot' in before &&
    mayChangeBootOrder(edits) &&
    !edits.flatMap(keysOf).includes('boot')
  )
    revert('boot');
  for (const step of edits) {
    if (step.kind === 'resize') lost.push(`the resize of ${step.disk}: Proxmox cannot shrink a disk`);
    else if (step.kind === 'template') lost.push('the conversion to a template: make a full clone of it instead');
    else if (step.kind === 'move') moveBack(step.disk);
    else for (const key of keysOf(step)) revert(key, step.kind === 'config' ? step.set[key] : undefined);
  }

  const keys = [...Object.keys(set), ...unset, ...Object.keys(move)];
  // A redacted secret that the undo would remove may have changed, which only the config's digest shows.
  if (keys.some((key) => dropsSecret(after[key], set[key]))) keys.push('digest');
  const settings = Object.fromEntries(keys.map((key) => [key, after[key] ?? null]));
  const back: Undo = {
    vmid: guest.vmid,
    identity,
    by: 'configure',
    args: { set, unset, move, formats, exact: true },
    left: { settings, detached },
  };
  const cannot = lost.map((what, index): [string, Undo] => [
    `lost/${index}`,
    { cannot: `for ${label(guest)}, ${what}` },
  ]);
  return keys.length > 0 ? [['configure', back], ...cannot] : cannot;
}
