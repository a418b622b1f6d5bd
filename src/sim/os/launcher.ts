import type { Outcome } from '../model/guest.ts';
import { FILE_STEPS } from './file-steps.ts';

const HEAD_BYTES = 262_144;
const TAIL_BYTES = 262_145;
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v', '\\': '\\' };

/** Expands backslash escapes to bytes. `printf %b` writes an octal byte as `\0ooo`, a `printf` format as `\ooo`. */
export function expandEscapes(text: string, dialect: 'argument' | 'format'): Buffer {
  const pattern =
    dialect === 'argument' ? /\\(?:(0[0-7]{0,3}|[0-7]{1,3})|([abfnrtv\\]))/g : /\\(?:([0-7]{1,3})|([abfnrtv\\]))/g;
  const bytes = Buffer.from(text)
    .toString('latin1')
    .replace(pattern, (_, octal: string | undefined, letter: string) =>
      octal === undefined ? (ESCAPES[letter] ?? '') : String.fromCharCode(Number.parseInt(octal, 8) & 0xff),
    );
  return Buffer.from(bytes, 'latin1');
}

/** The command inside `/bin/sh -c SCRIPT pve-mcp ARG…`. The script's text is ignored. */
export function unwrapUnix(argv: string[]): string[] | undefined {
  if (argv[0] !== '/bin/sh' || argv[1] !== '-c' || argv[3] !== 'pve-mcp') return undefined;
  return argv.slice(4).map((argument) => expandEscapes(argument, 'argument').toString());
}

/** An outcome as the Unix launcher passes it on. */
export function throughLauncher({ stdout, stderr, exitCode, signal, durationMs }: Outcome): Outcome {
  return {
    stdout: headAndTail(stdout),
    stderr: headAndTail(stderr),
    exitCode: signal ? 128 + signal : exitCode,
    durationMs,
  };
}

function headAndTail(stream: Buffer): Buffer {
  if (stream.length <= HEAD_BYTES + TAIL_BYTES) return stream;
  return Buffer.concat([stream.subarray(0, HEAD_BYTES), stream.subarray(-TAIL_BYTES)]);
}

/** The command inside an encoded PowerShell script that holds exactly two `(d '…')` terms, or those of a file step. */
export function unwrapWindows(argv: string[]): string[] | undefined {
  if (argv[0] !== 'powershell.exe' || argv.at(-2) !== '-EncodedCommand') return undefined;
  const script = Buffer.from(argv.at(-1) ?? '', 'base64').toString('utf16le');
  const terms = [...script.matchAll(/\(d '([A-Za-z0-9+/=]*)'\)/g)];
  const words = terms.map(([, base64 = '']) => Buffer.from(base64, 'base64').toString());
  const [program, commandLine] = words;
  if (program === FILE_STEPS) return words;
  if (terms.length !== 2 || program === undefined || commandLine === undefined) return undefined;
  return [program, ...splitWindowsArguments(commandLine)];
}

/** Splits as the Microsoft C runtime does: backslashes are special only before a quote. */
export function splitWindowsArguments(line: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let quoted = false;
  let justClosed = false;
  for (const [token, slashes] of line.matchAll(/(\\*)"|\\+|[^]/g)) {
    const reopens = justClosed && token === '"';
    justClosed = false;
    if (slashes !== undefined) {
      const escaped = slashes.length % 2 === 1;
      word = `${word ?? ''}${'\\'.repeat(slashes.length >> 1)}${escaped || reopens ? '"' : ''}`;
      if (escaped) continue;
      justClosed = quoted;
      quoted = !quoted;
    } else if (quoted || (token !== ' ' && token !== '\t')) {
      word = (word ?? '') + token;
    } else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  return word === undefined ? words : [...words, word];
}
