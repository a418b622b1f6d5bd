import type { Context } from '../../../cluster/context.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { CLOUD_INIT_KEY, hostNameWarning, overrideOf } from '../../../pve/cloud-init.ts';
import { type ProvisionInput, settingsFor } from './input.ts';
import type { Draft } from './origin.ts';

const PARAMETERS: Partial<Record<string, string>> = { ciuser: 'user', sshkeys: 'ssh_keys', ipconfig0: 'ip' };

/** Refuses the settings that a `cicustom` snippet overrides. The name cannot be left out, so it gets a warning. */
export function checkOverrides(
  context: Context,
  input: ProvisionInput,
  ip: string | undefined,
  { guest, config }: Draft,
): void {
  const lost = Object.keys(settingsFor(input, guest.type, ip)).flatMap((key) => {
    const found = CLOUD_INIT_KEY.test(key) && key in config ? overrideOf(config, key) : undefined;
    return found ? { ...found, given: key in (input.config ?? {}) ? `config.${key}` : (PARAMETERS[key] ?? key) } : [];
  });
  if (lost.length > 0) {
    const parts = new Map(lost.map(({ part, snippet }) => [part, snippet]));
    const causes = [...parts].map(([part, snippet]) => `the ${part} data with ${snippet}`).join(' and ');
    const without = [...parts.keys()].map((part) => `${part}=`).join(',');
    throw new Failure(
      'invalid_input',
      `${joinFirst(lost.map(({ given }) => given))} would have no effect, since cicustom replaces ${causes}. Put ${lost.length > 1 ? 'them' : 'it'} in the snippet instead, or do without the snippet by giving config {"cicustom":"${without}"}.`,
    );
  }
  const warning = hostNameWarning(config);
  if (warning) context.warn(warning);
}
