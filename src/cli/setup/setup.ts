import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { systemClock } from '../../core/clock.ts';
import { messageOf } from '../../core/errors.ts';
import { configPath, type Environment, readSettings } from '../../core/settings/index.ts';
import { joinFirst } from '../../core/text.ts';
import { purposeOf } from '../../pve/levels.ts';
import { judgeTools, toolReport } from '../doctor/tools.ts';
import { type Access, Connections, defaultTokenName, withGivenToken, withNewToken, withToken } from './access.ts';
import { configurationFor, stableNodePath } from './clients.ts';
import { ConfigFile, type Token } from './config-file.ts';
import type { Setup } from './context.ts';
import { unattended } from './dialogue.ts';
import { pveumScript, revokeLine } from './enrolment.ts';
import { entryEdits, isInUse } from './entry.ts';
import { HELP, parseOptions } from './options.ts';
import { prompting } from './prompts.ts';
import { askPurpose } from './questions.ts';
import { routeToStore } from './route.ts';
import { trustHost } from './trusted-host.ts';

async function printCommands(setup: Setup): Promise<void> {
  const { options, dialogue } = setup;
  const purpose = await askPurpose(setup);
  const major =
    options.major ??
    (options.level
      ? '9'
      : await dialogue.choose({
          message: 'Which Proxmox VE?',
          flag: '--pve',
          options: ['9', '8'].map((value) => ({ value, label: value })),
        }));
  dialogue.print(pveumScript(purpose, Number(major), options.tokenName ?? defaultTokenName()));
}

/** The stored token, if it works and is what the flags ask for. */
async function tokenToKeep({ options, dialogue }: Setup, connections: Connections): Promise<Token | undefined> {
  const { level, pool, tokenName } = options;
  const token = connections.contact.known?.token;
  if (!token || (tokenName && !token.id.endsWith(`!${tokenName}`))) return undefined;
  if ((level || pool) && !isDeepStrictEqual(purposeOf(token.id), { level, pool })) return undefined;
  if (await connections.accepts(token)) return token;
  dialogue.warn(`Proxmox rejects the stored token ${token.id}.`);
  return undefined;
}

/** Returns `undefined` if the user only wanted the commands printed. */
async function chooseAccess(setup: Setup, connections: Connections): Promise<Access | undefined> {
  const { options, dialogue } = setup;
  const stored = options.method ? undefined : await tokenToKeep(setup, connections);
  const likeliest = stored ? 'keep' : 'login';
  const method =
    options.method ??
    (options.yes
      ? likeliest
      : await dialogue.choose({
          message: 'Which token should it use?',
          flag: '--password-file, --token-id or --pveum',
          fallback: likeliest,
          options: [
            ...(stored ? [{ value: 'keep', label: `The stored one, ${stored.id}` }] : []),
            { value: 'login', label: 'Create one for me', hint: 'needs one login as an administrator' },
            { value: 'token', label: 'One that I have' },
            { value: 'pveum', label: 'Only print the commands that create one' },
          ],
        }));
  if (method === 'pveum') return undefined;
  if (method === 'token') return withGivenToken(setup, connections);
  return method === 'keep' && stored ? withToken(setup, connections, stored) : withNewToken(setup, connections);
}

/** Shows the plan, and applies it once the user agrees. */
async function applyPlan(setup: Setup, { contact }: Connections, access: Access): Promise<string | undefined> {
  const { options, dialogue, file } = setup;
  const { name, survey, tokenId, steps } = access;
  const route = routeToStore(setup, contact.host, contact.route, name);
  const edits = { ...entryEdits(setup, contact, access), ...route.edits };
  const storesSecret = !isInUse(contact, access);
  const block = (title: string, lines: string[]): string => [title, ...lines.map((line) => `  ${line}`)].join('\n');
  const commands = steps.map(({ line }) => line);
  const plan = [
    ...(steps.length > 0 ? [block('On the cluster, it will do the same as:', commands)] : []),
    ...(file.wouldChange(name, edits) ? [block(`In ${file.path}, it will set:`, file.describe(name, edits))] : []),
    ...(storesSecret ? [`The secret goes in ${file.secretPath(name, tokenId)}, for your eyes only.`] : []),
    ...route.secrets.map(({ what, path }) => `${what} in ${path} beside it, for your eyes only.`),
  ];
  dialogue.say(`Found ${name}, on Proxmox VE ${survey.version}.`);
  if (survey.leftOut.length > 0 && survey.hosts.length === 1)
    dialogue.say(`No failover to ${joinFirst(survey.leftOut)}: their cluster addresses cannot be confirmed from here.`);
  dialogue.say(plan.join('\n') || 'All is set up already: there is nothing to change.');
  if (options.dryRun) return undefined;
  if (plan.length === 0) return access.secret;
  if (!options.yes) await dialogue.agree({ message: 'Go ahead?', flag: '--yes', suggestion: true });

  file.ensureWritable();
  const secret = await access.apply();
  if (storesSecret) file.keepToken(name, { id: tokenId, secret });
  for (const { path, content } of route.secrets) file.keepSecret(path, content);
  file.edit(name, edits);
  const former = contact.known?.token?.id;
  if (former && former !== tokenId)
    dialogue.warn(`${name} no longer uses ${former}. If nothing else does, revoke it: ${revokeLine(former)}`);
  return secret;
}

/** Loads the written config as the server will, to verify it. */
async function verifyConfig(
  { dialogue, env, file }: Setup,
  connections: Connections,
  name: string,
  token: Token,
): Promise<void> {
  try {
    const settings = readSettings({ ...env, PVE_CONFIG: file.path });
    for (const cluster of settings.clusters.filter((each) => each.name === name)) {
      const { detail, fix } = judgeTools(await toolReport(settings, cluster, connections.asToken(token)), cluster);
      if (fix) dialogue.warn(`${detail}. To mend that: ${fix}`);
      else dialogue.say(`${name} is connected as ${token.id}, with ${detail}. pve-mcp doctor lists them.`);
    }
  } catch (error) {
    throw new Error(`${name} is stored, but the server could not use it yet: ${messageOf(error)}`);
  }
  if (env.PVE_HOST) dialogue.warn('PVE_HOST is set in this shell, where it adds another cluster, named default.');
}

/** A client starts the server without this shell's variables, yet both must use the same journal and pause file. */
function variablesFor({ env, file }: Setup): Record<string, string> {
  const stateDirIn = (variables: Environment): string => readSettings({ ...variables, PVE_CONFIG: file.path }).stateDir;
  const stateDir = stateDirIn(env);
  const isUsual = stateDir === stateDirIn({ ...env, PVE_STATE_DIR: undefined, XDG_STATE_HOME: undefined });
  return {
    PVE_CONFIG: file.path,
    ...(!isUsual && { PVE_STATE_DIR: stateDir }),
    ...(env.NODE_EXTRA_CA_CERTS && { NODE_EXTRA_CA_CERTS: resolve(env.NODE_EXTRA_CA_CERTS) }),
  };
}

function printClients(setup: Setup, script: string): void {
  const { options, dialogue } = setup;
  const launch = { command: stableNodePath(), args: [script], env: variablesFor(setup) };
  if (/[/\\]_npx[/\\]/.test(script))
    dialogue.warn(
      'This copy of pve-mcp is in the cache of npx, which can be emptied. Install it, and run setup again.',
    );
  const sections = options.clients.map((client) => {
    const { title, where, text: configuration } = configurationFor(client, launch, process.platform);
    return `# ${title}: ${where}\n${configuration}\n`;
  });
  dialogue.print(sections.join('\n'));
}

/** `script` is the file that starts this server. */
export async function runSetup(setup: Setup, script: string): Promise<void> {
  if (setup.options.method === 'pveum') return printCommands(setup);
  const connections = new Connections(setup, await trustHost(setup));
  try {
    const access = await chooseAccess(setup, connections);
    if (!access) return await printCommands(setup);
    const secret = await applyPlan(setup, connections, access);
    if (!secret) return;
    await verifyConfig(setup, connections, access.name, { id: access.tokenId, secret });
    printClients(setup, script);
  } finally {
    connections.close();
  }
}

export async function setupCommand(args: string[]): Promise<void> {
  const { env, stdin, stdout, stderr } = process;
  const options = parseOptions(args);
  if (options.help) return void stdout.write(HELP);
  const streams = { stdout: (out: string) => void stdout.write(out), stderr: (out: string) => void stderr.write(out) };
  const dialogue = stdin.isTTY && stderr.isTTY ? prompting() : unattended(streams);
  const file = new ConfigFile(configPath(env));
  const script = realpathSync(process.argv[1] ?? '');
  await runSetup({ options, dialogue, file, env, clock: systemClock, stdin: () => text(stdin) }, script);
}
