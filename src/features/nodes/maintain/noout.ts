import type { Context } from '../../../cluster/context.ts';
import { canSetFlags, readOsds } from '../../../cluster/health/ceph.ts';
import { readMembership } from '../../../cluster/health/quorum.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { Failure } from '../../../core/errors.ts';
import type { Job } from '../../../jobs/job.ts';
import { setNooutOverSsh } from '../../../jobs/node-commands.ts';
import { write } from '../../../jobs/write.ts';
import { cephFlagRequest } from '../../../pve/api/ceph.ts';
import { nooutRequest } from '../../../pve/node-commands/requests.ts';
import type { ApiRequest } from '../../../pve/request.ts';
import type { SshRequest } from '../../../pve/ssh-request.ts';
import { PRIVILEGES } from './privileges.ts';
import type { Progress } from './progress.ts';
import type { NooutAccess } from './work.ts';

/** How the flag can be changed, if it can. */
export async function planNoout(context: Context, hosts: string[]): Promise<NooutAccess | undefined> {
  if (await canSetFlags(context)) {
    await requirePrivileges(context, ['/'], PRIVILEGES.ceph.cluster, "A reboot sets Ceph's noout flag. ");
    return { hosts, overSsh: false };
  }
  if (!context.api.sshObjection) return { hosts, overSsh: true };
  context.warn(
    `Ceph's noout flag cannot be changed, since SSH is off and the node that answers has no Ceph. Without it, Ceph starts to copy data if a reboot takes over 10 minutes. To have it set, point PVE_HOST at ${hosts[0]}.`,
  );
  return undefined;
}

export function flagRequest({ hosts, overSsh }: NooutAccess, value: boolean): ApiRequest | SshRequest {
  return overSsh ? nooutRequest(hosts[0] ?? '', value) : cephFlagRequest('noout', { value });
}

/** A node with Ceph that is up. The one that reboots is the last choice, since it may be about to go down. */
async function hostToAsk(job: Job, { hosts }: NooutAccess, rebooting: string): Promise<string> {
  const { seen } = await readMembership(job);
  return hosts.find((host) => host !== rebooting && seen.includes(host)) ?? rebooting;
}

async function isSet(job: Job, host: string): Promise<boolean> {
  const osds = await readOsds(job, host);
  if (osds) return osds.noout;
  throw new Failure('failed', `${host} does not tell whether Ceph's noout flag is set.`);
}

async function change(job: Job, access: NooutAccess, host: string, value: boolean): Promise<void> {
  if (access.overSsh) return setNooutOverSsh(job, host, value);
  await write(job, `noout=${value}`, {
    request: cephFlagRequest('noout', { value }),
    doing: `${value ? 'setting' : 'clearing'} Ceph's noout flag`,
    did: `${value ? 'set' : 'cleared'} Ceph's noout flag`,
    tookEffect: async () => (await isSet(job, host)) === value,
  });
}

export async function setNoout(job: Job, progress: Progress, access: NooutAccess, node: string): Promise<void> {
  const host = await hostToAsk(job, access, node);
  if (await isSet(job, host)) {
    if (!progress.ownsNoout) job.warn("Ceph's noout flag was already set by someone else, and is left set.");
    return;
  }
  progress.ownsNoout = true;
  await change(job, access, host, true);
}

export async function clearOwnNoout(
  job: Job,
  progress: Progress,
  access: NooutAccess | undefined,
  node: string,
): Promise<void> {
  if (!progress.ownsNoout || !access) return;
  const host = await hostToAsk(job, access, node);
  if (await isSet(job, host)) await change(job, access, host, false);
  progress.ownsNoout = false;
}
