import type { Clock } from '../core/clock.ts';
import { Failure, messageOf, toFailure } from '../core/errors.ts';
import { isRecord } from '../core/json.ts';
import type { Effect } from '../core/policy.ts';
import { stripTerminalEscapes } from '../core/text.ts';
import type { Person } from '../guard/confirmation.ts';
import type { Redactor } from '../guard/redaction.ts';
import { JobFailure, Unconfirmed } from '../jobs/call-errors.ts';
import { withWarnings } from '../jobs/operation.ts';
import type { Answer, Call, Tool } from '../toolkit/definition.ts';
import type { CallBase, ClusterAccess } from './cluster-access.ts';
import { ENTRIES } from './entries.ts';
import type { ToolEntry } from './entry.ts';
import { parseInput } from './input.ts';
import { type Progress, risingProgress } from './progress.ts';
import { failureReply, type Reply, replyOf } from './reply.ts';

/** How to reach the caller while a call runs. */
export interface CallChannel {
  /** Aborting stops the wait, but the work continues. */
  signal: AbortSignal;
  onProgress?: (progress: Progress) => void;
  person?: Person;
  /** The reply is for the dashboard or the shell, so the size limit for models does not apply. */
  forDisplay?: boolean;
}

/** Called when a call begins. The function that it returns is called with the reply. */
export type CallObserver = (tool: string, signal: AbortSignal) => (reply: Reply) => void;

/** Shared by all callers who have the same policy. */
export interface CallerAccess {
  /** There is at least one cluster. */
  clusters: readonly ClusterAccess[];
  /** Whether the server has several clusters, however many of them these callers may use. */
  several: boolean;
  offered: readonly ToolEntry[];
  clock: Clock;
  redactor: Redactor;
}

/** One caller's tools, and the one pipeline that every call takes. */
export class Dispatcher {
  readonly offered: readonly ToolEntry[];

  constructor(
    readonly caller: string,
    private readonly callerAccess: CallerAccess,
    private readonly observe?: CallObserver,
  ) {
    this.offered = callerAccess.offered;
  }

  /** The values that the caller may give as `cluster`. Empty on a server that has only one. */
  get clusterChoices(): string[] {
    const { several, offered, clusters } = this.callerAccess;
    return several && offered.length > 0 ? clusters.map(({ name }) => name) : [];
  }

  /** Whether the effect is allowed on any of the caller's clusters. */
  allows(effect: Effect): boolean {
    return this.callerAccess.clusters.some(({ guard }) => !guard.objection([effect]));
  }

  /** Also finds a tool that is not offered, so that calling it returns the reason. */
  toolNamed(name: string): ToolEntry | undefined {
    return [...this.offered, ...ENTRIES].find((tool) => tool.name === name);
  }

  /** Never throws. A failure is returned as a reply. */
  async call(entry: ToolEntry, args: Record<string, unknown>, channel: CallChannel): Promise<Reply> {
    const onReply = this.observe?.(entry.name, channel.signal);
    const reply = await this.#answer(entry, args, channel);
    onReply?.(reply);
    return reply;
  }

  async #answer(entry: ToolEntry, args: Record<string, unknown>, channel: CallChannel): Promise<Reply> {
    const tool = await entry.load().catch(notLoaded);
    if (tool instanceof Failure) return failureReply(tool, (text) => text);
    const { signal, person, onProgress, forDisplay } = channel;
    const { clock, redactor, clusters } = this.callerAccess;
    const clean = (text: string): string => redactor.text(stripTerminalEscapes(text));
    const warnings = new Set<string>();
    const base: CallBase = {
      caller: this.caller,
      signal,
      person,
      forDisplay,
      began: clock.now(),
      warn: (warning) => warnings.add(warning),
      progress: risingProgress(clock, (progress) => onProgress?.({ ...progress, message: clean(progress.message) })),
    };
    const reply = ({ result, view }: Answer): Reply =>
      replyOf(
        { result: withWarnings(result, warnings), view },
        clean,
        tool.operation !== undefined || tool.givesOutcome === true,
        forDisplay,
      );
    // Arguments that cannot be parsed cannot be redacted either, so the journal gets none.
    let input: Record<string, unknown> | undefined;
    let cluster = clusters.find(({ name }) => name === args.cluster) ?? clusters[0];
    try {
      if (!this.offered.includes(entry)) throw notOffered(entry, cluster);
      const parsed = parseInput(tool.input, args);
      const { cluster: named, ...rest } = isRecord(parsed) ? parsed : {};
      input = rest;
      if (this.callerAccess.several && named === undefined && tool.everywhere) {
        const [first, ...others] = clusters.filter((each) => each.offers(tool.name)).map((each) => each.callFor(base));
        if (first) return reply(await runEverywhere(tool, tool.everywhere, input, [first, ...others]));
      }
      cluster = clusters.find(({ name }) => name === named) ?? cluster;
      if (!cluster?.offers(tool.name)) throw notOffered(entry, cluster);
      return reply(await tool.run(input, cluster.callFor(base)));
    } catch (error) {
      if (error instanceof Unconfirmed) {
        const { pending, question, result } = error;
        return pending.from === 'person'
          ? { text: question, askPerson: pending.token }
          : reply({ view: tool.view, result });
      }
      const failure = toFailure(error);
      const isRefusal = failure.code === 'denied' || (tool.operation && input !== undefined && !signal.aborted);
      if (isRefusal && !(failure instanceof JobFailure)) {
        cluster?.guard.journal.note(
          { caller: this.caller, tool: tool.name },
          { event: 'refusal', args: tool.redact(input ?? {}), error: String(failure) },
        );
      }
      return failureReply(failure, clean);
    }
  }
}

async function runEverywhere(
  tool: Tool,
  how: NonNullable<Tool['everywhere']>,
  input: unknown,
  calls: [Call, ...Call[]],
): Promise<Answer> {
  if ('choose' in how) return tool.run(input, how.choose(input, calls));
  return { view: how.view ?? tool.view, result: { status: 'done', ...(await how.read(input, calls)) } };
}

function notLoaded(error: unknown): Failure {
  return new Failure(
    'failed',
    `the tool's code cannot be loaded, so nothing was done (${messageOf(error)}). If pve-mcp was updated, restart it.`,
  );
}

function notOffered(tool: ToolEntry, access?: ClusterAccess): Failure {
  const where = access?.guard.cluster ? ` on ${access.name}` : '';
  return new Failure('denied', `${tool.name} is not offered${where}: ${access?.objection(tool)}`);
}
