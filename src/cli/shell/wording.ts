import { allCommands, shellName } from './commands.ts';

/** Phrases that are meant for a model, and their equivalents in the shell. */
const REWORDED: [RegExp, string][] = [
  [/(?<=[Rr]epeat the )(original )?call/g, 'command'],
  [/command is an argv; for a shell line use \["sh","-c","…"\]/, "For a shell line, use sh -c '…'"],
  [/\["sh","-c","…"\]/, "sh -c '…'"],
  [/(?<=[Gg]ive )([a-z]+): true/g, '--$1'],
  [/^cluster(?= is required)/, '--cluster'],
];

/** Rewrites our messages with command names for tools and options for parameters. Quoted text is left alone. */
export function inShellTerms(text: string): string {
  const commands = allCommands();
  const inShell = (name: string): string => {
    if (commands.some(({ tool }) => tool.name === name)) return `pve-mcp ${shellName(name)}`;
    return commands.some(({ parameters }) => Object.hasOwn(parameters, name)) ? `--${shellName(name)}` : name;
  };
  const reworded = REWORDED.reduce((all, [pattern, better]) => all.replace(pattern, better), text);
  return reworded.replace(/(?<![\w"'/-])[a-z]+(_[a-z]+)+\b/g, inShell);
}
