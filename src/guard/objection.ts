import { type Effect, onlyReads, type Policy } from '../core/policy.ts';

export const SSH_IS_OFF =
  'node SSH is off. Its administrator can set PVE_SSH_ENABLED=true (in the config file, ssh_enabled = true under the cluster).';

export function whySshIsOff({ origins }: Policy): string {
  const refuser = origins.find(({ allowSsh }) => allowSsh === false);
  return refuser ? `node SSH is off. Its administrator can turn on ${refuser.setting}.` : SSH_IS_OFF;
}

/** Why the policy refuses these effects, if it does. `lacksSsh` says that they need SSH, and that it is off. */
export function objectionTo(effects: readonly Effect[], policy: Policy, lacksSsh = false): string | undefined {
  const { allowWrites, writesSetting, origins } = policy;
  if (onlyReads(effects)) return undefined;
  if (!allowWrites) return `this server is read-only. Its administrator can set ${writesSetting}.`;
  if (lacksSsh) return whySshIsOff(policy);
  for (const effect of effects) {
    const deniers = origins.filter(({ deny }) => deny?.includes(effect)).map(({ setting }) => setting);
    if (deniers.length > 0)
      return `it has the effect ${effect}, which ${deniers.join(' and ')} ${deniers.length > 1 ? 'forbid' : 'forbids'}.`;
  }
  const setting = boundingSetting(policy);
  return setting && effects.includes('admin')
    ? `it has the effect admin, which reaches past guests, so ${setting} forbids it.`
    : undefined;
}

/** The name of a scope or protect setting that is in force, if there is one. */
export function boundingSetting({ origins }: Pick<Policy, 'origins'>): string | undefined {
  return (origins.find(({ scope }) => scope) ?? origins.find(({ protect }) => protect))?.setting;
}
