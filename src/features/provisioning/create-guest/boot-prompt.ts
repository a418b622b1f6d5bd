import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, label } from '../../../cluster/guest.ts';
import { requireOnNewGuest } from '../../../cluster/new-guest.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { slot } from '../../../jobs/slot.ts';
import { sendKeyRequest } from '../../../pve/api/console.ts';
import { disksOf, isWindows } from '../../../pve/guest-config.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import { PRIVILEGES } from './privileges.ts';

/** Enter or Space would go on to press the installer's buttons, and Escape opens the firmware's menu. */
const KEY = 'up';
/** The prompt comes once the firmware is up, which takes a varying time, and stays for a few seconds. */
const PRESS_FOR_MS = 20_000;
const PRESS_EVERY_MS = 1000;

const PROMPT = 'the Windows installer boots only if a key is pressed within seconds of the start';
const BY_HAND = "Open the VM's console in the web interface, reset the VM, and press one.";

/** When the start was asked for, by our clock. */
const STARTING = slot('prompt/since', z.number());
/** Why a key may have been missed, or null. */
const PRESSED = slot('prompt/pressed', z.string().nullable());

/** Whether a new VM has only empty disks, and boots a Windows CD by UEFI. With a BIOS, that CD does not ask. */
export function asksForKey(settings: Record<string, string>): boolean {
  const order = parseProperties(settings.boot ?? '').get('order') ?? '';
  return (
    isWindows(settings) &&
    settings.bios === 'ovmf' &&
    disksOf(settings).some(({ key, role, storage }) => role === 'cdrom' && storage && order.split(';').includes(key)) &&
    !Object.values(settings).some((value) => value.includes('import-from='))
  );
}

/** The step that presses the key after `before`. If it cannot be taken, a warning says so instead. */
export async function planKeyPress(
  context: Context,
  guest: GuestSummary,
  { pool, start }: { pool?: string; start: boolean },
  before: readonly PlanStep[],
): Promise<PlanStep | undefined> {
  if (!start) {
    context.warn(`${PROMPT}. This call does that only with start; later, have the VM's console open when it starts.`);
    return undefined;
  }
  const { vmid } = guest;
  const request = sendKeyRequest(guest, KEY);
  const check = async (): Promise<void> => {
    await requireOnNewGuest(context, { vmid, pool }, PRIVILEGES.bootPrompt.guest);
    await context.api.approve([...before.flatMap((step) => step.request ?? []), request]);
  };
  const refusal = await attempt(check());
  if (!(refusal instanceof Failure)) {
    const action = `press the ${KEY} arrow key in ${label(guest)} for ${PRESS_FOR_MS / 1000} s, so that the installer boots`;
    return { vmid, action, request };
  }
  if (refusal.code !== 'forbidden' && refusal.code !== 'denied') throw refusal;
  context.warn(`${PROMPT}, and this call cannot press one. ${BY_HAND} The reason: ${refusal.message}`);
  return undefined;
}

async function press(job: Job, guest: GuestSummary): Promise<string | null> {
  job.progress(`pressing a key in ${label(guest)}, so that the installer boots`);
  const end = job.clock.now() + PRESS_FOR_MS;
  let problem: string | null = null;
  while (job.clock.now() < end) {
    // A second press does no harm, so a lost reply needs no tracing.
    const sent = await attempt(job.api.send(sendKeyRequest(guest, KEY)));
    if (sent instanceof Failure) problem = sent.message;
    if (sent instanceof Failure && !/^(unreachable|outcome_unknown)$/.test(sent.code)) break;
    await job.clock.sleep(PRESS_EVERY_MS, job.signal);
  }
  return problem;
}

/** Starts the VM and presses the key. A resumed job presses none, since someone may be using the VM by then. */
export async function startAndPressKey(
  job: Job,
  guest: GuestSummary,
  start: () => Promise<GuestSummary>,
): Promise<GuestSummary> {
  const wasInterrupted = job.recall(STARTING) !== undefined;
  if (!wasInterrupted) {
    job.stopIfObserving();
    job.remember(STARTING, job.clock.now());
  }
  const started = await start();
  const problem = await once(job, PRESSED, async () =>
    wasInterrupted ? 'the server stopped meanwhile.' : press(job, started),
  );
  if (problem)
    job.warn(
      `${PROMPT}, and that may not have happened in ${label(guest)}: ${problem} Look with pve_console. If it found nothing to boot: ${BY_HAND}`,
    );
  return started;
}
