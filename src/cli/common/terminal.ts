import { styleText } from 'node:util';
import { systemCode } from '../../core/errors.ts';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';
export type Paint = (style: Style, text: string) => string;

/** The program that read our stdout, such as `head`, has closed the pipe. */
export class ClosedPipe extends Error {}

export function isSmartTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== 'dumb';
}

export function painter(stream: NodeJS.WriteStream): Paint {
  const coloured = isSmartTerminal(stream) && !process.env.NO_COLOR;
  return (style, text) => (coloured ? styleText(style, text, { validateStream: false }) : text);
}

export function print(data: string | Buffer): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error) => {
      if (!error) resolve();
      else reject(systemCode(error) === 'EPIPE' ? new ClosedPipe() : error);
    });
  });
}

/** Messages for the user go to stderr, so that they stay out of pipes. */
export function printStderr(line: string, style?: Style): void {
  process.stderr.write(`${style ? painter(process.stderr)(style, line) : line}\n`);
}

export function warn(text: string): void {
  printStderr(`${painter(process.stderr)('yellow', 'warning:')} ${text}`);
}

/** Breaks text at spaces, so that no line is longer than `width` unless one word is. */
export function wrap(text: string, width: number): string[] {
  return text.match(new RegExp(`\\S.{0,${Math.max(20, width) - 1}}(?=\\s|$)|\\S+`, 'g')) ?? [''];
}
