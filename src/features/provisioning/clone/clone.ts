import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { guestSummary, label, readConfig, summaryOf } from '../../../cluster/guest.ts';
import { findGuest } from '../../../cluster/guests/find-guest.ts';
import { checkGuestName, copyName, refuseNameInUse } from '../../../cluster/guests/names.ts';
import { checkNode, type Inventory, isOffline, readInventory } from '../../../cluster/inventory.ts';
import {
  checkPool,
  freeId,
  idTaken,
  isFreeId,
  type NewGuestFacts,
  requireOnNewGuest,
} from '../../../cluster/new-guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import type { MigrationOptions } from '../../../cluster/placement/migration-options.ts';
import { NewGuestNodes } from '../../../cluster/placement/new-guests.ts';
import { readStorages } from '../../../cluster/storage/storage.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { confirmArrival, hasArrived, noteCreation, reserveName, withNewId } from '../../../jobs/guests/new-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { Operation, Plan, PlanStep } from '../../../jobs/operation.ts';
import { flagSlot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { cloneGuestRequest, updateConfigRequest } from '../../../pve/api/guest-changes.ts';
import { appliedAddressesOf, cidataCopyWarning, hostNameWarning } from '../../../pve/cloud-init.ts';
import { TRANSIENT_LOCK } from '../../../pve/errors.ts';
import { NAME_KEY, tagsIn } from '../../../pve/guest-config.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';
import { migrateRequest, migrateWrite, migrationPrivileges } from '../../guests/migrate/index.ts';
import { PRIVILEGES } from './privileges.ts';
import { chooseRoute, spaceOfClone } from './route.ts';
import { readSource, type Source } from './source.ts';

const NOTED = flagSlot('noted');

export interface CloneInput {
  vmid: string;
  newid?: number;
  name?: string;
  target?: string;
  storage?: string;
  full?: boolean;
  snapname?: string;
  pool?: string;
  /** These are added to the source's tags. */
  tags?: string[];
}

export const cloneFields = guestSummary.extend({ linked: z.boolean() });

export const cloneWork = z.object({
  source: guestSummary,
  newid: z.number().optional(),
  name: z.string().optional(),
  node: z.string(),
  snapname: z.string().optional(),
  pool: z.string().optional(),
  /** The clone's tags, and whether its source lacks some of them. */
  tags: z.array(z.string()),
  retag: z.boolean(),
  linked: z.boolean(),
  storage: z.string().optional(),
  format: z.string().optional(),
  migration: z.object({ storage: z.string().optional() }).optional(),
});

type CloneWork = z.infer<typeof cloneWork>;

function nameOf({ name, source }: Pick<CloneWork, 'name' | 'source'>, vmid: number): string {
  return name ?? copyName(source, vmid);
}

function factsOf(work: Pick<CloneWork, 'name' | 'source' | 'pool' | 'tags'>): NewGuestFacts {
  return (vmid) => ({
    vmid,
    name: nameOf(work, vmid),
    type: work.source.type,
    template: false,
    pool: work.pool,
    tags: work.tags,
  });
}

function tagRequest(work: CloneWork, vmid: number): ApiRequest {
  return updateConfigRequest(firstAddress(work, vmid), { tags: work.tags.join(';') });
}

/** Where the clone is once its task has ended. */
function firstAddress({ source, node, migration }: CloneWork, vmid: number): GuestAddress {
  return { vmid, type: source.type, node: migration ? source.node : node };
}

function cloneRequest(work: CloneWork, newid: number): ApiRequest {
  const { source, linked, storage, format, snapname, pool } = work;
  const { node } = firstAddress(work, newid);
  const name = { [NAME_KEY[source.type]]: nameOf(work, newid) };
  const target = node === source.node ? undefined : node;
  return cloneGuestRequest(source, { newid, ...name, full: !linked, storage, format, snapname, pool, target });
}

function migrationOf({ node, migration }: CloneWork): MigrationOptions {
  return { target: node, mode: 'offline', storage: migration?.storage };
}

async function checkPrivileges(
  context: Context,
  { source, pool, migration, retag }: CloneWork,
  vmid: number,
): Promise<void> {
  const needed = [
    ...PRIVILEGES.main.guest,
    ...(retag ? PRIVILEGES.tags.guest : []),
    ...(migration ? migrationPrivileges(migration) : []),
  ];
  await requirePrivileges(context, [`/vms/${source.vmid}`], PRIVILEGES.main.source);
  await requireOnNewGuest(context, { vmid, pool }, needed);
}

function warnOfCopiedAddresses(context: Context, { config }: Source): void {
  const addresses = appliedAddressesOf(config).map(({ cidr }) => cidr);
  if (addresses.length > 0)
    context.warn(`the clone has its source's static address ${joinFirst(addresses)}; change it before both run.`);
}

/** Reads only. `acceptId` lets a plan for several guests show a different free id for each. */
export async function planClone(
  { vmid: reference, newid, name, target, storage, full, snapname, pool, tags: wantedTags = [] }: CloneInput,
  context: Context,
  acceptId?: (vmid: number) => boolean,
): Promise<Plan<CloneWork> & { vmid: number; source: Source; inventory: Inventory }> {
  if (name !== undefined) checkGuestName(name);
  const { guest, inventory } = await findGuest(context, reference);
  await context.api.checkGuests([guest.vmid], { copying: true });
  const node = target ?? guest.node;
  checkNode(inventory, node);
  if (isOffline(inventory, node))
    throw new Failure('unreachable', `the target node ${node} is offline. Choose another, or omit target.`);
  context.api.drains.requireOpen(node);
  if (newid !== undefined && !(await isFreeId(context, newid))) throw idTaken(newid);
  if (newid === undefined && name !== undefined) refuseNameInUse(context, await readInventory(context), name);

  const source = await readSource(context, guest, snapname);
  const kept = cidataCopyWarning(label(guest), source.config);
  if (kept) context.warn(kept);
  const route = await chooseRoute(context, source, { target: node === guest.node ? undefined : node, storage, full });
  const inherited = tagsIn(source.config);
  const added = wantedTags.filter((tag) => !inherited.some((had) => had.toLowerCase() === tag.toLowerCase()));
  const asked = { source: summaryOf(guest), name, pool, tags: [...inherited, ...added] };
  const placement = context.api.bounds.place(factsOf(asked), newid);
  const tags = [...asked.tags, ...placement.tags];
  const work = {
    ...asked,
    newid,
    node,
    snapname,
    ...route,
    pool: placement.pool,
    tags,
    retag: tags.length > inherited.length,
  };
  if (work.pool) await checkPool(context, work.pool);
  const vmid = newid ?? (await freeId(context, factsOf(work), acceptId));
  await checkPrivileges(context, work, vmid);

  const made = label({ vmid, name: nameOf(work, vmid) });
  const after = `${made} on ${firstAddress(work, vmid).node}, stopped${newid ? '' : '; the id may change, as it is not reserved'}`;
  const action = `make a ${route.linked ? 'linked' : 'full'} clone of ${label(guest)}${snapname ? ` at snapshot ${snapname}` : ''}`;
  const steps: PlanStep[] = [{ vmid, action, before: 'absent', after, request: cloneRequest(work, vmid) }];
  if (work.retag)
    steps.push({
      vmid,
      action: `tag ${made} ${tags.join(', ')}${placement.tags.length > 0 ? ', to bring it into scope' : ''}`,
      request: tagRequest(work, vmid),
    });
  if (route.migration)
    steps.push({
      vmid,
      action: `migrate ${made}`,
      before: guest.node,
      after: node,
      request: migrateRequest(firstAddress(work, vmid), migrationOf(work)),
    });
  return { work, steps, vmid, source, inventory };
}

/** Makes the clone, and proves that it is the job's own. */
export async function beginClone(job: Job, work: CloneWork): Promise<GuestAddress> {
  const { source } = work;
  if (work.name !== undefined && work.newid === undefined) await reserveName(job, work.name);
  const vmid = await withNewId(job, { wanted: work.newid, facts: factsOf(work) }, (newid, lost) => {
    const made = label({ vmid: newid, name: nameOf(work, newid) });
    return write(job, `clone/${newid}`, {
      request: cloneRequest(work, newid),
      at: source,
      types: ['qmclone', 'vzclone'],
      doing: `cloning ${label(source)} to ${made}`,
      did: `made ${made} on ${firstAddress(work, newid).node}`,
      isTransient: (reason) =>
        !lost.test(reason) && (TRANSIENT_LOCK.test(reason) || reason.includes('CT is locked (disk)')),
      tookEffect: () => hasArrived(job, { ...firstAddress(work, newid), name: nameOf(work, newid) }),
      mayResend: () => isFreeId(job, newid),
    });
  });
  await once(job, NOTED, () => noteCreation(job, firstAddress(work, vmid)).then(() => true));
  return firstAddress(work, vmid);
}

/** Tags the clone, and takes it to its node. */
export async function finishClone(job: Job, work: CloneWork, vmid: number): Promise<z.infer<typeof cloneFields>> {
  const { source, node } = work;
  const made = label({ vmid, name: nameOf(work, vmid) });
  if (work.retag) {
    const isTagged = async (): Promise<boolean> =>
      tagsIn(await readConfig(job, firstAddress(work, vmid))).length === work.tags.length;
    await write(job, 'tag', {
      request: tagRequest(work, vmid),
      doing: `tagging ${made}`,
      did: `tagged ${made}`,
      tookEffect: isTagged,
    });
  }
  const name = nameOf(work, vmid);
  if (work.migration)
    await write(job, 'migrate', migrateWrite({ ...firstAddress(work, vmid), name }, migrationOf(work)));
  const arrived = await confirmArrival(job, { vmid, name, node, type: source.type });
  return { ...summaryOf(arrived), linked: work.linked };
}

export const clone: Operation<CloneInput, CloneWork, z.infer<typeof cloneFields>> = {
  work: cloneWork,
  repeat: ({ name, newid }) => (name === undefined && newid === undefined ? 'another' : 'resend'),

  async plan(input, context) {
    const { work, steps, source, inventory } = await planClone(input, context);
    const request = { name: 'the clone', type: source.guest.type, nodes: [work.node], isNamed: true, starts: false };
    await new NewGuestNodes(context, inventory).choose(request, async (node) => ({
      plan: work,
      config: source.config,
      storages: await readStorages(context, node),
      space: spaceOfClone(source, work.linked, work.migration?.storage ?? work.storage),
    }));
    warnOfCopiedAddresses(context, source);
    const hostName = input.name && hostNameWarning(source.config);
    if (hostName) context.warn(hostName);
    return { work, steps };
  },

  apply: async (work, job) => finishClone(job, work, (await beginClone(job, work)).vmid),
};
