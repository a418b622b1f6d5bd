import type { ProgramResult, SimGuest } from '../model/guest.ts';
import { FILE_STEPS, fileStep } from './file-steps.ts';
import { fileCommand, readFile } from './files.ts';
import { hostnameOf, LINUX } from './identity.ts';
import { expandEscapes } from './launcher.ts';
import { runShell, type Spawn, takeOptions } from './shell.ts';

/** Slightly above the agent's own limit. It bounds the output of every emulated command. */
const MAX_OUTPUT_BYTES = 18 * 1024 * 1024;
const MAX_SEQUENCE = 2_000_000;

export interface Invocation {
  guest: SimGuest;
  args: string[];
  stdin: Buffer;
  uptimeMs: number;
  now: number;
  spawn: Spawn;
}

/** Gives `undefined` for a use that is not emulated. */
export type Command = (invocation: Invocation) => ProgramResult | undefined;

const line = (text: string): ProgramResult => ({ stdout: `${text}\n` });
const notEmulated: Command = () => undefined;
const known = (names: string) => names.split(' ').map((name): [string, Command] => [name, notEmulated]);

const printf: Command = ({ args: [format = '', ...values] }) => {
  const output: Buffer[] = [];
  const pieces = format.split(/(%-?\d*[sdb%])/);
  const consumes = pieces.some((piece, index) => index % 2 === 1 && piece !== '%%');
  let next = 0;
  do {
    for (const [index, piece] of pieces.entries()) {
      if (index % 2 === 0) output.push(expandEscapes(piece, 'format'));
      else if (piece === '%%') output.push(Buffer.from('%'));
      else output.push(formatValue(piece, values[next++] ?? ''));
    }
  } while (consumes && next < values.length && output.reduce((sum, { length }) => sum + length, 0) < MAX_OUTPUT_BYTES);
  return { stdout: Buffer.concat(output) };
};

function formatValue(directive: string, value: string): Buffer {
  if (directive.endsWith('b')) return expandEscapes(value, 'argument');
  const text = directive.endsWith('d') ? String(Number.parseInt(value, 10) || 0) : value;
  const width = Math.min(Number(directive.replace(/\D/g, '')), MAX_OUTPUT_BYTES);
  if (directive.includes('-')) return Buffer.from(text.padEnd(width));
  return Buffer.from(text.padStart(width, /^%0\d*d$/.test(directive) ? '0' : ' '));
}

const cat: Command = ({ guest, args, stdin }) => {
  const paths = args.length ? args : ['-'];
  const contents = paths.map((path) => (path === '-' ? stdin : readFile(guest, path)));
  const missing = paths.filter((_, index) => contents[index] === undefined);
  return {
    stdout: Buffer.concat(contents.filter((content) => content !== undefined)),
    stderr: missing.map((path) => `cat: ${path}: No such file or directory\n`).join(''),
    exitCode: missing.length ? 1 : 0,
  };
};

const seq: Command = ({ args }) => {
  const numbers = args.map(Number);
  const last = numbers.pop();
  const [first = 1, step = 1] = numbers;
  if (last === undefined || !step || ![first, step, last].every(Number.isInteger)) return undefined;
  const length = Math.floor((last - first) / step) + 1;
  if (length > MAX_SEQUENCE) return undefined;
  return { stdout: Array.from({ length }, (_, index) => `${first + index * step}\n`).join('') };
};

const sleep: Command = ({ args: [time = ''] }) => {
  const [, amount, unit = ''] = /^(\d*\.?\d+)([smh]?)$/.exec(time) ?? [];
  return amount ? { durationMs: Number(amount) * (unit === 'h' ? 3600 : unit === 'm' ? 60 : 1) * 1000 } : undefined;
};

const shell: Command = ({ guest, args, stdin, spawn }) => {
  const { options, operands } = takeOptions(args);
  const [script = '', ...parameters] = operands;
  if (parameters[0] === FILE_STEPS) return fileStep(guest, parameters.slice(1), stdin);
  if (options.get('c')) return runShell(script, parameters, stdin, spawn, options);
  if (operands.length > 0 && !options.get('s')) return undefined;
  return runShell(stdin.toString(), ['sh', ...operands], Buffer.alloc(0), spawn, options);
};

/** A command that knows a fixed set of argument lists. */
function answering(answers: (invocation: Invocation) => Record<string, string>): Command {
  return (invocation) => {
    const answer = new Map(Object.entries(answers(invocation))).get(invocation.args.join(' '));
    return answer === undefined ? undefined : line(answer);
  };
}

const hostname = answering(({ guest }) => ({ '': hostnameOf(guest), '-s': hostnameOf(guest) }));

const uname = answering(({ guest }) => ({
  '': 'Linux',
  '-s': 'Linux',
  '-n': hostnameOf(guest),
  '-r': LINUX['kernel-release'],
  '-sr': `Linux ${LINUX['kernel-release']}`,
  '-m': LINUX.machine,
  '-a': `Linux ${hostnameOf(guest)} ${LINUX['kernel-release']} ${LINUX['kernel-version']} ${LINUX.machine} GNU/Linux`,
}));

const uptime = answering(({ now, uptimeMs }) => {
  const minutes = Math.floor(uptimeMs / 60_000);
  const span = minutes < 1440 ? `${minutes} min` : `${Math.floor(minutes / 1440)} days`;
  return { '': ` ${new Date(now).toISOString().slice(11, 19)} up ${span},  0 users,  load average: 0.08, 0.03, 0.01` };
});

export const LINUX_COMMANDS = new Map<string, Command>([
  ...known(
    'apt apt-get awk chmod chown curl date dd df dmesg docker dpkg du env find free grep ip journalctl ' +
      'kill ln ls lsblk mkdir mount ping ps python3 reboot sed shutdown sort ss stat sudo systemctl tail tar ' +
      'tee test top touch tr useradd wget which',
  ),
  ['bash', shell],
  ['dash', shell],
  ['cat', cat],
  ['cloud-init', answering(() => ({ status: 'status: done', 'status --wait': 'status: done' }))],
  ...(['cp', 'mv', 'rm'] as const).map((name): [string, Command] => [
    name,
    ({ guest, args }) => fileCommand(name, guest, args),
  ]),
  ['echo', ({ args }) => (args[0] === '-n' ? { stdout: args.slice(1).join(' ') } : line(args.join(' ')))],
  ['false', () => ({ exitCode: 1 })],
  [
    'head',
    ({ args, stdin }) => (/^-c \d+$/.test(args.join(' ')) ? { stdout: stdin.subarray(0, Number(args[1])) } : undefined),
  ],
  ['hostname', hostname],
  ['id', answering(() => ({ '': 'uid=0(root) gid=0(root) groups=0(root)', '-u': '0', '-g': '0', '-un': 'root' }))],
  [
    'od',
    answering(({ stdin }) => ({
      '-An -tx1': stdin
        .toString('hex')
        .replace(/../g, ' $&')
        .replace(/.{48}(?=.)/g, '$&\n'),
    })),
  ],
  ['printf', printf],
  ['seq', seq],
  ['sh', shell],
  ['sleep', sleep],
  ['true', () => ({})],
  ['uname', uname],
  ['uptime', uptime],
  [
    'wc',
    answering(({ stdin }) => ({ '-c': `${stdin.length}`, '-l': `${stdin.filter((byte) => byte === 10).length}` })),
  ],
  ['whoami', () => line('root')],
  ['yes', ({ args }) => ({ stdout: Buffer.alloc(MAX_OUTPUT_BYTES, `${args.join(' ') || 'y'}\n`) })],
]);

const cmd: Command = ({ args: [option, ...words] }) => {
  const [, verb, rest = ''] = /^(echo|exit) (.*)$/is.exec(words.join(' ')) ?? [];
  if (option?.toLowerCase() !== '/c' || !verb) return undefined;
  return verb.toLowerCase() === 'echo' ? { stdout: `${rest}\r\n` } : { exitCode: Number.parseInt(rest, 10) || 0 };
};

/** By name in lower case, without `.exe`. */
export const WINDOWS_COMMANDS = new Map<string, Command>([
  ...known('ipconfig net netsh ping powershell reg sc shutdown systeminfo tasklist'),
  ['cmd', cmd],
  [FILE_STEPS, ({ guest, args, stdin }) => fileStep(guest, args, stdin)],
  ['hostname', ({ guest }) => ({ stdout: `${hostnameOf(guest)}\r\n` })],
  ['whoami', () => ({ stdout: 'nt authority\\system\r\n' })],
]);
