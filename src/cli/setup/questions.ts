import { isIP } from 'node:net';
import { messageOf } from '../../core/errors.ts';
import { formatHost } from '../../core/hosts.ts';
import { readTextFile, required } from '../../core/settings/source.ts';
import { matching } from '../../core/settings/values.ts';
import { joinFirst } from '../../core/text.ts';
import { LEVEL_SUMMARIES, LEVELS, type Purpose } from '../../pve/levels.ts';
import type { Administrator } from '../../pve/personal-login.ts';
import type { Token } from './config-file.ts';
import type { Setup } from './context.ts';
import type { Question } from './dialogue.ts';
import { parseName, parsePool, parseTokenId, parseUsername } from './options.ts';
import type { TrustedHost } from './trusted-host.ts';

async function secretFrom(setup: Setup, file: string | undefined, question: Question<string>): Promise<string> {
  if (file === undefined) return setup.dialogue.ask({ ...question, secret: true });
  try {
    const text = file === '-' ? await setup.stdin() : readTextFile(file);
    return question.parse(text.replace(/(\r?\n)+$/, ''));
  } catch (error) {
    // The error of a missing file quotes its name, which can be the secret itself, given by mistake.
    throw new Error(`${question.flag} cannot be used: ${messageOf(error).replace(/, \w+ '.*'$/s, '')}`);
  }
}

export async function askAdministrator(setup: Setup): Promise<Administrator> {
  const { options, dialogue } = setup;
  const username =
    options.username ??
    (options.passwordFile
      ? 'root@pam'
      : await dialogue.ask({ message: 'Log in as', flag: '--username', fallback: 'root@pam', parse: parseUsername }));
  const given = (text: string): string => required(text || undefined, 'it is empty');
  return {
    username,
    password: await secretFrom(setup, options.passwordFile, {
      message: `Password of ${username} (never stored)`,
      flag: '--password-file',
      parse: given,
    }),
    secondFactor: async () =>
      options.totp ?? dialogue.ask({ message: 'TOTP code or recovery key', flag: '--totp', parse: given }),
  };
}

export async function askToken(setup: Setup): Promise<Token> {
  const { options, dialogue } = setup;
  const id =
    options.tokenId ??
    (await dialogue.ask({ message: 'Token id (user@realm!name)', flag: '--token-id', parse: parseTokenId }));
  const secret = await secretFrom(setup, options.tokenSecretFile, {
    message: `Secret of ${id}`,
    flag: '--token-secret-file',
    parse: (text) => matching(/^[\w-]+$/, 'one word, the UUID that Proxmox showed')(text.trim()),
  });
  return { id, secret };
}

/** `--level` without `--pool` means the whole cluster. */
export async function askPurpose({ options, dialogue }: Setup, before?: Purpose): Promise<Purpose> {
  if (options.level) return { level: options.level, pool: options.pool };
  const levels = LEVELS.filter((level) => level !== 'admin' || !options.pool);
  const level = await dialogue.choose({
    message: 'What may the assistant do?',
    flag: `--level ${levels.join('|')}`,
    options: levels.map((value) => ({ value, label: value, hint: LEVEL_SUMMARIES[value] })),
    suggestion: levels.find((each) => each === before?.level),
  });
  if (level === 'admin') return { level };
  const pool =
    options.pool ??
    (await dialogue.ask({
      message: 'Only in one pool? Its name, or * for all guests',
      flag: '--pool',
      suggestion: before?.pool,
      fallback: '*',
      parse: (text) => (text === '*' ? undefined : parsePool(text)),
    }));
  return { level, pool };
}

/**
 * Defaults to the cluster's name in the file, or else its name in Proxmox.
 * Never replaces another cluster's entry without asking.
 */
export async function askName({ options, dialogue, file }: Setup, contact: TrustedHost, own?: string): Promise<string> {
  const stored = file.clusters();
  const other = contact.known ? undefined : stored.find(({ name }) => name === options.name);
  if (other?.hosts.length) {
    dialogue.warn(
      `${other.name} is at ${joinFirst(other.hosts.map(formatHost))} in the config file, which may be another cluster. Going ahead replaces its hosts, certificates and login.`,
    );
  }
  const settled = options.name ?? contact.known?.name;
  if (settled) return settled;
  const { name: host } = contact.host;
  const wanted = (own ?? (isIP(host) ? 'pve' : host.replace(/\..*/, ''))).replace(/[^\w-]/g, '-').slice(0, 63);
  const name = /^(default$|[_-]|$)/.test(wanted) ? 'pve' : wanted;
  if (!stored.some((cluster) => cluster.name === name)) return name;
  return dialogue.ask({
    message: `The config file has another cluster named ${name}. A name for this one (${name} replaces the other)`,
    flag: '--name',
    parse: parseName,
  });
}
