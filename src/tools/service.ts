import { setMaxListeners } from 'node:events';
import { type Clock, systemClock } from '../core/clock.ts';
import { Failure, toFailure } from '../core/errors.ts';
import type { Effect } from '../core/policy.ts';
import type { Settings } from '../core/settings.ts';
import { StateFolder } from '../core/state-folder.ts';
import { stripTerminalEscapes } from '../core/text.ts';
import type { Person } from '../guard/confirmation.ts';
import { Guard } from '../guard/guard.ts';
import { Unconfirmed } from '../ops/change.ts';
import { Jobs } from '../ops/jobs/jobs.ts';
import { JobFailure } from '../ops/jobs/waiting.ts';
import { withWarnings } from '../ops/operation.ts';
import { type RecentChanges, recentChanges } from '../ops/recent-changes.ts';
import { TOOLS } from './catalog.ts';
import type { Answer, Call, Tool } from './definition.ts';
import { parseInput } from './input.ts';
import { chosenNames } from './offer.ts';
import { type Progress, risingProgress } from './progress.ts';
import { failureReply, type Reply, replyOf } from './reply.ts';

/** Who calls, and how to reach them while the call runs. */
export interface Line {
  caller: string;
  /** Ends the wait, not the work. */
  signal: AbortSignal;
  onProgress?: (progress: Progress) => void;
  person?: Person;
}

export interface ServiceOptions {
  clock?: Clock;
  /** Gets each journal record as a line. By default, stderr does. */
  echo?: (line: string) => void;
}

/** The tools of one cluster, and the one pipeline that every call takes. Creating it touches neither Proxmox nor the disk. */
export class Service {
  readonly offered: readonly Tool[];
  readonly #clock: Clock;
  readonly #state: StateFolder;
  readonly #guard: Guard;
  readonly #jobs: Jobs;
  readonly #recent: RecentChanges;

  constructor(
    settings: Settings,
    { clock = systemClock, echo = (line) => void process.stderr.write(`${line}\n`) }: ServiceOptions = {},
  ) {
    const state = new StateFolder(settings.stateDir);
    const guard = new Guard(settings, { state, clock, echo });
    const chosen = chosenNames(settings.policy.tools);
    const usable = TOOLS.filter((tool) => chosen.has(tool.name) && !guard.objection(tool.effects, tool.overSsh));
    // Of a tool's two forms, the one that can do more comes later.
    this.offered = [...new Map(usable.map((tool) => [tool.name, tool])).values()];
    this.#clock = clock;
    this.#state = state;
    this.#guard = guard;
    this.#recent = recentChanges(state, clock);
    this.#jobs = new Jobs({ state, clock, guard, recent: this.#recent });
  }

  allows(effect: Effect): boolean {
    return !this.#guard.objection([effect]);
  }

  /** Also finds a tool that is not offered, so that a call of it can be told why. */
  toolNamed(name: string): Tool | undefined {
    return [...this.offered, ...TOOLS].find((tool) => tool.name === name);
  }

  /** Never throws: a failure is a reply. */
  async call(tool: Tool, args: Record<string, unknown>, line: Line): Promise<Reply> {
    const clean = (text: string): string => this.#guard.redactor.text(stripTerminalEscapes(text));
    const warnings = new Set<string>();
    const reply = ({ result, view }: Answer): Reply =>
      replyOf(
        { result: withWarnings(result, warnings), view },
        clean,
        tool.operation !== undefined || view !== tool.view,
      );
    // Arguments that cannot be parsed cannot be redacted either, so the journal gets none.
    let input: unknown;
    try {
      if (!this.offered.includes(tool)) {
        throw new Failure(
          'denied',
          `${tool.name} is not offered: ${this.#guard.objection(tool.effects, tool.overSsh) ?? 'PVE_TOOLS leaves it out.'}`,
        );
      }
      input = parseInput(tool.input, args);
      return reply(await tool.run(input, this.#callOn(line, warnings, clean)));
    } catch (error) {
      if (error instanceof Unconfirmed) {
        const { token, question, from } = error.pending;
        if (from === 'person') return { text: question, askPerson: token };
        return reply({ view: tool.view, result: { status: 'needs_confirmation', confirm: token, plan: error.plan } });
      }
      const failure = toFailure(error);
      const isRefusal = failure.code === 'denied' || (tool.operation && input !== undefined && !line.signal.aborted);
      if (isRefusal && !(failure instanceof JobFailure)) {
        this.#guard.journal.note(
          { caller: line.caller, tool: tool.name },
          { event: 'refusal', args: tool.redact(input ?? {}), error: String(failure) },
        );
      }
      return failureReply(failure, clean);
    }
  }

  async close(): Promise<void> {
    await this.#jobs.close();
    this.#guard.close();
  }

  #callOn({ caller, signal, onProgress, person }: Line, warnings: Set<string>, clean: (text: string) => string): Call {
    const clock = this.#clock;
    // A call can wait on many requests at once.
    setMaxListeners(0, signal);
    return {
      caller,
      clock,
      signal,
      person,
      began: clock.now(),
      api: this.#guard.open({ signal }),
      journal: this.#guard.journal,
      jobs: this.#jobs,
      recent: this.#recent,
      state: this.#state,
      changingTool: (name) => TOOLS.find((tool) => tool.name === name && tool.operation),
      offers: (name) => this.offered.some((tool) => tool.name === name),
      warn: (warning) => warnings.add(warning),
      progress: risingProgress(clock, (progress) => onProgress?.({ ...progress, message: clean(progress.message) })),
    };
  }
}
