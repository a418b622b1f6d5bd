import { openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { ReadStream } from 'node:tty';
import { painter, printStderr } from '../common/terminal.ts';

/**
 * The answer is read from the terminal, because stdin may carry a command's input and piped text is no confirmation.
 */
function openKeyboard(): ReadStream | undefined {
  try {
    return new ReadStream(openSync(process.platform === 'win32' ? '\\\\.\\CONIN$' : '/dev/tty', 'r'));
  } catch {
    return undefined;
  }
}

/** Asks at the terminal. Anything but a yes is a no. */
export async function askAtTerminal(question: string, signal: AbortSignal): Promise<'yes' | 'no' | 'unavailable'> {
  if (signal.aborted) return 'no';
  const keyboard = process.stderr.isTTY ? (process.stdin.isTTY ? process.stdin : openKeyboard()) : undefined;
  if (!keyboard) return 'unavailable';
  printStderr(
    question.replace(/([Tt])he assistant asks to/, (_, first) => `${first === 'T' ? 'You' : 'you'} are about to`),
  );
  process.stderr.write(`${painter(process.stderr)('bold', 'Go ahead?')} [y/N] `);
  const lines = createInterface({ input: keyboard, terminal: false, signal });
  const answer = await new Promise<string | undefined>((resolve) => {
    lines.once('line', resolve).once('close', () => resolve(undefined));
  });
  lines.close();
  if (keyboard !== process.stdin) keyboard.destroy();
  if (answer === undefined && !signal.aborted) printStderr('');
  return /^\s*y(es)?\s*$/i.test(answer ?? '') ? 'yes' : 'no';
}
