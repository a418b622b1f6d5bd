import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, label, readConfig } from '../../../cluster/guest.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { KEPT_VARIABLES } from '../../../guard/hidden-variables.ts';
import { REDACTED } from '../../../guard/redaction.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { slot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { updateConfigRequest } from '../../../pve/api/guest-changes.ts';
import type { GuestConfig } from '../../../pve/guest-config.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';
import { asText } from '../../../pve/values.ts';
import { shown } from '../../guests/configure/index.ts';
import type { GivenConfig } from './settings.ts';

/** An OCI image overwrites these while the container is created, so the caller's are set afterwards. */
const OVERWRITTEN = ['env', 'entrypoint', 'cmode'];

/** Null stands for a secret, which is taken from the call's arguments. An empty value removes the image's. */
export const overrides = z.record(z.string(), z.string().nullable());

type Overrides = z.infer<typeof overrides>;

const DIGEST = slot('overrides/digest', z.string());
const CONTROL = /[\x00-\x08\x0a-\x1f\x7f]/;

const nameOf = (variable: string): string => variable.slice(0, variable.indexOf('='));

/** Proxmox separates variables with NUL, which people cannot type. A line break or a spelt `\0` does as well. */
export function parseEnv(text: string): string[] {
  const variables = text
    .split(/\0|\r?\n|\\(?:0|u0000|x00)(?=[a-z_]\w*=)/i)
    .map((line) => line.trimStart().replace(/^export (?=\w+=)/, ''))
    .filter((line) => line && !line.startsWith('#'));
  const odd = variables.findIndex((variable) => !/^\w+=/.test(variable) || CONTROL.test(variable));
  if (odd < 0) return variables;
  // The text is not quoted, since it may be a secret.
  throw new Failure(
    'invalid_input',
    `config.env takes one NAME=value a line, with a name of letters, digits and _, but entry ${odd + 1} is not one.`,
  );
}

function warnOfEnv(context: Context, variables: readonly string[]): void {
  const named = (pattern: RegExp): string => joinFirst(variables.filter((each) => pattern.test(each)).map(nameOf));
  const [joined, quoted] = [named(/[,; ][A-Z_][A-Z\d_]+=/), named(/^\w+=(["']).*\1$/)];
  if (joined) context.warn(`all that follows ${joined} on its line is its value. Put each variable on its own line.`);
  if (quoted) context.warn(`the quotes around the value of ${quoted} are part of it.`);
}

/** Splits a container's settings into those for its creation, and those that its image would overwrite. */
export function planApplication(
  context: Context,
  planned: Record<string, string>,
  config: GivenConfig,
): { settings: Record<string, string>; overrides?: Overrides } {
  const entrypoint = asText(config.entrypoint);
  if (CONTROL.test(entrypoint))
    throw new Failure('invalid_input', 'config.entrypoint must be one line: the command and its arguments.');
  const variables = parseEnv(asText(config.env));
  warnOfEnv(context, variables);
  if ('ssh-public-keys' in planned)
    context.warn('an OCI application image seldom runs an SSH server, so the SSH keys may let nobody in.');
  const settings = Object.fromEntries(Object.entries(planned).filter(([key]) => key !== 'env' && key !== 'entrypoint'));
  // Proxmox does this only for an image's own command. Without it, nothing would bring the network up.
  if (entrypoint && !/^\/sbin\/init\b/.test(entrypoint)) {
    settings.cmode ??= 'console';
    for (const [key, nic] of Object.entries(settings))
      if (/^net\d+$/.test(key) && !parseProperties(nic).has('host-managed')) settings[key] = `${nic},host-managed=1`;
  }
  const given = OVERWRITTEN.filter((key) => key in config && (key !== 'env' || variables.length > 0)).map((key) => {
    const value = planned[key] ?? '';
    return [key, shown(key, value) === value ? value : null] as const;
  });
  return { settings, overrides: given.length > 0 ? Object.fromEntries(given) : undefined };
}

function valuesOf(wanted: Overrides, config: () => GivenConfig): [string, string][] {
  return Object.entries(wanted).map(([key, stored]) => {
    const value = stored ?? asText(config()[key]);
    return [key, key === 'env' ? parseEnv(value).join('\0') : value];
  });
}

function requestOf(guest: GuestAddress, values: readonly [string, string][]): ApiRequest {
  const removed = values.flatMap(([key, value]) => (value ? [] : key));
  const set = Object.fromEntries(values.filter(([, value]) => value));
  return updateConfigRequest(guest, { ...set, delete: removed.join(',') || undefined }, false);
}

const wordsOf = (guest: GuestSummary, wanted: Overrides): string =>
  `${Object.keys(wanted).join(', ')} of ${label(guest)}`;

export function overrideStep(guest: GuestSummary, wanted: Overrides, config: GivenConfig): PlanStep {
  return {
    vmid: guest.vmid,
    action: `set ${wordsOf(guest, wanted)}${'env' in wanted ? ", keeping the image's other variables" : ''}`,
    after: Object.entries(wanted)
      .map(([key, value]) => `${key}: ${value === '' ? 'none' : (value ?? REDACTED)}`)
      .join('; '),
    request: requestOf(
      guest,
      valuesOf(wanted, () => config),
    ),
  };
}

export async function applyOverrides(
  job: Job,
  guest: GuestSummary,
  wanted: Overrides,
  config: () => GivenConfig,
): Promise<boolean> {
  const before = await once(job, DIGEST, async () => asText((await readConfig(job, guest)).digest));
  const showsAll = (current: GuestConfig): boolean =>
    Object.entries(wanted).every(([key, value]) =>
      value === null ? key in current : asText(current[key]).trim() === value.trim(),
    );
  const words = wordsOf(guest, wanted);
  await write(job, 'overrides', {
    request: () =>
      requestOf(
        guest,
        valuesOf(wanted, config).map(([key, value]) => [key, key === 'env' ? KEPT_VARIABLES + value : value]),
      ),
    doing: `setting ${words}`,
    did: `set ${words}`,
    // Secret values cannot be read back, so only the digest shows that they have changed.
    async tookEffect() {
      const current = await readConfig(job, guest);
      return showsAll(current) && current.digest !== before;
    },
  });
  if (showsAll(await readConfig(job, guest))) return true;
  throw new Failure('failed', `Proxmox reported success, but did not set ${words}. Use pve_configure.`);
}
