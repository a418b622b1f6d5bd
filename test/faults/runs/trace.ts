import type { Simulator } from '../../../src/sim/index.ts';
import type { VirtualClock } from '../../support/virtual-clock.ts';
import { describeRequest, isWrite, type Tally } from './facts.ts';

export type Counts = Record<'totals' | 'calls' | 'outcomes' | 'faults' | 'situations', Tally>;

export function noCounts(): Counts {
  return { totals: {}, calls: {}, outcomes: {}, faults: {}, situations: {} };
}

/** A log of everything that happens in a sequence, with counts. */
export class Trace {
  readonly counts = noCounts();
  readonly lines: string[] = [];
  readonly #began: number;
  #told = 0;

  constructor(
    private readonly sim: Simulator,
    private readonly clock: VirtualClock,
    private readonly hosts: ReadonlyMap<number, string>,
  ) {
    this.#began = clock.now();
  }

  count(group: keyof Counts, what: string, amount = 1) {
    this.counts[group][what] = (this.counts[group][what] ?? 0) + amount;
  }

  /** Adds the requests since the last line, and then this one. */
  log(line: string) {
    const seconds = (at: number) => ((at - this.#began) / 1000).toFixed(2).padStart(8);
    for (const request of this.sim.requests.slice(this.#told)) {
      const host = this.hosts.size > 1 ? `${request.host}: ` : '';
      const params = isWrite(request) ? ` ${JSON.stringify(request.params).slice(0, 200)}` : '';
      this.lines.push(`${seconds(request.at)}     ${host}${describeRequest(request)}${params}`);
    }
    this.#told = this.sim.requests.length;
    // Ports differ from run to run.
    const text = line.replaceAll(/127\.0\.0\.1:(\d+)/g, (all, port) => this.hosts.get(Number(port)) ?? all);
    this.lines.push(`${seconds(this.clock.now())} ${text}`);
  }

  situation(kind: string, detail = '') {
    this.count('situations', kind);
    this.log(`  ! ${kind}${detail && `: ${detail}`}`);
  }
}
