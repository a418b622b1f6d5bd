import { readSettings, type Settings, type SshStandIn, withSshStandIn } from '../../core/settings/index.ts';

/** SSH is turned on only here, together with its stand-in, so that no `ssh` is aimed at a simulated node's address. */
export function demoSettings(variables: Record<string, string>, ssh: SshStandIn): Settings {
  return withSshStandIn(readSettings({ ...variables, PVE_SSH_ENABLED: 'true' }), ssh);
}
