import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Environment, environmentSource } from './source.ts';

export function platformStateDir(env: Environment): string {
  if (process.platform === 'win32') return join(env.LOCALAPPDATA || join(homedir(), 'AppData', 'Local'), 'pve-mcp');
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Application Support', 'pve-mcp');
  return join(env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'pve-mcp');
}

function platformConfigDir(env: Environment): string {
  if (process.platform === 'win32') return join(env.APPDATA || join(homedir(), 'AppData', 'Roaming'), 'pve-mcp');
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Application Support', 'pve-mcp');
  return join(env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'pve-mcp');
}

/** Where the config file is, or would be. */
export function configPath(env: Environment): string {
  return environmentSource(env).path('config') ?? join(platformConfigDir(env), 'config.toml');
}
