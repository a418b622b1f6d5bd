import { setMaxListeners } from 'node:events';
import { type RecentChanges, recentChanges } from '../cluster/recent-changes.ts';
import type { TaskWatch } from '../cluster/task-watch.ts';
import { Failure } from '../core/errors.ts';
import type { Heartbeat } from '../core/heartbeat.ts';
import { type Narrowing, narrow } from '../core/policy.ts';
import type { Gateway } from '../guard/gateway.ts';
import { Guard } from '../guard/guard.ts';
import type { Jobs } from '../jobs/jobs.ts';
import type { Call } from '../toolkit/definition.ts';
import { ENTRIES } from './entries.ts';
import type { ToolEntry } from './entry.ts';
import { chosenNames } from './offer.ts';

/** The parts of a call that are the same on any cluster. */
export type CallBase = Pick<Call, 'caller' | 'signal' | 'person' | 'forDisplay' | 'began' | 'warn' | 'progress'>;

/** One cluster under one policy: its guard, its jobs, and the tools that the policy allows. */
export class ClusterAccess {
  readonly name: string;
  readonly guard: Guard;
  #jobs?: Jobs;
  #isClosed = false;
  readonly #recent: RecentChanges;
  readonly #choices: { setting: string; names: Set<string> }[];

  constructor(
    private readonly gateway: Gateway,
    narrowing: Narrowing,
    private readonly heartbeat: Heartbeat,
    private readonly taskWatch: TaskWatch,
  ) {
    const { state, clock } = gateway.surroundings;
    const policy = narrow(gateway.settings.policy, narrowing);
    this.name = gateway.settings.name;
    this.guard = new Guard(gateway, policy);
    this.#recent = recentChanges(state, clock);
    this.#choices = policy.tools.map((choice) => ({ setting: choice.setting, names: chosenNames(choice) }));
  }

  async closeJobs(): Promise<void> {
    this.#isClosed = true;
    await this.#jobs?.close();
  }

  /** Why this form of a tool is not offered, if it is not. */
  objection(tool: ToolEntry): string | undefined {
    const excluding = this.#choices.find(({ names }) => !names.has(tool.name));
    return this.guard.objection(tool.effects, tool.overSsh) ?? (excluding && `${excluding.setting} leaves it out.`);
  }

  offers(name: string): boolean {
    return ENTRIES.some((tool) => tool.name === name && !this.objection(tool));
  }

  callFor(base: CallBase): Call {
    const { state, clock, cluster } = this.gateway.surroundings;
    // A call can wait on many requests at once.
    setMaxListeners(0, base.signal);
    return {
      ...base,
      cluster,
      clock,
      state,
      api: this.guard.open({ signal: base.signal, caller: base.caller }),
      journal: this.guard.journal,
      jobs: (create) => {
        if (this.#isClosed && !this.#jobs) throw new Failure('failed', 'the server is stopping, so nothing was done.');
        return (this.#jobs ??= create({
          state,
          clock,
          heartbeat: this.heartbeat,
          guard: this.guard,
          recent: this.#recent,
          taskWatch: this.taskWatch,
        }));
      },
      recent: this.#recent,
      taskWatch: this.taskWatch,
      changingTool: async (name) => ENTRIES.findLast((tool) => tool.name === name)?.load(),
      offers: (name) => this.offers(name),
    };
  }
}
