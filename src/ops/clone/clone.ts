import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { some } from '../../core/text.ts';
import { TRANSIENT_LOCK } from '../../pve/errors.ts';
import { numbered } from '../../pve/guest-config.ts';
import { type ApiRequest, type GuestAddress, guestPath } from '../../pve/request.ts';
import type { Context } from '../context.ts';
import { findGuest, isFreeId } from '../find-guest.ts';
import { guestSummary, label, readGuest, summaryOf } from '../guest.ts';
import { checkNode } from '../inventory.ts';
import type { Job } from '../jobs/job.ts';
import { runTask } from '../jobs/task-step.ts';
import { checkGuestName, freeId, idTaken, refuseNameInUse, reserveName, withNewId } from '../new-guest.ts';
import type { Operation, PlanStep } from '../operation.ts';
import { requirePrivileges } from '../permissions.ts';
import { until } from '../until.ts';
import { chooseRoute } from './route.ts';
import { readSource, type Source } from './source.ts';

export interface CloneInput {
  vmid: string;
  newid?: number;
  name?: string;
  target?: string;
  storage?: string;
  full?: boolean;
  snapname?: string;
  pool?: string;
}

export const cloneFields = guestSummary.extend({ linked: z.boolean() });

const cloneWork = z.object({
  source: guestSummary,
  newid: z.number().optional(),
  name: z.string().optional(),
  node: z.string(),
  snapname: z.string().optional(),
  pool: z.string().optional(),
  linked: z.boolean(),
  storage: z.string().optional(),
  migration: z.object({ storage: z.string().optional() }).optional(),
});

type CloneWork = z.infer<typeof cloneWork>;

function nameOf({ name, source }: CloneWork, vmid: number): string {
  return name ?? `${(source.name ?? String(source.vmid)).replace(/[^a-z0-9-]+/gi, '-').slice(0, 50)}-${vmid}`;
}

/** Where the clone is once its task has ended. */
function birthplace({ source, node, migration }: CloneWork, vmid: number): GuestAddress {
  return { vmid, type: source.type, node: migration ? source.node : node };
}

function cloneRequest(work: CloneWork, newid: number): ApiRequest {
  const { source, linked, storage, snapname, pool } = work;
  const { node } = birthplace(work, newid);
  const name = { [source.type === 'vm' ? 'name' : 'hostname']: nameOf(work, newid) };
  const target = node === source.node ? undefined : node;
  return {
    method: 'POST',
    path: guestPath(source, '/clone'),
    params: { newid, ...name, full: !linked, storage, snapname, pool, target },
  };
}

function migrateRequest(work: CloneWork, vmid: number): ApiRequest {
  const storage = { [work.source.type === 'vm' ? 'targetstorage' : 'target-storage']: work.migration?.storage };
  return {
    method: 'POST',
    path: guestPath(birthplace(work, vmid), '/migrate'),
    params: { target: work.node, ...storage },
  };
}

async function checkPrivileges(context: Context, { source, pool, migration }: CloneWork, vmid: number): Promise<void> {
  const needed = [
    'VM.Allocate',
    ...(migration ? ['VM.Migrate'] : []),
    ...(migration?.storage && source.type === 'vm' ? ['VM.Config.Disk'] : []),
  ];
  await requirePrivileges(context, [`/vms/${source.vmid}`], ['VM.Clone']);
  if (pool) await requirePrivileges(context, [`/pool/${pool}`, `/vms/${vmid}`], needed);
  else await requirePrivileges(context, [`/vms/${vmid}`], needed, 'If its rights are on a pool, give pool. ');
}

function warnOfCopiedAddresses(context: Context, { config }: Source): void {
  const settings = [...numbered(config, 'ipconfig'), ...numbered(config, 'net')];
  const addresses = settings
    .flatMap(([, properties]) => [properties.get('ip'), properties.get('ip6')])
    .filter((ip): ip is string => !!ip?.includes('/'));
  if (addresses.length > 0)
    context.warn(`the clone has its source's static address ${some(addresses)}; change it before both run.`);
}

/** True once the new guest is there, whole, under its name. */
async function hasArrived(job: Job, work: CloneWork, vmid: number): Promise<boolean> {
  const guest = await attempt(readGuest(job, birthplace(work, vmid)));
  if (guest instanceof Failure && guest.code === 'unreachable') throw guest;
  return !(guest instanceof Failure) && !guest.lock && guest.name === nameOf(work, vmid);
}

export const clone: Operation<CloneInput, CloneWork, z.infer<typeof cloneFields>> = {
  work: cloneWork,

  joins: ({ name, newid }) => name !== undefined || newid !== undefined,

  async plan({ vmid: reference, newid, name, target, storage, full, snapname, pool }, context) {
    if (name !== undefined) checkGuestName(name);
    const { guest, inventory } = await findGuest(context, reference);
    const node = target ?? guest.node;
    checkNode(inventory, node);
    const silence = inventory.silent.get(node);
    if (silence)
      throw new Failure('unreachable', `the target node ${node} ${silence}. Choose another, or omit target.`);
    if (newid !== undefined && !(await isFreeId(context, newid))) throw idTaken(newid);
    if (newid === undefined && name !== undefined) refuseNameInUse(context, inventory, name);

    const source = await readSource(context, guest, snapname);
    const route = await chooseRoute(context, source, { target: node === guest.node ? undefined : node, storage, full });
    const work = { source: summaryOf(guest), newid, name, node, snapname, pool, ...route };
    const vmid = newid ?? (await freeId(context));
    await checkPrivileges(context, work, vmid);
    warnOfCopiedAddresses(context, source);

    const made = label({ vmid, name: nameOf(work, vmid) });
    const after = `${made} on ${birthplace(work, vmid).node}, stopped${newid ? '' : '; the id is not reserved'}`;
    const action = `make a ${route.linked ? 'linked' : 'full'} clone of ${label(guest)}${snapname ? ` at snapshot ${snapname}` : ''}`;
    const steps: PlanStep[] = [{ vmid, action, before: 'absent', after, request: cloneRequest(work, vmid) }];
    if (route.migration)
      steps.push({
        vmid,
        action: `migrate ${made}`,
        before: guest.node,
        after: node,
        request: migrateRequest(work, vmid),
      });
    return { work, steps };
  },

  async apply(work, job) {
    const { source, node } = work;
    if (work.name !== undefined && work.newid === undefined) await reserveName(job, work.name);
    const vmid = await withNewId(job, work.newid, (newid, lost) => {
      const made = label({ vmid: newid, name: nameOf(work, newid) });
      return runTask(job, `clone/${newid}`, {
        request: cloneRequest(work, newid),
        guest: source,
        types: ['qmclone', 'vzclone'],
        doing: `cloning ${label(source)} to ${made}`,
        did: `made ${made} on ${birthplace(work, newid).node}`,
        isTransient: (reason) =>
          !lost.test(reason) && (TRANSIENT_LOCK.test(reason) || reason.includes('CT is locked (disk)')),
        tookEffect: () => hasArrived(job, work, newid),
      });
    });
    const made = label({ vmid, name: nameOf(work, vmid) });
    if (work.migration) {
      await runTask(job, 'migrate', {
        request: migrateRequest(work, vmid),
        guest: birthplace(work, vmid),
        types: ['qmigrate', 'vzmigrate'],
        doing: `migrating ${made} to ${node}`,
        did: `migrated ${made} to ${node}`,
      });
    }
    const place = { vmid, node, type: source.type };
    job.recent.mark(place);
    // Another node learns of a new config a moment later.
    const look = async (): Promise<boolean | undefined> =>
      (await hasArrived(job, { ...work, migration: undefined }, vmid)) || undefined;
    const arrived = await until(job, look, { forMs: 5000 });
    const guest = await attempt(readGuest(job, place));
    if (arrived && !(guest instanceof Failure)) return { ...summaryOf(guest), linked: work.linked };
    const found =
      guest instanceof Failure
        ? guest.message
        : `guest ${vmid} is named ${guest.name}${guest.lock ? ` and locked (${guest.lock})` : ''}.`;
    throw new Failure('failed', `Proxmox reported success, but ${made} cannot be confirmed on ${node}: ${found}`);
  },
};
