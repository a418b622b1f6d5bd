import { isRecord, parseJson } from '../../core/json.ts';
import { allCommands, commandLine, commandNamed, shellName } from './commands.ts';

/** Phrases that are meant for a model, and their equivalents in the shell. */
const REWORDED: [RegExp, string][] = [
  [/(?<=[Rr]epeat the )(original )?call/g, 'command'],
  [/command is an argv; for a shell line use \["sh","-c","…"\]/, "For a shell line, use sh -c '…'"],
  [/\["sh","-c","…"\]/, "sh -c '…'"],
  [/(?<=[Gg]ive )([a-z]+): true/g, '--$1'],
  [/^cluster(?= is required)/, '--cluster'],
];

/** A tool's name and its arguments as JSON, which may hold objects. */
const CALL = /(?<![\w"'/-])(pve_[a-z_]+)(?: with)? (\{(?:"(?:[^"\\]|\\.)*"|\{[^{}]*\}|[^{}"])*\})/;

/** Rewrites our messages with command lines for calls, and with the shell's names for tools and parameters. */
export function inShellTerms(text: string): string {
  const found = CALL.exec(text);
  if (!found) return withShellNames(text);
  const [call, tool = '', json = ''] = found;
  const [command, args] = [commandNamed(tool), parseJson(json)];
  const line = command && isRecord(args) ? `\`${commandLine(command, args)}\`` : withShellNames(call);
  return withShellNames(text.slice(0, found.index)) + line + inShellTerms(text.slice(found.index + call.length));
}

/** Quoted text is left alone. */
function withShellNames(text: string): string {
  const commands = allCommands();
  const inShell = (name: string): string => {
    if (commands.some(({ tool }) => tool.name === name)) return `pve-mcp ${shellName(name)}`;
    return commands.some(({ parameters }) => Object.hasOwn(parameters, name)) ? `--${shellName(name)}` : name;
  };
  const reworded = REWORDED.reduce((all, [pattern, better]) => all.replace(pattern, better), text);
  return reworded.replace(/(?<![\w"'/-])[a-z]+(_[a-z]+)+\b/g, inShell);
}
