import type { Survey } from '../../../cluster/backups/archive.ts';
import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import type { ListedGuest } from '../../../cluster/inventory.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { digestOf } from '../../../core/json.ts';
import { joinFirst } from '../../../core/text.ts';
import { formatTime } from '../../../core/units.ts';
import type { Plan } from '../../../jobs/operation.ts';
import type { StorageDefinition } from '../../../pve/api/storage.ts';
import type { GuestConfig } from '../../../pve/guest-config.ts';
import type { SnapshotVolumes } from '../../../pve/node-commands/output.ts';
import { moveConfigRequest } from '../../../pve/node-commands/requests.ts';
import { path } from '../../../pve/request.ts';
import type { Homes } from './homes.ts';
import { type Needs, needsOf } from './needs.ts';
import { ageOf, offerBackup, offerReplica } from './offers.ts';
import { PRIVILEGES } from './privileges.ts';
import type { Replica, Replicas } from './replicas.ts';
import type { Handover } from './work.ts';

/** What all guests of one plan share. */
export interface Planning {
  context: Context;
  survey: Survey;
  definitions: readonly StorageDefinition[];
  replicas: Replicas;
  homes: Homes;
  target?: string;
}

/** A replica is older than the disks, so it is used only if the caller names its node. Otherwise this makes offers. */
async function requireReplica(
  { context, survey, replicas, target }: Planning,
  guest: ListedGuest,
  config: GuestConfig,
  { local, hasSharedDisks }: Needs,
): Promise<Replica> {
  const gaps: string[] = [];
  const found = (await replicas.of(guest.vmid, local)).open((gap) => gaps.push(gap));
  const named = found.find(({ node }) => node === target);
  if (named) return named;
  const offers = [
    ...found.map((replica) => offerReplica(context, guest.vmid, replica)),
    ...gaps,
    ...(found.length + gaps.length === 0 ? ['It has no replica.'] : []),
    await offerBackup(context, survey, guest.vmid, config),
  ];
  const disks = joinFirst(local.map(({ key, storage }) => `${key} (${storage})`));
  const rest = hasSharedDisks ? ' Its other disks are shared, and have newer data than any copy.' : '';
  throw new Failure(
    'conflict',
    `${label(guest)} has ${disks} on the local storage of ${guest.node}, so its latest data is only there.${rest}\n${offers.join('\n')}`,
  );
}

export async function planGuest(
  planning: Planning,
  guest: ListedGuest,
  config: GuestConfig,
  snapshots: SnapshotVolumes,
): Promise<Plan<Handover>> {
  const { context, definitions, homes } = planning;
  const { vmid, node } = guest;
  await requirePrivileges(context, [`/vms/${vmid}`], PRIVILEGES.guest);
  const needs = needsOf(guest, config, snapshots, definitions);
  const [hidden] = needs.hidden;
  if (hidden) {
    await requirePrivileges(context, [path`/storage/${hidden}`], PRIVILEGES.storage);
    throw new Failure('conflict', `${label(guest)} has a disk on ${hidden}, and the cluster has no such storage.`);
  }
  const replica = needs.local.length > 0 ? await requireReplica(planning, guest, config, needs) : undefined;
  if (needs.risks.length > 0 && !planning.target)
    throw new Failure(
      'conflict',
      `${label(guest)} was left on ${node}: ${needs.risks.join('. Also, ')}. To recover it all the same, repeat the call for it alone, with target.`,
    );
  const target = await attempt(homes.choose(guest, config, needs, planning.target));
  if (target instanceof Failure) {
    // Its shared storage may have been served by the dead node.
    const offer = planning.target ? '' : `\n${await offerBackup(context, planning.survey, vmid, config)}`;
    throw new Failure(target.code, target.message + offer);
  }
  for (const note of [...needs.risks, ...needs.notes]) context.warn(`${label(guest)}: ${note}.`);
  const loss = replica && `all that it wrote after ${formatTime(replica.time * 1000)}`;
  if (replica) {
    const mixed = needs.hasSharedDisks ? ' Its shared disks are newer, and may not match the replica.' : '';
    context.warn(
      `${label(guest)} gets its replica, and loses ${loss}. When ${node} returns, replication overwrites the newer data there; disable the job first to keep it.${mixed}`,
    );
  }
  const disks = replica ? `its replica, which is ${ageOf(context, replica.time)} old` : 'its shared disks';
  return {
    work: { target, config: digestOf(config), replicated: replica?.time },
    steps: [
      {
        vmid,
        action: `recover ${label(guest)} with ${disks}, and leave it stopped`,
        before: node,
        after: target,
        request: moveConfigRequest(guest, target),
        concerns: loss ? [`give ${label(guest)} its replica, losing ${loss}`] : [],
        choices: { [`target of ${vmid}`]: target },
      },
    ],
  };
}
