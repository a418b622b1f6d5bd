import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { identityOf } from '../../guard/guest-facts.ts';
import { REDACTED } from '../../guard/redaction.ts';
import { hasReason } from '../../pve/errors.ts';
import { parseDisk } from '../../pve/guest-config.ts';
import { asText, isTrue } from '../../pve/values.ts';
import { eachGuest, type GuestOperation } from '../each-guest.ts';
import { type GuestSummary, guestSummary, label, readGuest, readPending, refuseLocked, summaryOf } from '../guest.ts';
import type { Job } from '../jobs/job.ts';
import { write } from '../jobs/write.ts';
import type { ApiStep } from '../operation.ts';
import { checkRequest } from '../schema/check.ts';
import { until } from '../until.ts';
import { type Edit, edit, keysOf, requestFor, taskTypesOf, wordsFor } from './edits.ts';
import { isSameSetting } from './merge.ts';
import { type ConfigureInput, planDisks, planSettings, planTemplate, shown } from './plan.ts';
import { readSettings, type Settings } from './settings.ts';
import { undoNotes } from './undo-notes.ts';

export const configureFields = guestSummary.extend({
  changes: z.array(z.object({ key: z.string(), before: z.string().optional(), after: z.string().optional() })),
  pending: z.array(z.string()),
});

export const configureWork = z.object({ edits: z.array(edit), before: z.record(z.string(), z.string().optional()) });

/** Proxmox edits the boot order by itself when a device comes or goes. */
const SIDE_EFFECTS = ['boot'];

type Work = z.infer<typeof configureWork>;

/** Proxmox rewrites what it is given, and hides secrets, so a setting counts as written once it is no longer the old one. */
function isApplied(step: Edit, before: Settings, now: Settings): boolean {
  switch (step.kind) {
    case 'config':
      return (
        now.digest !== step.digest &&
        keysOf(step).some((key) => step.set[key] === null || !isSameSetting(key, before[key], now[key]))
      );
    case 'resize':
      return (parseDisk(step.disk, now[step.disk] ?? '')?.bytes ?? 0) >= step.bytes;
    case 'move':
      return parseDisk(step.disk, now[step.disk] ?? '')?.storage === step.storage;
    case 'template':
      return isTrue(now.template);
    default:
      return now[step.kind] === step.to;
  }
}

export function planSteps(guest: GuestSummary, step: Edit, before: Settings, input: ConfigureInput): ApiStep[] {
  const { vmid } = guest;
  const secret = (key: string): string => asText(input.set?.[key]);
  const request = requestFor(guest, step, secret);
  const line = (key: string, after: string | undefined): ApiStep => {
    const isLost = after === undefined && key.startsWith('unused');
    const action = isLost ? `delete the detached disk ${key} of ${label(guest)}` : `set ${key} of ${label(guest)}`;
    return { vmid, action, before: before[key] ?? 'none', after: after ?? 'none' };
  };
  if (step.kind === 'pool' || step.kind === 'ha') return [{ ...line(step.kind, step.to), request }];
  if (step.kind !== 'config') return [{ vmid, action: `${label(guest)}: ${wordsFor(step)}`, request }];
  const lines = keysOf(step).map((key) => line(key, step.set[key] === null ? shown(key, secret(key)) : step.set[key]));
  // The request goes with the line that loses data, where what is at stake will be shown.
  const carrier = Math.max(
    0,
    lines.findIndex(({ action }) => action.startsWith('delete')),
  );
  return lines.map((each, index) => (index === carrier ? { ...each, request } : each));
}

export async function applyEdit(
  job: Job<ConfigureInput>,
  guest: GuestSummary,
  { before }: Work,
  step: Edit,
): Promise<void> {
  const words = `${label(guest)}: ${wordsFor(step)}`;
  const tookEffect = async (): Promise<boolean> =>
    isApplied(step, before, (await readSettings(job, guest, keysOf(step))).settings);
  const types = taskTypesOf(guest, step);
  const key = `${step.kind}/${keysOf(step)[0]}`;
  const request = () => requestFor(guest, step, (name) => asText(job.input().set?.[name]));
  const outcome = await attempt(
    write(job, key, {
      request,
      at: guest,
      types,
      tookEffect: types ? undefined : tookEffect,
      doing: words,
      did: words,
    }),
  );
  if (hasReason(outcome, /hotplug problem/)) {
    // Despite the error, the config was written.
    job.wrote();
    job.did(words);
    job.warn(`${label(guest)} could not take a change while running, so it waits for a restart: ${outcome.reason}`);
  } else if (outcome instanceof Failure) {
    throw outcome;
  }
  // A config write is answered once it is done. A container becomes a template only after the reply.
  if (
    step.kind === 'config' ||
    (await until(job, async () => (await tookEffect()) || undefined, {
      forMs: step.kind === 'template' ? 120_000 : 5000,
    }))
  )
    return;
  throw new Failure(
    'failed',
    `Proxmox reported success, but the change is not there (${words}). Look at the guest with pve_guest.`,
  );
}

export const configureOne: GuestOperation<ConfigureInput, Work, z.infer<typeof configureFields>> = {
  work: configureWork,

  async plan({ guest }, input, context) {
    const { set, unset, resize, move, template } = input;
    if (!set && !unset && !resize && !move && !template)
      throw new Failure('invalid_input', 'nothing to change. Give set, unset, resize, move or template.');
    refuseLocked(guest);
    const subject = { guest, ...(await readSettings(context, guest, [...Object.keys(set ?? {}), ...(unset ?? [])])) };
    const edits = [
      ...(await planSettings(context, subject, input)),
      ...(await planDisks(context, subject, input)),
      ...(await planTemplate(context, subject, input)),
    ];
    const before = Object.fromEntries(
      [...edits.flatMap(keysOf), ...SIDE_EFFECTS].map((key) => [key, subject.settings[key]]),
    );
    const steps = edits.flatMap((step) => planSteps(guest, step, before, input));
    const configWrite = edits[0]?.kind === 'config' && steps.find(({ request }) => request)?.request;
    if (configWrite) await checkRequest(context, configWrite);
    return {
      work: { edits, before },
      steps: steps.length > 0 ? steps : [{ vmid: guest.vmid, action: `leave ${label(guest)} as it is` }],
    };
  },

  async apply(guest, work, job) {
    const { edits, before } = work;
    const applied: Edit[] = [];
    let failure: Failure | undefined;
    for (const step of edits) {
      failure = (await attempt(applyEdit(job, guest, work, step))) ?? undefined;
      if (failure) break;
      applied.push(step);
    }
    if (failure && applied.length === 0) throw failure;

    const keys = [...new Set(applied.flatMap(keysOf))];
    const read = await attempt(readSettings(job, guest, keys));
    // The step that failed may yet have had its effect, which matters more than this read.
    if (read instanceof Failure) throw failure ?? read;
    const { settings, config } = read;
    for (const [key, undo] of undoNotes({
      guest,
      identity: identityOf(config),
      edits: applied,
      before,
      after: settings,
    }))
      job.undoable(key, undo);
    if (failure) throw failure;

    const isChanged = (key: string): boolean =>
      settings[key] === REDACTED || !isSameSetting(key, before[key], settings[key]);
    for (const key of keys.filter((candidate) => !isChanged(candidate)))
      job.warn(`Proxmox keeps ${key} of ${label(guest)} as ${settings[key] ?? 'unset'}.`);
    if (applied.some(({ kind }) => kind === 'resize') && guest.type === 'vm')
      job.warn('the disk is larger; its partitions and filesystem must still be grown inside the guest.');
    const [now, pending] = await Promise.all([readGuest(job, guest), readPending(job, guest)]);
    return {
      ...summaryOf(now),
      changes: [...new Set([...keys, ...SIDE_EFFECTS])]
        .filter(isChanged)
        .map((key) => ({ key, before: before[key], after: settings[key] })),
      pending: Object.keys(pending).sort(),
    };
  },
};

export const configure = eachGuest(configureOne);
