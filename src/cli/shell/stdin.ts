import { isUtf8 } from 'node:buffer';
import { Failure } from '../../core/errors.ts';
import { MAX_FILE_BYTES } from '../../features/commands/guest-file/index.ts';
import { printStderr } from '../common/terminal.ts';
import type { Invocation } from './arguments.ts';
import type { Command } from './commands.ts';

/** Room for the largest file, as base64 in lines. */
const MAX_BYTES = 2 * MAX_FILE_BYTES;
const SILENCE_MS = 2000;

export async function readStdin(whenSilent: string): Promise<Buffer> {
  const notice = setTimeout(() => printStderr(whenSilent, 'dim'), process.stdin.isTTY ? 0 : SILENCE_MS);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > MAX_BYTES)
        throw new Failure('invalid_input', 'stdin is too large to send. Have the guest or node download the data.');
      chunks.push(chunk);
    }
  } finally {
    clearTimeout(notice);
  }
  return Buffer.concat(chunks);
}

/** The arguments that are read from stdin: a program's input, or the content of a file. */
export async function argumentsFromStdin(command: Command, { args, switches }: Invocation): Promise<object> {
  if ('content' in command.parameters && /^write$/i.test(String(args.action)) && args.content === undefined) {
    const bytes = await readStdin(
      `Reading the content from stdin, up to its end${process.stdin.isTTY ? ' (Ctrl-D)' : ''}.`,
    );
    const isEncoded = /^base64$/i.test(String(args.encoding));
    return { content: bytes.toString(isEncoded ? 'latin1' : 'base64'), encoding: 'base64' };
  }
  const isWanted = command.runsProgram && args.command !== undefined && args.input_data === undefined;
  if (!isWanted || switches.has('no-stdin') || process.stdin.isTTY) return {};
  const bytes = await readStdin('Waiting for stdin to end before the command starts. With -n, it is not read.');
  if (!isUtf8(bytes)) {
    throw new Failure(
      'invalid_input',
      'stdin is not UTF-8 text, so nothing was run. Pipe it through base64, or copy it with pve_guest_file.',
    );
  }
  return { input_data: bytes.toString() };
}
