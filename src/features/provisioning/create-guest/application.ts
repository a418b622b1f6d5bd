import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, label, readConfig } from '../../../cluster/guest.ts';
import { CONTROL, isEmptyEdit, keepingVariables, parseEnv, warnOfEnv } from '../../../cluster/guests/variables.ts';
import { Failure } from '../../../core/errors.ts';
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
const CONFIRMED = slot('overrides/confirmed', z.boolean());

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
  const given = OVERWRITTEN.filter((key) => key in config && (key !== 'env' || !isEmptyEdit(variables))).map((key) => {
    const value = planned[key] ?? '';
    return [key, shown(key, value) === value ? value : null] as const;
  });
  return { settings, overrides: given.length > 0 ? Object.fromEntries(given) : undefined };
}

function requestOf(guest: GuestAddress, wanted: Overrides, config: () => GivenConfig): ApiRequest {
  const values = Object.entries(wanted).map(([key, stored]) => [key, stored ?? asText(config()[key])] as const);
  const removed = values.flatMap(([key, value]) => (value ? [] : key));
  const set = Object.fromEntries(values.filter(([, value]) => value));
  return keepingVariables(updateConfigRequest(guest, { ...set, delete: removed.join(',') || undefined }, false));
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
    request: requestOf(guest, wanted, () => config),
  };
}

export async function applyOverrides(
  job: Job,
  guest: GuestSummary,
  wanted: Overrides,
  config: () => GivenConfig,
): Promise<boolean> {
  const before = await once(job, DIGEST, async () => asText((await readConfig(job, guest)).digest));
  const request = (): ApiRequest => requestOf(guest, wanted, config);
  const showsAll = async (current: GuestConfig): Promise<boolean> =>
    Object.entries(wanted).every(
      ([key, value]) =>
        key === 'env' || (value === null ? key in current : asText(current[key]).trim() === value.trim()),
    ) &&
    (!('env' in wanted) || job.api.showsVariables(request()));
  const words = wordsOf(guest, wanted);
  await write(job, 'overrides', {
    request,
    doing: `setting ${words}`,
    did: `set ${words}`,
    // A secret in the command cannot be read back, so only the digest shows that it has changed.
    async tookEffect() {
      const current = await readConfig(job, guest);
      return current.digest !== before && showsAll(current);
    },
  });
  if (await once(job, CONFIRMED, async () => showsAll(await readConfig(job, guest)))) return true;
  throw new Failure('failed', `Proxmox reported success, but did not set ${words}. Use pve_configure.`);
}
