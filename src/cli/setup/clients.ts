import { existsSync, realpathSync } from 'node:fs';
import { stringify } from 'smol-toml';
import { CONFIRMATION_LASTS_MS } from '../../core/policy.ts';
import { shellWord } from '../../core/text.ts';

export const CLIENTS = ['claude-desktop', 'claude-code', 'cursor', 'vscode', 'codex', 'gemini', 'opencode'] as const;

export type ClientName = (typeof CLIENTS)[number];

/**
 * How a client starts the server: Node and the script by their full paths. Clients use no shell, so on Windows they
 * cannot start the .cmd files behind `npx` and `pve-mcp`, and desktop apps do not have the terminal's PATH.
 */
export interface Launch {
  command: string;
  args: string[];
  env: Record<string, string>;
}

export interface ClientConfiguration {
  title: string;
  /** Tells the user where to put the text. */
  where: string;
  text: string;
}

/** The longest wait that Codex is given, plus the time that a person has for a question. */
const CODEX_TOOL_SECONDS = 300 + CONFIRMATION_LASTS_MS / 1000;

/** Homebrew keeps Node in a versioned folder that an upgrade removes, so this prefers its stable link. */
export function stableNodePath(): string {
  const links = ['/opt/homebrew/bin/node', '/usr/local/bin/node'];
  return links.find((link) => existsSync(link) && realpathSync(link) === process.execPath) ?? process.execPath;
}

function json(value: object): string {
  return JSON.stringify(value, undefined, 2).replace(/"args": \[\s+(".*")\s+\]/, '"args": [$1]');
}

function claudeCode(launch: Launch, platform: string): Omit<ClientConfiguration, 'title'> {
  // cmd and PowerShell have no quoting in common.
  if (platform === 'win32')
    return {
      where: "add to %USERPROFILE%\\.claude.json, or a project's .mcp.json",
      text: json({ mcpServers: { proxmox: { type: 'stdio', ...launch } } }),
    };
  const env = Object.entries(launch.env).flatMap(([name, value]) => ['--env', `${name}=${value}`]);
  const words = ['claude', 'mcp', 'add', 'proxmox', '--scope', 'user', ...env, '--', launch.command, ...launch.args];
  return { where: 'run', text: words.map(shellWord).join(' ') };
}

export function configurationFor(client: ClientName, launch: Launch, platform: string): ClientConfiguration {
  const home = (...parts: string[]): string =>
    platform === 'win32' ? ['%USERPROFILE%', ...parts].join('\\') : ['~', ...parts].join('/');
  const usual = json({ mcpServers: { proxmox: launch } });
  // Given both forms of a result, these clients would pass only the JSON to the model, and Codex no image.
  const textOnly = { ...launch, env: { ...launch.env, PVE_RESULTS: 'text' } };
  const opencode = { type: 'local', command: [launch.command, ...launch.args], environment: launch.env };
  return {
    'claude-desktop': {
      title: 'Claude Desktop',
      where: 'add to claude_desktop_config.json (Settings, Developer, Edit Config), then restart it',
      text: usual,
    },
    'claude-code': { title: 'Claude Code', ...claudeCode(textOnly, platform) },
    cursor: { title: 'Cursor', where: `add to ${home('.cursor', 'mcp.json')}`, text: usual },
    vscode: {
      title: 'VS Code',
      where: 'add to mcp.json (command "MCP: Open User Configuration")',
      text: json({ servers: { proxmox: { type: 'stdio', ...launch } } }),
    },
    codex: {
      title: 'Codex',
      where: `add to ${home('.codex', 'config.toml')}`,
      // Without `required`, Codex may begin its turn before the server has listed its tools.
      text: stringify({
        mcp_servers: { proxmox: { ...textOnly, required: true, tool_timeout_sec: CODEX_TOOL_SECONDS } },
      }).trimEnd(),
    },
    gemini: { title: 'Gemini CLI', where: `add to ${home('.gemini', 'settings.json')}`, text: usual },
    opencode: {
      title: 'opencode',
      where: `add to ${home('.config', 'opencode', 'opencode.json')}`,
      text: json({ mcp: { proxmox: opencode } }),
    },
  }[client];
}
