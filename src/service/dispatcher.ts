import { Failure, messageOf } from '../core/errors.ts';
import type { Effect } from '../core/policy.ts';
import type { ResultForm } from '../core/settings/index.ts';
import type { Person } from '../guard/confirmation.ts';
import type { Origin } from '../guard/journal.ts';
import { objectionTo } from '../guard/objection.ts';
import type { ClusterAccess } from './cluster-access.ts';
import { ENTRIES } from './entries.ts';
import type { ToolEntry } from './entry.ts';
import type { Pipeline } from './pipeline.ts';
import type { Progress } from './progress.ts';
import type { Reply } from './reply.ts';

/** How to reach the caller while a call runs. */
export interface CallChannel {
  /** Aborting stops the wait, but the work continues. */
  signal: AbortSignal;
  onProgress?: (progress: Progress) => void;
  person?: Person;
  /** For the journal. */
  origin?: Origin;
  /** The client cuts a call off soon after this, so no wait lasts longer, whatever `timeout` says. */
  longestWaitMs?: number;
  /** The client cuts a call off that reports no progress for a minute. */
  needsProgress?: boolean;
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
  results: ResultForm;
}

/** One caller's tools. */
export class Dispatcher {
  readonly offered: readonly ToolEntry[];

  constructor(
    readonly caller: string,
    private readonly callerAccess: CallerAccess,
    private readonly loadPipeline: () => Promise<Pipeline>,
    private readonly observe?: CallObserver,
  ) {
    this.offered = callerAccess.offered;
  }

  /** Whether an MCP client gets each result as JSON too. */
  get isStructured(): boolean {
    return this.callerAccess.results === 'both';
  }

  /** The values that the caller may give as `cluster`. Empty on a server that has only one. */
  get clusterChoices(): string[] {
    const { several, offered, clusters } = this.callerAccess;
    return several && offered.length > 0 ? clusters.map(({ name }) => name) : [];
  }

  /** Whether the effect is allowed on any of the caller's clusters. */
  allows(effect: Effect): boolean {
    return this.callerAccess.clusters.some(({ policy }) => !objectionTo([effect], policy));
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
    const loaded = await Promise.all([entry.load(), this.loadPipeline()]).catch(notLoaded);
    if (loaded instanceof Failure) return { text: String(loaded), failure: loaded };
    const [tool, pipeline] = loaded;
    return pipeline.answer({ caller: this.caller, access: this.callerAccess, entry, tool, args, channel });
  }
}

function notLoaded(error: unknown): Failure {
  if (error instanceof Failure) return error;
  return new Failure(
    'failed',
    `the tool's code cannot be loaded, so nothing was done (${messageOf(error)}). If pve-mcp was updated, restart it.`,
  );
}
