import { type Host, parseHost } from '../../core/hosts.ts';
import { parsePins } from '../../core/settings/connection.ts';
import { TABLE_NAME } from '../../core/settings/file.ts';
import { list, matching, oneOf } from '../../core/settings/values.ts';
import { LEVEL_SUMMARIES, LEVELS, type Level, NO_ADMIN_FOR_POOL } from '../../pve/levels.ts';
import { flagValue, readFlags, UsageError } from '../common/flags.ts';
import { CLIENTS, type ClientName } from './clients.ts';

export const HELP = `pve-mcp setup: connect a Proxmox VE cluster, and print the configuration for your MCP client

It asks for what the flags leave open, and shows what it will do before it does it. Running it again is harmless.

  --host HOST               A node's name or address, or the URL of its web interface
  --fingerprint SHA256      The certificate to trust, as \`pvenode cert info\` shows it on the node
  --name NAME               The cluster's name in the config file (default: its own)
  --level LEVEL             ${LEVELS.map((level) => `${level}: ${LEVEL_SUMMARIES[level]}`).join(`\n${' '.repeat(28)}`)}
  --pool POOL               Only the guests of this pool (not with admin)
  --client NAMES            Any of ${CLIENTS.join(',')} (default: all)
  --yes                     Go ahead without asking. It never trusts a certificate for you.
  --dry-run                 Show what would be done, and stop

Log in once, to create a user, role and token:
  --username USER@REALM     An administrator (default: root@pam)
  --password-file FILE      Holds the password; - reads it from stdin. It is never stored.
  --totp CODE               A TOTP code or a recovery key, if the account needs one
  --token-name NAME         Default: this computer's name

Or use a token that you have:
  --token-id USER@REALM!NAME
  --token-secret-file FILE  Holds its secret; - reads it from stdin

Or only print the commands that create one on a node:
  --pveum                   With --level, and --pve 8 for Proxmox VE 8

PVE_CONFIG names another config file. docs/reference/command-line.md has the details.
`;

export interface Options {
  help: boolean;
  host?: Host;
  fingerprint?: string[];
  name?: string;
  level?: Level;
  pool?: string;
  clients: readonly ClientName[];
  yes: boolean;
  dryRun: boolean;
  /** Where the flags say the token comes from. */
  method?: keyof typeof METHOD_FLAGS;
  username?: string;
  passwordFile?: string;
  totp?: string;
  tokenName?: string;
  tokenId?: string;
  tokenSecretFile?: string;
  major?: number;
}

const METHOD_FLAGS = {
  login: ['username', 'password-file', 'totp'],
  token: ['token-id', 'token-secret-file'],
  pveum: ['pveum', 'pve'],
} as const;

export const parsePool = matching(/^[\w.-]{1,40}(\/[\w.-]+){0,2}$/, "a pool's name: letters, digits, dots, - and _");
export const parseTokenId = matching(/^[!-~]+@[\w.-]+![\w.-]+$/, 'user@realm!name, without the secret');

/** As in Proxmox's login form, the realm may be left out. */
export function parseUsername(text: string): string {
  return matching(/^[^\s!:/]+@[\w.-]+$/, 'user@realm, such as root@pam')(text.includes('@') ? text : `${text}@pam`);
}

export function parseName(text: string): string {
  if (text === 'default') throw new Error('default is the name of the cluster that PVE_HOST adds');
  return matching(TABLE_NAME, 'letters, digits, - and _')(text);
}

function flagsOf(args: string[]): Record<string, string | boolean | undefined> {
  const secret = args.map((arg) => /^--(password|token-secret)(=|$)/.exec(arg)?.[1]).find(Boolean);
  if (secret)
    throw new UsageError(
      `other users can read a command line, so there is no --${secret}. Use --${secret}-file, or be asked`,
    );
  const texts = ['host', 'fingerprint', 'name', 'level', 'pool', 'client', 'token-name', 'pve'];
  const options = Object.fromEntries(
    [...texts, ...METHOD_FLAGS.login, ...METHOD_FLAGS.token].map((name) => [name, { type: 'string' } as const]),
  );
  const on = { type: 'boolean' } as const;
  return readFlags('pve-mcp setup', args, { ...options, yes: { ...on, short: 'y' }, 'dry-run': on, pveum: on });
}

export function parseOptions(args: string[]): Options {
  const flags = flagsOf(args);
  const read = <T>(name: string, parse: (text: string) => T): T | undefined => flagValue(name, flags[name], parse);
  const [first, second] = (['login', 'token', 'pveum'] as const).flatMap((method) => {
    const flag = METHOD_FLAGS[method].find((name) => name in flags);
    return flag ? { method, flag } : [];
  });
  if (first && second) throw new UsageError(`--${first.flag} and --${second.flag} are two ways to a token. Choose one`);
  const level = read('level', oneOf(LEVELS));
  if (level === 'admin' && 'pool' in flags) throw new UsageError(NO_ADMIN_FOR_POOL);
  return {
    help: 'help' in flags,
    host: read('host', parseHost),
    fingerprint: read('fingerprint', parsePins),
    name: read('name', parseName),
    level,
    pool: read('pool', parsePool),
    clients: read('client', (text) => list(text).map(oneOf(CLIENTS))) ?? CLIENTS,
    yes: 'yes' in flags,
    dryRun: 'dry-run' in flags,
    method: first?.method,
    username: read('username', parseUsername),
    passwordFile: read('password-file', String),
    totp: read('totp', String),
    tokenName: read('token-name', matching(/^[a-z][\w.-]+$/i, 'a letter, then letters, digits, dots, - and _')),
    tokenId: read('token-id', parseTokenId),
    tokenSecretFile: read('token-secret-file', String),
    major: read('pve', (text) => Number(oneOf(['8', '9'])(text))),
  };
}
