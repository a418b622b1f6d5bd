import type { SimGuest } from './guest.ts';

const CYCLE_MS = 10_000;
export const REPORT_LIFETIME_MS = 300_000;

/** A guest as its node last reported it. */
export interface Report
  extends Pick<SimGuest, 'vmid' | 'kind' | 'state' | 'config' | 'load' | 'filesystemUse' | 'pausedAs'> {
  bootedAt: number;
  at: number;
}

export function reportOn(guest: SimGuest, at: number): Report {
  const { vmid, kind, state, config, boot, load, filesystemUse, pausedAs } = guest;
  return {
    vmid,
    kind,
    state,
    load,
    filesystemUse,
    pausedAs,
    config: { ...config },
    bootedAt: boot.processStartedAt,
    at,
  };
}

/**
 * The ten-second cycle behind `/cluster/resources`, without a timer: `catchUp` runs before anything can change,
 * so the state that it finds is the state at the cycle that it missed.
 */
export class StatusCycle {
  /** Reports are keyed by id and outlive their guest, which is why a reused id shows the earlier guest. */
  private readonly reports = new Map<number, Report>();
  private readonly reporting: () => SimGuest[];
  private lastRun: number;

  constructor(now: number, reporting: () => SimGuest[]) {
    this.lastRun = now;
    this.reporting = reporting;
  }

  catchUp(now: number): void {
    if (now - this.lastRun >= CYCLE_MS) this.run(now - ((now - this.lastRun) % CYCLE_MS));
  }

  run(at: number): void {
    this.lastRun = at;
    for (const guest of this.reporting()) this.publish(guest, at);
  }

  publish(guest: SimGuest, at: number): void {
    this.reports.set(guest.vmid, reportOn(guest, at));
  }

  forget(vmid: number): void {
    this.reports.delete(vmid);
  }

  latest(vmid: number): Report | undefined {
    const report = this.reports.get(vmid);
    return report && this.lastRun - report.at < REPORT_LIFETIME_MS ? report : undefined;
  }
}
