import type { SimGuest, SimScreen } from './guest.ts';
import { parseProperties } from './property-string.ts';
import { disksOf } from './volumes.ts';

/** The times since the start at which "Press any key to boot from CD or DVD" comes and goes. */
const PROMPT_MS = [4000, 9000] as const;

export type InstallerStage = 'firmware' | 'prompt' | 'setup' | 'nothing to boot';

const COLOURS: Record<InstallerStage, number> = {
  firmware: 0x000000,
  prompt: 0x101010,
  setup: 0x180052,
  'nothing to boot': 0x202020,
};

function bootsWindowsCd({ config, hasEmptyDisks }: SimGuest): boolean {
  const order = (parseProperties(config.boot).order ?? '').split(';');
  const cd = disksOf(config).find(({ key, role }) => role === 'cdrom' && order.includes(key));
  return Boolean(hasEmptyDisks) && config.bios === 'ovmf' && /\/(?!virtio).*(win|server_eval)/i.test(cd?.volid ?? '');
}

/** How far a VM has come that boots a Windows CD by UEFI. Other guests have no stage. */
export function installerStage(guest: SimGuest, now: number): InstallerStage | undefined {
  if (guest.state === 'stopped' || !bootsWindowsCd(guest)) return undefined;
  if (guest.boot.answeredPrompt) return 'setup';
  const age = now - guest.boot.at;
  return age < PROMPT_MS[0] ? 'firmware' : age < PROMPT_MS[1] ? 'prompt' : 'nothing to boot';
}

export function pressKey(guest: SimGuest, key: string, now: number): void {
  guest.typed.push(key);
  if (installerStage(guest, now) === 'prompt') guest.boot.answeredPrompt = true;
}

/** Each stage has a colour of its own, and setup has its window in the middle. */
export function installerScreen(guest: SimGuest, now: number): SimScreen | undefined {
  const stage = installerStage(guest, now);
  const isWindow = (x: number, y: number): boolean =>
    stage === 'setup' && Math.abs(x - 400) < 250 && Math.abs(y - 300) < 180;
  return stage && { width: 800, height: 600, pixel: (x, y) => (isWindow(x, y) ? 0xffffff : COLOURS[stage]) };
}
