import type { Clock } from '../core/clock.ts';
import { Failure, toFailure } from '../core/errors.ts';
import { isRecord } from '../core/json.ts';
import type { Settings } from '../core/settings/index.ts';
import { stripTerminalEscapes } from '../core/text.ts';
import { JobFailure, Unconfirmed } from '../jobs/call-errors.ts';
import { withWarnings } from '../jobs/operation.ts';
import type { Answer, Call, Tool } from '../toolkit/definition.ts';
import type { ClusterAccess } from './cluster-access.ts';
import { type CallBase, Connections } from './connections.ts';
import type { CallChannel, CallerAccess } from './dispatcher.ts';
import type { ToolEntry } from './entry.ts';
import { parseInput } from './input.ts';
import { keptAlive, risingProgress } from './progress.ts';
import { failureReply, type Reply, replyOf } from './reply.ts';

interface ToolCall {
  caller: string;
  access: CallerAccess;
  entry: ToolEntry;
  tool: Tool;
  args: Record<string, unknown>;
  channel: CallChannel;
}

/** The one way that every call takes, from its arguments to its reply. */
export class Pipeline {
  readonly #connections: Connections;

  constructor(settings: Settings, clock: Clock, echo: (line: string) => void) {
    this.#connections = new Connections(settings, clock, echo);
  }

  close(): Promise<void> {
    return this.#connections.close();
  }

  async answer(call: ToolCall): Promise<Reply> {
    const answered = new AbortController();
    try {
      return await this.#answer(call, answered.signal);
    } finally {
      answered.abort();
    }
  }

  async #answer({ caller, access, entry, tool, args, channel }: ToolCall, answered: AbortSignal): Promise<Reply> {
    const { signal, origin, person, onProgress, forDisplay, longestWaitMs, needsProgress } = channel;
    const connections = this.#connections;
    const { clock, redactor } = connections;
    const { clusters, several, offered } = access;
    const clean = (text: string): string => redactor.text(stripTerminalEscapes(text));
    const warnings = new Set<string>();
    const report = risingProgress(clock, (progress) => onProgress?.({ ...progress, message: clean(progress.message) }));
    const base: CallBase = {
      caller,
      origin,
      signal,
      person,
      forDisplay,
      began: clock.now(),
      answerBy: longestWaitMs && clock.now() + longestWaitMs,
      warn: (warning) => warnings.add(warning),
      progress: needsProgress ? keptAlive(clock, report, answered) : report,
    };
    const endedEarly = ({ status }: Answer['result']): string[] =>
      status === 'running' && longestWaitMs && clock.now() >= base.began + longestWaitMs
        ? [`this client cuts long calls off, so a call waits for at most ${longestWaitMs / 1000} seconds.`]
        : [];
    const reply = ({ result, view }: Answer): Reply =>
      replyOf(
        { result: withWarnings(result, [...warnings, ...endedEarly(result)]), view },
        clean,
        tool.operation !== undefined || tool.givesOutcome === true,
        forDisplay,
      );
    // Arguments that cannot be parsed cannot be redacted either, so the journal gets none.
    let input: Record<string, unknown> | undefined;
    let cluster = clusters.find(({ name }) => name === args.cluster) ?? clusters[0];
    try {
      if (!offered.includes(entry)) throw notOffered(entry, cluster, several);
      const parsed = parseInput(tool.input, args);
      const { cluster: named, ...rest } = isRecord(parsed) ? parsed : {};
      input = rest;
      if (several && named === undefined && tool.everywhere) {
        const [first, ...others] = clusters
          .filter((each) => each.offers(tool.name))
          .map((each) => connections.callOn(each, base));
        if (first) return reply(await runEverywhere(tool, tool.everywhere, input, [first, ...others]));
      }
      cluster = clusters.find(({ name }) => name === named) ?? cluster;
      if (!cluster?.offers(tool.name)) throw notOffered(entry, cluster, several);
      return reply(await tool.run(input, connections.callOn(cluster, base)));
    } catch (error) {
      if (error instanceof Unconfirmed) {
        const { pending, question, result } = error;
        return pending.from === 'person'
          ? { text: question, askPerson: pending.token }
          : reply({ view: tool.view, result });
      }
      const failure = toFailure(error);
      const isRefusal = failure.code === 'denied' || (tool.operation && input !== undefined && !signal.aborted);
      if (cluster && isRefusal && !(failure instanceof JobFailure)) {
        connections
          .guardOf(cluster)
          .journal.note(
            { caller, ...origin, tool: tool.name },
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

function notOffered(tool: ToolEntry, cluster: ClusterAccess | undefined, several: boolean): Failure {
  const where = cluster && several ? ` on ${cluster.name}` : '';
  return new Failure('denied', `${tool.name} is not offered${where}: ${cluster?.objection(tool)}`);
}
