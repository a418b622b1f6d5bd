import { constants } from 'node:os';
import { Failure } from '../../core/errors.ts';
import { readSettings, SettingsError } from '../../core/settings/index.ts';
import { didYouMean, quote } from '../../core/text.ts';
import { sentOverSsh } from '../../features/commands/agent-exec/index.ts';
import type { Reply } from '../../service/reply.ts';
import { ClosedPipe, print, printStderr, warn } from '../common/terminal.ts';
import { type Invocation, parseWords } from './arguments.ts';
import { COMMAND_NAMES, type Command, commandNamed } from './commands.ts';
import { exitCodeOf, OWN_FAILURE_CODE, SIGNAL_CODE_BASE } from './exit-codes.ts';
import { copyFile, isPageOfFile } from './file-copy.ts';
import { commandHelp, mainHelp, OWN_NAMES } from './help.ts';
import {
  asJson,
  saveScreenshot,
  showFailure,
  showResult,
  showUnconfirmed,
  showUnfinished,
  showWarnings,
} from './present.ts';
import { Session } from './session.ts';
import { argumentsFromStdin } from './stdin.ts';
import { passThrough, programExitCode } from './streams.ts';

/** A person wants the whole list; only a model needs it in pages. */
const DEFAULTS: Record<string, object> = { list: { limit: 1_000_000 } };

function failed(command: Command | undefined, error: Error): number {
  showFailure(error);
  return command?.runsProgram ? OWN_FAILURE_CODE : exitCodeOf(error instanceof Failure ? error.code : 'failed');
}

async function showReply(
  session: Session,
  command: Command,
  { args, switches }: Invocation,
  reply: Reply,
): Promise<number> {
  const { result, png } = reply;
  if (!result && session.stoppedWith) {
    printStderr(`Stopped.${command.tool.operation ? ' pve-mcp list changes shows whether anything had begun.' : ''}`);
    return session.stoppedWith;
  }
  if (!result) return failed(command, reply.failure ?? new Error(reply.text));
  const json = switches.has('json');
  if (json) await print(`${asJson(result, process.stdout.isTTY)}\n`);
  if (json && png) saveScreenshot(png);

  const { status } = result;
  const record = session.record(result.change);
  // pve_wait returns the result of the tool that started the job.
  const { runsProgram } = commandNamed(record?.header.tool ?? '') ?? command;
  let code = exitCodeOf(status);
  if (status === 'running' || status === 'interrupted' || status === 'needs_confirmation') {
    if (status === 'needs_confirmation') showUnconfirmed(reply);
    else showUnfinished(result, args.cluster, status === 'running' || session.stoppedWith !== undefined);
    const own = command.tool.operation && typeof result.handle === 'string' ? session.record(result.handle) : undefined;
    if (own && sentOverSsh(own)) warn('a command that is under way over SSH may go on, but its result is lost.');
    const onlyStarts = status === 'running' && command.tool.operation && Number(args.timeout) === 0;
    code = session.stoppedWith ?? (onlyStarts ? 0 : runsProgram ? OWN_FAILURE_CODE : code);
  } else if (runsProgram && status !== 'planned') {
    return json ? programExitCode(result) : passThrough(result, record, reply.cutWarning);
  } else if (!json && !isPageOfFile(reply)) {
    await showResult(reply, result);
  }
  if (!json) showWarnings(result.warnings);
  return code;
}

async function runTool(command: Command, invocation: Invocation): Promise<number> {
  const { switches } = invocation;
  const simulated = switches.has('demo')
    ? await (await import('../common/simulated.ts')).startDemoCluster(invocation.estate)
    : undefined;
  try {
    const settings = simulated?.settings ?? readSettings(process.env);
    for (const warning of settings.warnings) warn(warning);
    const args = { ...DEFAULTS[command.name], ...invocation.args, ...(await argumentsFromStdin(command, invocation)) };
    const session = new Session(settings, switches.has('yes'));
    try {
      const first = await session.call(command.tool.name, args);
      const reply = isPageOfFile(first) && !switches.has('json') ? await copyFile(session, args, first) : first;
      return await showReply(session, command, invocation, reply);
    } finally {
      await session.close();
    }
  } finally {
    await simulated?.close();
  }
}

async function run(name: string | undefined, words: string[]): Promise<number> {
  const command = commandNamed(name ?? '');
  try {
    if (name !== undefined && !command) {
      const hint = didYouMean(name, [...OWN_NAMES, ...COMMAND_NAMES]);
      throw new Failure('invalid_input', `there is no command ${quote(name)}.${hint} See pve-mcp --help.`);
    }
    const invocation = command && parseWords(command, words);
    if (command && invocation && !invocation.switches.has('help')) return await runTool(command, invocation);
    await print(`${command ? commandHelp(command) : mainHelp()}\n`);
    return 0;
  } catch (error) {
    if (error instanceof ClosedPipe) return SIGNAL_CODE_BASE + (constants.signals.SIGPIPE ?? 13);
    if (error instanceof Failure || error instanceof SettingsError) return failed(command, error);
    throw error;
  }
}

/** Runs a tool from the command line. With no name, shows the main help. */
export async function shellCommand(name: string | undefined, words: string[]): Promise<void> {
  process.exitCode = await run(name, words);
}
