import { type Clock, systemClock } from '../core/clock.ts';
import { Failure, toFailure } from '../core/errors.ts';
import { formatHost } from '../core/hosts.ts';
import type { Settings } from '../core/settings.ts';
import { StateFolder } from '../core/state-folder.ts';
import { stripTerminalEscapes } from '../core/text.ts';
import { Guard } from '../guard/guard.ts';
import { Jobs } from '../ops/jobs/jobs.ts';
import { withWarnings } from '../ops/operation.ts';
import { type RecentChanges, recentChanges } from '../ops/recent-changes.ts';
import { TOOLS, toolNamed } from './catalog.ts';
import type { Tool } from './definition.ts';
import { parseInput } from './input.ts';
import { type Progress, risingProgress } from './progress.ts';
import { failureReply, type Reply, replyOf } from './reply.ts';

/** Who calls, and how to reach them while the call runs. */
export interface Line {
  caller: string;
  /** Ends the wait, not the work. */
  signal: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

/** The tools of one cluster, and the one pipeline that every call takes. Creating it touches neither Proxmox nor the disk. */
export class Service {
  readonly offered: readonly Tool[];
  readonly #state: StateFolder;
  readonly #guard: Guard;
  readonly #jobs: Jobs;
  readonly #recent: RecentChanges;

  constructor(
    settings: Settings,
    private readonly clock: Clock = systemClock,
  ) {
    const state = new StateFolder(settings.stateDir);
    this.#state = state;
    this.#guard = new Guard(settings, clock);
    this.#recent = recentChanges(state, clock);
    this.#jobs = new Jobs({
      state,
      clock,
      guard: this.#guard,
      recent: this.#recent,
      hosts: settings.connection.hosts.map(formatHost),
    });
    this.offered = TOOLS.filter((tool) => !this.#guard.objection(tool.effects));
  }

  /** Never throws: a failure is a reply. */
  async call(tool: Tool, args: Record<string, unknown>, { caller, signal, onProgress }: Line): Promise<Reply> {
    const { clock } = this;
    const clean = (text: string): string => this.#guard.redactor.text(stripTerminalEscapes(text));
    const warnings = new Set<string>();
    try {
      const objection = this.#guard.objection(tool.effects);
      if (objection) throw new Failure('denied', `${tool.name} is not offered: ${objection}`);
      const { result, view } = await tool.run(parseInput(tool.input, args), {
        caller,
        clock,
        signal,
        toolNamed,
        began: clock.now(),
        api: this.#guard.open({ may: 'read', signal }),
        jobs: this.#jobs,
        recent: this.#recent,
        state: this.#state,
        warn: (warning) => warnings.add(warning),
        progress: risingProgress(clock, (progress) => onProgress?.({ ...progress, message: clean(progress.message) })),
      });
      return replyOf(
        { result: withWarnings(result, warnings), view },
        clean,
        tool.operation !== undefined || view !== tool.view,
      );
    } catch (error) {
      return failureReply(toFailure(error), clean);
    }
  }

  async close(): Promise<void> {
    await this.#jobs.close();
    this.#guard.close();
  }
}
