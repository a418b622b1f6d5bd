import { flag, integer, nodeParam, oneOf, required, text } from '../api/params.ts';
import { type Call, onNode, type Route, route } from '../api/route.ts';
import { fail, rejectParams } from '../common/errors.ts';
import { isRunning, isTemplate, label, type SimGuest, taskType } from '../model/guest.ts';
import { fileHaRequest, isHaManaged } from '../model/ha.ts';
import { localDevices, migrate, migrationTaskType } from '../model/migration.ts';
import { powerCycle } from '../model/node-power.ts';
import { shutdown, startInOwnTask } from '../model/power.ts';
import { splitList } from '../model/property-string.ts';
import type { SimTask, Worker } from '../model/tasks.ts';
import { volumesOf } from '../model/volumes.ts';

const COMMON = { vms: text({ format: 'pve-vmid-list' }), 'max-workers': integer({ minimum: 1, since: 9 }) };

/** Starts a task of `type` that calls `each` for every chosen guest. The task ends `OK` even if they fail. */
function forEachGuest(
  { cluster, caller, node, params }: Call<{ vms?: string }>,
  type: string,
  privilege: string,
  each: (guest: SimGuest, worker: Worker) => SimTask | undefined,
): string {
  const ids = splitList(params.vms).map(Number);
  if (!caller.can('/', privilege)) {
    for (const path of ids.length ? ids.map((id) => `/vms/${id}`) : ['/']) caller.need(path, privilege);
  }
  const chosen = (guest: SimGuest) =>
    params.vms === undefined ? type === 'migrateall' || !isHaManaged(guest) : ids.includes(guest.vmid);
  return cluster.tasks.start({
    node,
    type,
    id: '',
    user: caller.id,
    async run(worker) {
      for (const guest of cluster.guestsInOrder().filter((guest) => guest.node === node && chosen(guest))) {
        const task = each(guest, worker);
        if (task) await cluster.tasks.ended(task);
        if (task && type === 'startall' && task.exitStatus !== 'OK') {
          worker.log(`Starting ${label(guest.kind)} ${guest.vmid} failed: ${task.exitStatus}`);
        }
        // This is the point at which stopping the task takes effect.
        await worker.sleep(0);
      }
    },
  }).upid;
}

const startAll = route({
  method: 'POST',
  path: '/nodes/{node}/startall',
  params: { ...COMMON, force: flag() },
  permission: 'user',
  handle: (call) =>
    forEachGuest(call, 'startall', 'VM.PowerMgmt', (guest, worker) => {
      if (isTemplate(guest) || isRunning(guest) || !(call.params.force || Number(guest.config.onboot)))
        return undefined;
      worker.log(`Starting ${label(guest.kind)} ${guest.vmid}`);
      return startInOwnTask(call.cluster, guest, call.caller.id);
    }),
});

const stopAll = route({
  method: 'POST',
  path: '/nodes/{node}/stopall',
  params: { ...COMMON, 'force-stop': flag(), timeout: integer({ minimum: 0, maximum: 7200 }) },
  permission: 'user',
  handle(call) {
    const { cluster, caller, node } = call;
    const { timeout = 180, 'force-stop': forceStop = true } = call.params;
    return forEachGuest(call, 'stopall', 'VM.PowerMgmt', (guest, worker) => {
      const { kind, vmid } = guest;
      if (!isRunning(guest)) return undefined;
      worker.log(`Stopping ${label(kind)} ${vmid} (timeout = ${timeout} seconds)`);
      if (isHaManaged(guest))
        return cluster.tasks.find(fileHaRequest(cluster, guest, node, caller.id, { action: 'stop', timeout }));
      const run = (own: Worker) => shutdown(cluster, { kind, node, vmid }, own, { timeout, forceStop });
      return cluster.tasks.start({ node, type: taskType(kind, 'shutdown'), id: vmid, user: caller.id, run });
    });
  },
});

const migrateAll = route({
  method: 'POST',
  path: '/nodes/{node}/migrateall',
  params: { ...COMMON, target: required(nodeParam), maxworkers: integer({ minimum: 1 }), 'with-local-disks': flag() },
  permission: 'user',
  handle(call) {
    const { cluster, caller, node, params } = call;
    const { target, 'with-local-disks': withLocalDisks } = params;
    if (target === node) rejectParams({ target: 'target is local node.' });
    cluster.checkQuorum();
    cluster.node(target);
    if (!(params.maxworkers ?? params['max-workers'] ?? cluster.options.max_workers)) {
      fail(
        `either '${cluster.version === 9 ? 'max-workers' : 'maxworkers'}' parameter or max_workers in datacenter.cfg must be set!`,
      );
    }
    return forEachGuest(call, 'migrateall', 'VM.Migrate', (guest, worker) => {
      const { kind, vmid } = guest;
      const online = kind === 'qemu' && isRunning(guest);
      const local = volumesOf(guest.config).some(({ storage }) => !cluster.storage(storage).shared);
      if ((online && local && !withLocalDisks) || localDevices(guest).length) {
        worker.log(`Check VM ${vmid}: skip VM ${vmid} - precondition check failed:`);
        return undefined;
      }
      worker.log(`Migrating ${label(kind)} ${vmid}`);
      if (isHaManaged(guest))
        return cluster.tasks.find(fileHaRequest(cluster, guest, node, caller.id, { action: 'migrate', target }));
      const run = (own: Worker) =>
        migrate(cluster, { kind, node, vmid }, own, { target, online, restart: true, withLocalDisks });
      return cluster.tasks.start({ node, type: migrationTaskType(kind), id: vmid, user: caller.id, run });
    });
  },
});

const power = route({
  method: 'POST',
  path: '/nodes/{node}/status',
  params: { command: required(oneOf('reboot', 'shutdown')) },
  permission: onNode('Sys.PowerMgmt'),
  handle({ cluster, node, params }) {
    void powerCycle(cluster, node, params.command === 'reboot');
  },
});

export const nodePowerRoutes: Route[] = [power, startAll, stopAll, migrateAll];
