import type { Clock } from '../core/clock.ts';

export interface Progress {
  progress: number;
  /** 100, once a percentage is known. */
  total?: number;
  message: string;
}

const REPEAT_AFTER_MS = 5000;
const KEEP_ALIVE_MS = 20_000;

/** MCP wants values that only rise, whereas a job's tasks each count from 0, or not at all. */
export function risingProgress(
  clock: Clock,
  send: (progress: Progress) => void,
): (doing: string, percent?: number) => void {
  let last = { progress: 0, total: undefined as number | undefined, message: '', at: 0 };
  return (doing, percent) => {
    const message = percent === undefined ? doing : `${doing}: ${Math.round(percent)}%`;
    if (!doing) return;
    if (message === last.message && clock.now() - last.at < REPEAT_AFTER_MS) return;
    const creep = last.progress + (100 - last.progress) / 1000;
    last = {
      progress: Math.max(creep, Math.min(99, percent ?? 0)),
      total: percent === undefined ? last.total : 100,
      message,
      at: clock.now(),
    };
    send({ progress: last.progress, total: last.total, message });
  };
}

/** Repeats the last progress until `until` aborts, since planning and slow reads report none of their own. */
export function keptAlive(
  clock: Clock,
  report: (doing: string, percent?: number) => void,
  until: AbortSignal,
): (doing: string, percent?: number) => void {
  let last: Parameters<typeof report> = ['waiting for Proxmox'];
  const repeat = async (): Promise<never> => {
    for (;;) {
      await clock.sleep(KEEP_ALIVE_MS, until);
      report(...last);
    }
  };
  // It ends by the abort.
  repeat().catch(() => {});
  return (doing, percent) => {
    if (doing) last = [doing, percent];
    report(doing, percent);
  };
}
