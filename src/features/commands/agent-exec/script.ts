import { Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';

const SHELL = /^(?:.*\/)?((?:ba|da|a)?sh)$/;
const MAX_SHEBANG = 1000;

/** A CRLF that occurs only inside quotes is data, and stays. */
function withUnixLineEnds(script: string): string {
  const unquoted = script.replace(/#[^\r\n]*|'[^']*'|"[^"\\]*(?:\\[^][^"\\]*)*"|\\[^\r]/g, '');
  return /\r(?:\n|$)/.test(unquoted) ? script.replace(/\r(?=\r?\n|$)/g, '') : script;
}

/** The words of a script's `#!` line, without a comment. */
function shebangOf(script: string): string[] | undefined {
  const start = script.trimStart();
  if (!start.startsWith('#!')) return undefined;
  const [line = ''] = start.slice(2, MAX_SHEBANG).split(/\n|[ \t]#/);
  // The words that env is to split may be quoted, and may follow its option without a space.
  const words = line.replace(/(?<=\benv[ \t]+)(?:-S|--split-string=?)|['"]/g, '');
  return words.trim().split(/\s+/);
}

/** The shell's options. Each `o` in one, as in `-euo pipefail`, takes the next word. */
function optionsOf(words: readonly string[], parameter: string): string[] {
  const options = words.filter((word) => word !== '-' && word !== '--');
  let namesDue = 0;
  const odd = options.find((word) => {
    if (namesDue > 0) return namesDue-- > 0 && !/^\w[\w-]*$/.test(word);
    if (/^--[a-z]+$/.test(word)) return false;
    namesDue = word.replace(/[^oO]/g, '').length;
    return !/^[-+][abd-zA-Z]+$/.test(word);
  });
  if (odd === undefined && namesDue === 0) return options;
  const fault =
    odd === undefined ? 'ends with an -o that names no option' : `has ${quote(odd)}, which is no shell option`;
  throw new Failure('invalid_input', `the #! line of ${parameter} ${fault}. Write it like #!/bin/bash -euo pipefail.`);
}

/**
 * A script as a shell can take it after `-c`, and that shell with the options of the script's `#!` line. An editor's
 * CRLF line ends and byte order mark are dropped. `parameter` names the script in errors.
 */
export function parseScript(
  text: string,
  usual: 'sh' | 'bash',
  parameter: string,
): { shell: string[]; script: string } {
  const script = withUnixLineEnds(text.replace(/^\uFEFF/, ''));
  const words = shebangOf(script) ?? [usual];
  const at = words.findIndex((word) => SHELL.test(word));
  const [launcher = '', ...settings] = words.slice(0, Math.max(0, at));
  if (at < 0 || (at > 0 && !/(?:^|\/)(?:env|busybox)$/.test(launcher)))
    throw new Failure('invalid_input', `${parameter} is a script for sh or bash. Call any other interpreter from it.`);
  const name = SHELL.exec(words[at] ?? '')?.[1] ?? usual;
  const environment = settings.length > 0 ? ['env', ...settings] : [];
  return { shell: [...environment, name, ...optionsOf(words.slice(at + 1), parameter)], script };
}
