import { attempt, Failure } from '../../core/errors.ts';
import { getMigrationCapabilities } from '../../pve/api/nodes.ts';
import { ApiFailure } from '../../pve/errors.ts';
import { numbered } from '../../pve/guest-config.ts';
import { isTrue } from '../../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { label } from '../guest.ts';
import { uncheckedBy } from '../unchecked.ts';
import type { MigrationFacts } from './migration-facts.ts';

/** Whether a live migration can take the firewall's connection states along. Both nodes must support that. */
export async function keepsConnections(context: Context, facts: MigrationFacts, target: string): Promise<boolean> {
  const { guest, mode, config, preconditions } = facts;
  if (mode !== 'live' || !preconditions.sendsConntrack) return false;
  const offered = await attempt(getMigrationCapabilities(context.api, target, OPTIONAL_READ_MS));
  if (!(offered instanceof Failure) && offered['has-dbus-vmstate']) return true;
  if (!numbered(config, 'net').some(([, nic]) => isTrue(nic.get('firewall')))) return false;
  const risk = `a firewall may drop the open connections of ${label(guest)}`;
  if (offered instanceof Failure && !(offered instanceof ApiFailure && offered.status === 501))
    context.warn(
      `${risk}, since it is unknown whether ${target} can take over their state: ${offered.message}`,
      uncheckedBy(offered, 'whether open connections survive a firewall on the target'),
    );
  else context.warn(`${risk}, since ${target} cannot take over their state. Upgrading ${target} fixes that.`);
  return false;
}
