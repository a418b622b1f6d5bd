import type { Outcome, ProgramResult } from '../model/guest.ts';

const SHELL_PID = '4242';
const SIGNALS: Record<string, number> = { HUP: 1, INT: 2, KILL: 9, SEGV: 11, TERM: 15 };
const TOKEN = /[ \t]+|#[^\n]*|(&&|\|\||1?>&2|[;&|\n])|((?:'[^']*'|"(?:[^"\\`]|\\[^])*"|\\[^]|[^\s'"\\;&|<>()`])+)/y;
const WORD_PART = /'([^']*)'|"((?:[^"\\]|\\[^])*)"|\\([^])|(\$(?:[\d$?]|\w+))/g;
const KEYWORDS = ['if', 'for', 'while', 'until', 'case', '{', '!'];
const OPTION_LETTERS = new Map(Object.entries({ errexit: 'e', nounset: 'u', xtrace: 'x' }));
const VARIABLES: Record<string, string> = { HOME: '/root', USER: 'root', $: SHELL_PID };

/** Runs one program, or gives `undefined` if there is none of that name. */
export type Spawn = (argv: string[], stdin: Buffer) => Outcome | undefined;

interface Command {
  words: string[];
  toStderr: boolean;
  /** The operators on either side. */
  before: string;
  after: string;
}

export function toOutcome({ stdout = '', stderr = '', exitCode = 0, signal, durationMs = 0 }: ProgramResult): Outcome {
  return { stdout: Buffer.from(stdout), stderr: Buffer.from(stderr), exitCode, signal, durationMs };
}

export function notFound(program: string): Outcome {
  return toOutcome({ stderr: `sh: exec: line 0: ${program}: not found\n`, exitCode: 127 });
}

/** The shell options at the start of `words`, by letter or, if they have none, by name; and the words after them. */
export function takeOptions(words: readonly string[]): { options: Map<string, boolean>; operands: string[] } {
  const options = new Map<string, boolean>();
  const operands = [...words];
  while (/^[-+]/.test(operands[0] ?? '')) {
    const word = operands.shift() ?? '';
    if (word === '--' || word === '-') break;
    for (const letter of word.startsWith('--') ? [] : word.slice(1).split('')) {
      const name = letter.toLowerCase() === 'o' ? (operands.shift() ?? '') : letter;
      options.set(OPTION_LETTERS.get(name) ?? name, word.startsWith('-'));
    }
  }
  return { options, operands };
}

function unsetIn(words: readonly string[], parameters: readonly string[]): string | undefined {
  const references = words.flatMap((word) => [...word.matchAll(/'[^']*'|\\[^]|\$(\d|\w+)/g)]);
  return references
    .flatMap(([, name]) => name ?? [])
    .find((name) => (/^\d$/.test(name) ? Number(name) >= parameters.length : !Object.hasOwn(VARIABLES, name)));
}

function parse(script: string): Command[] | undefined {
  const commands: Command[] = [];
  let current: Command = { words: [], toStderr: false, before: ';', after: ';' };
  for (let at = 0; at < script.length; at = TOKEN.lastIndex) {
    TOKEN.lastIndex = at;
    const match = TOKEN.exec(script);
    if (!match) return undefined;
    const [, operator, word] = match;
    if (word) current.words.push(word);
    else if (operator?.endsWith('>&2')) current.toStderr = true;
    else if (operator && current.words.length) {
      commands.push({ ...current, after: operator });
      current = { words: [], toStderr: false, before: operator, after: ';' };
    }
  }
  if (current.words.length) commands.push(current);
  const unsupported = ({ words: [first = ''] }: Command) => KEYWORDS.includes(first) || /^\w+=/.test(first);
  return commands.some(unsupported) || /\$[({]/.test(script.replace(/'[^']*'/g, '')) ? undefined : commands;
}

function expand(word: string, parameters: string[], status: number): string[] {
  if (word === '"$@"') return parameters.slice(1);
  const lookUp = (reference: string) => {
    const name = reference.slice(1);
    if (name === '?') return String(status);
    return (/^\d$/.test(name) ? parameters[Number(name)] : Object.hasOwn(VARIABLES, name) && VARIABLES[name]) || '';
  };
  const inQuotes = (text: string) =>
    text.replace(/\\([$"\\`])|\$(?:[\d$?]|\w+)/g, (all, escaped: string | undefined) => escaped ?? lookUp(all));
  const replace = (all: string, single?: string, double?: string, escaped?: string) =>
    single ?? escaped ?? (double === undefined ? lookUp(all) : inQuotes(double));
  return [word.replace(WORD_PART, replace)];
}

/**
 * A very small `sh`: simple commands joined by `;`, `&`, `&&`, `||` and `|`, with quotes, `>&2`, parameters,
 * `exit`, `exec`, `kill` of itself, and the options `-e`, `-u`, `-x` and `pipefail`.
 * `parameters` starts with `$0`.
 */
export function runShell(
  script: string,
  parameters: string[],
  stdin: Buffer,
  spawn: Spawn,
  given: ReadonlyMap<string, boolean> = new Map(),
): ProgramResult {
  const commands = parse(script);
  if (!commands) return { stderr: 'sh: the simulator does not emulate this shell syntax\n', exitCode: 2 };
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  let [status, elapsed, backgroundEnd] = [0, 0, 0];
  const options = new Map(given);
  let skipping = false;
  let signal: number | undefined;
  let input = stdin;

  for (const { words, toStderr, before, after } of commands) {
    if (before !== '|') skipping = (before === '&&' && status !== 0) || (before === '||' && status === 0);
    if (skipping) continue;
    const [name = '', ...rest] = words.flatMap((word) => expand(word, parameters, status));
    const unset = options.get('u') ? unsetIn(words, parameters) : undefined;
    if (unset) {
      stderr.push(Buffer.from(`sh: ${unset}: parameter not set\n`));
      status = 2;
      break;
    }
    if (options.get('x')) stderr.push(Buffer.from(`+ ${[name, ...rest].join(' ')}\n`));
    if (name === 'exit') {
      status = Number(rest[0] ?? status) & 0xff;
      break;
    }
    if (name === 'kill' && rest.at(-1) === SHELL_PID) {
      const wanted = rest.length > 1 ? (rest[0] ?? '').slice(1) : 'TERM';
      signal = Number(wanted) || (SIGNALS[wanted] ?? SIGNALS.TERM);
      break;
    }
    if (name === 'set') for (const [option, isOn] of takeOptions(rest).options) options.set(option, isOn);
    const argv = name === 'exec' ? rest : [name, ...rest];
    const builtIn = ['set', 'cd', 'export', ':'].includes(name);
    const outcome = builtIn ? toOutcome({}) : (spawn(argv, input) ?? notFound(argv[0] ?? ''));

    stderr.push(outcome.stderr);
    if (toStderr) stderr.push(outcome.stdout);
    else if (after !== '|') stdout.push(outcome.stdout);
    input = after === '|' ? outcome.stdout.subarray(0, toStderr ? 0 : undefined) : stdin;
    // The agent reports an exit only once background children have closed their streams too.
    if (after === '&') backgroundEnd = Math.max(backgroundEnd, elapsed + outcome.durationMs);
    else elapsed += outcome.durationMs;
    const own = after === '&' ? 0 : outcome.signal ? 128 + outcome.signal : outcome.exitCode;
    status = own || (before === '|' && options.get('pipefail') ? status : 0);
    if (name === 'exec' || (options.get('e') && status !== 0 && (after === ';' || after === '\n'))) break;
  }
  const durationMs = Math.max(elapsed, backgroundEnd);
  return { stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr), exitCode: status, signal, durationMs };
}
