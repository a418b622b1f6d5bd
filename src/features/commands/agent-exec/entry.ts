import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, type LiveGuest, label, readConfig, refuseTemplate } from '../../../cluster/guest.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { OutOfReach } from '../../../jobs/guests/each-guest.ts';
import { agentEnabled, isWindows } from '../../../pve/guest-config.ts';
import type { ApiRequest } from '../../../pve/request.ts';
import type { SshRequest } from '../../../pve/ssh-request.ts';
import { type Command, execRequest } from './agent-command.ts';
import { containerRequest } from './ssh-command.ts';

async function requireSsh({ api }: Context, guest: LiveGuest): Promise<void> {
  const login = await attempt(api.locate(guest.node));
  if (login instanceof Failure) throw new OutOfReach(login.code, `${label(guest)} is a container: ${login.message}`);
}

/**
 * Refuses unless commands can run in the guest: through its agent, or for a container over SSH. `windows` comes from
 * the config.
 */
export async function checkEntry(context: Context, guest: LiveGuest): Promise<{ windows: boolean }> {
  refuseTemplate(guest);
  const config = guest.type === 'vm' ? await readConfig(context, guest) : undefined;
  if (!config) await requireSsh(context, guest);
  else if (!agentEnabled(config)) {
    throw new Failure(
      'failed',
      `the guest agent is not enabled for ${label(guest)}. Set agent=1 in its config, shut it down and start it, and have qemu-guest-agent installed inside.`,
    );
  }
  if (guest.state !== 'running') {
    throw new Failure(
      'conflict',
      `${label(guest)} is ${guest.state}, so the command did not run. Start it with pve_power.`,
    );
  }
  return { windows: isWindows(config ?? {}) };
}

/** The request that starts a command in a guest of either type, for a plan to show. */
export function entryRequest(guest: GuestSummary, command: Command, windows: boolean): ApiRequest | SshRequest {
  return guest.type === 'container' ? containerRequest(guest, command) : execRequest(guest, command, windows);
}
