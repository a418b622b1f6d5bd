import { VERSION } from '../../core/version.ts';
import type { JsonSchema } from '../../service/json-schema.ts';
import { ESTATE_HELP } from '../common/estate.ts';
import { painter, wrap } from '../common/terminal.ts';
import { columnsOf } from '../common/width.ts';
import { SWITCHES } from './arguments.ts';
import { allCommands, type Command, shellName } from './commands.ts';
import { FURTHER_WORDS } from './natural.ts';
import { inShellTerms } from './wording.ts';

type Entry = [term: string, meaning: string];

const TERM_WIDTH = 24;

const OWN_COMMANDS: Entry[] = [
  ['pve-mcp setup', 'Connect a cluster, and print the configuration for your assistant'],
  ['pve-mcp doctor', 'Check the connection, and what its token may do'],
  ['pve-mcp', 'Serve MCP on stdio'],
  ['pve-mcp serve', 'Serve MCP over HTTP'],
  ['pve-mcp demo', 'Watch the main job in a simulated cluster'],
  ['pve-mcp sim', 'Run the simulator, and print the settings that reach it'],
  ['pve-mcp completion', 'Print the completion script for bash, zsh or fish'],
];

export const OWN_NAMES: readonly string[] = OWN_COMMANDS.flatMap(([line]) => line.split(' ').slice(1));

/** Help text for what works differently in the shell than in an MCP call. */
const IN_A_SHELL: Record<string, string> = {
  timeout: 'How long to wait, such as 90, 90s or 5m; by default, until the work ends',
  confirm: 'The value that an earlier, unconfirmed run gave',
  input_data: "The command's stdin; by default our own, unless that is a terminal",
  'list fields':
    'The columns to show, as in name,state. If all are config keys or addresses, they are added to the usual ones.',
  'list limit': 'Rows (all)',
  'agent-exec command': "A program and its arguments, not expanded; for a shell line, sh -c '…'",
  'upload file': 'Any path on this computer; PVE_UPLOAD_DIR limits only assistants',
  user_data: 'A file with cloud-config or a #! script for a Linux VM, or - for stdin',
  content: 'To write, up to 16 MiB; by default stdin',
};

const SELECTORS =
  'A selector is key:value terms, as in "tag:web,db !state:stopped; pool:lab". Keys: vmid, name, tag, pool, type, node, state, ha, storage, backup_age, backup_job.';

const width = (): number => Math.min(columnsOf(process.stdout, 100), 110);
const paragraph = (text: string): string => wrap(text, width()).join('\n');

function section(title: string, entries: readonly Entry[]): string {
  const paint = painter(process.stdout);
  const indent = ' '.repeat(TERM_WIDTH + 2);
  const lines = entries.map(([term, meaning]) => {
    const gap = term.length + 2 > TERM_WIDTH ? `\n${indent}` : ' '.repeat(TERM_WIDTH - term.length);
    return `  ${paint('cyan', term)}${gap}${wrap(meaning, width() - indent.length).join(`\n${indent}`)}`;
  });
  return [paint('bold', title), ...lines].join('\n');
}

export function mainHelp(): string {
  const tools = (changing: boolean): Entry[] =>
    allCommands()
      .filter(({ tool }) => (tool.operation !== undefined) === changing)
      .map(({ name, tool }) => [name, tool.title]);
  return [
    `pve-mcp ${VERSION}: Proxmox VE for AI assistants, and for your shell`,
    section('Usage', [...OWN_COMMANDS, ['pve-mcp TOOL …', 'Run one of the tools below']]),
    section('Tools that read', tools(false)),
    section('Tools that change (where setup or PVE_ALLOW_WRITES has allowed it)', tools(true)),
    paragraph('Familiar names work too: ls, exec, start, shutdown, stop, reboot, set, config, rollback and get /PATH.'),
    section('Options', [
      [
        '--demo',
        'With a tool, serve or stdio: use a simulated cluster, with writes on. Tools share theirs until pve-mcp demo --reset.',
      ],
      ['--estate NAME', `With --demo, demo or sim. ${ESTATE_HELP}`],
      ['-h, --help', 'Show help, also after any command'],
      ['--version', 'Show the version'],
    ]),
    paragraph(
      'Settings come from the file that setup writes, and from PVE_HOST, PVE_TOKEN_ID, PVE_TOKEN_SECRET, PVE_FINGERPRINT and other variables. With none at all, try: pve-mcp list --demo',
    ),
  ].join('\n\n');
}

function valueName({ type }: JsonSchema): string {
  return { boolean: '', integer: ' N', number: ' N', object: ' KEY=VALUE…', array: ' VALUE…' }[type ?? ''] ?? ' VALUE';
}

/** Shows a parameter in backticks as the shell spells it, and anything else in backticks in quotes. */
function inHelpTerms({ parameters, positionals }: Command, text: string): string {
  const spelled = (name: string): string => (positionals.includes(name) ? name.toUpperCase() : `--${shellName(name)}`);
  return inShellTerms(
    text.replace(/`([^`]+)`/g, (_, marked: string) =>
      Object.hasOwn(parameters, marked) ? spelled(marked) : `"${marked}"`,
    ),
  );
}

function meaningOf(command: Command, name: string, { description = '', enum: choices }: JsonSchema): string {
  const meaning = IN_A_SHELL[`${command.name} ${name}`] ?? IN_A_SHELL[name] ?? description;
  return inHelpTerms(command, choices ? `${choices.join(', ')}. ${meaning}` : meaning);
}

export function commandHelp(command: Command): string {
  const { name, tool, parameters, required, positionals, rest, runsProgram } = command;
  const placeName = (place: string): string => `${place.toUpperCase()}${place === rest ? '…' : ''}`;
  const usage = positionals.map((place) => (required.includes(place) ? placeName(place) : `[${placeName(place)}]`));
  if (FURTHER_WORDS[name]) usage.push(FURTHER_WORDS[name]);
  if (name === 'api') usage.unshift('[METHOD]');
  usage.splice(runsProgram ? -1 : usage.length, 0, runsProgram ? '[options] --' : '[options]');
  const entries = (placed: boolean): Entry[] =>
    Object.entries(parameters)
      .filter(([key]) => positionals.includes(key) === placed)
      .map(([key, schema]) => [
        placed ? placeName(key) : `--${shellName(key)}${valueName(schema)}`,
        meaningOf(command, key, schema),
      ]);
  const switches = Object.entries(SWITCHES)
    .filter(([, { applies }]) => applies(command))
    .map(([key, known]): Entry => [`${'short' in known ? `-${known.short}, ` : ''}--${key}`, known.help]);
  const schemas = Object.entries(parameters).filter(([key]) => key !== rest);
  const notes = [
    schemas.some(([, { type }]) => type === 'array' || type === 'object') &&
      'An option marked … may be repeated, or given as JSON.',
    schemas.some(([, { type }]) => type === 'boolean') && 'A switch is turned off as --no-NAME.',
    schemas.some(([, { description }]) => /selector/i.test(description ?? '')) && SELECTORS,
  ].filter(Boolean);
  return [
    `${painter(process.stdout)('bold', 'Usage:')} pve-mcp ${name} ${usage.join(' ')}`,
    paragraph(inHelpTerms(command, tool.description)),
    section('Arguments', entries(true)),
    section('Options', [
      ...entries(false),
      ['--cluster NAME', 'Which cluster, if several are configured'],
      ...switches,
      ['--estate NAME', `With --demo. ${ESTATE_HELP}`],
    ]),
    ...(notes.length > 0 ? [paragraph(notes.join(' '))] : []),
  ].join('\n\n');
}
