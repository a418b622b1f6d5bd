import { constants } from 'node:os';
import { resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { readSeconds } from '../../core/amounts.ts';
import { Failure } from '../../core/errors.ts';
import { expandHome } from '../../core/pasted.ts';
import type { Settings } from '../../core/settings/index.ts';
import { StateFolder } from '../../core/state-folder.ts';
import { quote } from '../../core/text.ts';
import { isStillSending } from '../../features/images/upload/index.ts';
import { declined, type Person } from '../../guard/confirmation.ts';
import { withWarnings } from '../../jobs/operation.ts';
import { JobRecord } from '../../jobs/record.ts';
import type { Dispatcher } from '../../service/dispatcher.ts';
import { failureReply, type Reply } from '../../service/reply.ts';
import { Service } from '../../service/service.ts';
import { kindOf, textOf } from '../../toolkit/blocks.ts';
import { printStderr } from '../common/terminal.ts';
import { SIGNAL_CODE_BASE } from './exit-codes.ts';
import { ProgressBar } from './progress-bar.ts';
import { askAtTerminal } from './prompt.ts';

/** The longest time that one call waits. */
const MAX_WAIT_SECONDS = 3600;

type Arguments = Record<string, unknown>;

/** The same relative path in another folder must not count as the same call. */
function withAbsoluteFile(args: Arguments): Arguments {
  const { file } = args;
  return typeof file === 'string' && !file.includes('://') ? { ...args, file: resolve(expandHome(file)) } : args;
}

/** The calls of one command line, which take the same pipeline as an assistant's. */
export class Session {
  readonly bar = new ProgressBar();
  /** The exit code, once a signal has told us to stop. */
  stoppedWith?: number;
  readonly #service: Service;
  readonly #dispatcher: Dispatcher;
  readonly #waiting = new AbortController();
  readonly #asking = new AbortController();
  #closed?: Promise<void>;

  constructor(
    private readonly settings: Settings,
    private readonly yes: boolean,
  ) {
    this.#service = new Service({ ...settings, uploads: 'anywhere' }, { echo: () => {} });
    // The shell is the same caller as stdio, so that users can follow or undo what their assistant started.
    this.#dispatcher = this.#service.dispatcher();
    // The handler runs only once, so that a second signal ends the process immediately.
    for (const name of ['SIGINT', 'SIGTERM'] as const) process.once(name, () => void this.#stop(name));
  }

  /** Asks for confirmation if the change needs it, and waits for the change to finish unless `timeout` is given. */
  async call(name: string, typed: Arguments): Promise<Reply> {
    const args = name === 'pve_upload' ? withAbsoluteFile(typed) : typed;
    // --yes confirms as a model does, with the confirm value, so PVE_CONFIRM=human refuses it.
    const person = this.yes || args.confirm !== undefined ? undefined : { ask: (text: string) => this.#ask(text) };
    try {
      let reply = await this.#once(name, args, person);
      if (reply.result?.status === 'needs_confirmation') {
        const question = reply.blocks?.filter((block) => kindOf(block) !== 'status' && kindOf(block) !== 'hint');
        const answer = this.yes ? 'yes' : await person?.ask(textOf(question ?? []));
        if (answer === 'no') return failureReply(declined(), (text) => text);
        if (answer === 'yes') reply = await this.#once(name, { ...args, confirm: reply.result.confirm });
      }
      while (reply.result?.status === 'running' && this.#mustWait(args, reply.result.handle) && !this.stoppedWith) {
        const { handle, warnings = [] } = reply.result;
        const next = await this.#once('pve_wait', {
          handle,
          cluster: args.cluster,
          ...(args.timeout !== undefined && { timeout: 1 }),
        });
        reply = { ...next, result: next.result && withWarnings(next.result, warnings) };
      }
      return reply;
    } finally {
      this.bar.clear();
    }
  }

  /** Opens the record of the job that a result names. */
  record(id: string | undefined): JobRecord | undefined {
    return JobRecord.open(new StateFolder(this.settings.stateDir), id ?? '');
  }

  close(): Promise<void> {
    this.#closed ??= this.#service.close();
    return this.#closed;
  }

  /** A timeout of 0 waits until the work goes on without us, which an upload does only once it is sent. */
  #mustWait({ timeout }: Arguments, handle: unknown): boolean {
    if (timeout === undefined) return true;
    const isZero = timeout === 0 || (typeof timeout === 'string' && readSeconds(timeout) === 0);
    const record = isZero ? this.record(String(handle)) : undefined;
    return record !== undefined && isStillSending(record);
  }

  #once(name: string, args: Arguments, person?: Person): Promise<Reply> {
    const tool = this.#dispatcher.toolNamed(name);
    if (!tool) throw new Error(`there is no tool ${name}`);
    const limits = 'timeout' in tool.inputSchema.properties ? { timeout: MAX_WAIT_SECONDS } : {};
    const cluster = this.#clusterArgument(args.cluster);
    const given = Object.fromEntries(Object.entries({ ...args, cluster }).filter(([, value]) => value !== undefined));
    const channel = {
      forDisplay: true,
      origin: { via: 'shell' as const },
      person,
      signal: this.#waiting.signal,
      onProgress: ({ message }: { message: string }) => this.bar.show(message),
    };
    return this.#dispatcher.call(tool, { ...limits, ...given }, channel);
  }

  /** A script may pass --cluster when there is only one, although tools then have no such parameter. */
  #clusterArgument(named: unknown): unknown {
    const [only, another] = this.settings.clusters;
    if (another) return named;
    if (named === undefined || named === only?.name) return undefined;
    throw new Failure('invalid_input', `there is no cluster ${quote(named)}. The only one is ${only?.name}.`);
  }

  #ask(question: string): Promise<'yes' | 'no' | 'unavailable'> {
    this.bar.clear();
    return askAtTerminal(question, this.#asking.signal);
  }

  /** The service is closed first, so that a waiting call returns `interrupted` with the job's handle. */
  async #stop(signal: 'SIGINT' | 'SIGTERM'): Promise<void> {
    this.stoppedWith = SIGNAL_CODE_BASE + constants.signals[signal];
    this.bar.clear();
    if (process.stderr.isTTY) printStderr('');
    this.#asking.abort();
    this.bar.show('waiting for the request that is under way; Ctrl-C again leaves at once');
    await this.close();
    await setImmediate();
    this.#waiting.abort();
  }
}
