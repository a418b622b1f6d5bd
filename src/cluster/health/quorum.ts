import { Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import { getClusterStatus } from '../../pve/api/cluster.ts';
import { getQdevice, getVoters } from '../../pve/api/corosync.ts';
import { getHaResourceIds } from '../../pve/api/ha.ts';
import { type StatedMembership, statedMembership } from '../../pve/quorum.ts';
import type { Context } from '../context.ts';

export async function readMembership({ api }: Context, withinMs?: number): Promise<StatedMembership> {
  return statedMembership(await getClusterStatus(api, withinMs));
}

/**
 * Refuses unless more than half of all votes stay online without `node`. With `allowsPair`, two nodes may lose quorum if
 * HA manages nothing, since no node then fences itself and guests keep running.
 */
export async function requireQuorumWithout(
  context: Context,
  node: string,
  { allowsPair = false } = {},
): Promise<StatedMembership & { losesQuorum?: true }> {
  const membership = await readMembership(context);
  if (membership.cluster === undefined) return membership;
  if (!membership.quorate)
    throw new Failure('conflict', `the cluster has no quorum, so ${node} is not rebooted. Bring its nodes back first.`);
  const [members, device] = await Promise.all([getVoters(context.api), getQdevice(context.api)]);
  const voters = members.map(({ node: name, quorum_votes: votes = 1 }) => ({
    name,
    votes,
    online: membership.seen.includes(name),
  }));
  if (device.State !== undefined) {
    const votes = /lms/i.test(device.Algorithm ?? '') ? members.length - 1 : 1;
    voters.push({ name: 'the QDevice', votes, online: device.State === 'Connected' });
  }
  const sum = (counted: typeof voters): number => counted.reduce((total, { votes }) => total + votes, 0);
  const [all, left] = [sum(voters), sum(voters.filter(({ name, online }) => online && name !== node))];
  const needed = Math.floor(all / 2) + 1;
  const nodeVotes = sum(voters.slice(0, members.length).filter(({ name, online }) => online && name !== node));
  if (left >= needed && nodeVotes < needed)
    context.warn(
      `while ${node} reboots, quorum depends on the QDevice, and Proxmox shows its connection only for ${membership.local}. Check pvecm status on the other nodes.`,
    );
  if (left >= needed) return membership;
  const isPair = allowsPair && members.length === 2 && members.every((each) => membership.seen.includes(each.node));
  if (isPair && (await getHaResourceIds(context.api)).length === 0) return { ...membership, losesQuorum: true };
  const absent = voters.filter(({ online }) => !online).map(({ name }) => name);
  const remedy = absent.length > 0 ? `Bring back ${joinFirst(absent)}` : 'Add a node or a QDevice';
  throw new Failure(
    'conflict',
    `rebooting ${node} would lose quorum: ${left} of ${all} votes would be left, and ${needed} are needed.${isPair ? ' HA would then fence the other node.' : ''} ${remedy}, or do without the reboot.`,
  );
}
