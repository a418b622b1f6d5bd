import { flag, integer, type Params, storageParam } from '../api/params.ts';
import { type Call, onGuest, type Route, route, startTask } from '../api/route.ts';
import { fail, rejectParams } from '../common/errors.ts';
import type { GuestRef } from '../model/cluster.ts';
import { checkUnlocked, type GuestKind, isRunning, type SimGuest, taskType } from '../model/guest.ts';
import { fileHaRequest, type HaRequest, isHaManaged } from '../model/ha.ts';
import { guestLock } from '../model/locks.ts';
import { powerOn, reboot, shutdown, start, stop, whileRunning } from '../model/power.ts';

/** Every power parameter; each route admits only some. */
const PARAMS = {
  skiplock: flag(),
  keepActive: flag(),
  debug: flag(),
  forceStop: flag(),
  timeout: integer({ minimum: 0 }),
  'overrule-shutdown': flag(),
  todisk: flag(),
  statestorage: { ...storageParam, requires: 'todisk' },
};

type PowerCall = Call<{ [K in keyof typeof PARAMS]?: (typeof PARAMS)[K]['parsed'] }>;
type Handler = (call: PowerCall, ref: GuestRef) => string | Promise<string>;

function action(kind: GuestKind, name: string, admitted: (keyof typeof PARAMS)[], handler: Handler): Route {
  return route<Params>({
    method: 'POST',
    path: `/nodes/{node}/${kind}/{vmid}/status/${name}`,
    params: Object.fromEntries(admitted.map((key) => [key, PARAMS[key]])),
    permission: onGuest('VM.PowerMgmt'),
    handle(call) {
      call.caller.needRootFor(call.params, 'skiplock', 'keepActive');
      return handler(call, { kind, node: call.node, vmid: call.vmid });
    },
  });
}

/** Queues the request with HA if HA manages the guest. */
function viaHa({ cluster, caller, node }: Call, { kind, vmid }: GuestRef, request: HaRequest): string | undefined {
  const guest = cluster.guests.get(vmid);
  return guest?.kind === kind && isHaManaged(guest)
    ? fileHaRequest(cluster, guest, node, caller.id, request)
    : undefined;
}

function containerRuns({ cluster }: Call, ref: GuestRef): boolean {
  return cluster.findGuest(ref)?.state === 'running';
}

function runningVm({ cluster }: Call, ref: GuestRef): SimGuest {
  const guest = cluster.probeVm(ref);
  return isRunning(guest) ? guest : fail(`VM ${ref.vmid} not running`);
}

function checkNotPaused({ cluster }: Call, ref: GuestRef): void {
  if (cluster.findGuest(ref)?.state === 'paused') fail('VM is paused - cannot shutdown');
}

const startGuest: Handler = (call, ref) => {
  if (ref.kind === 'lxc' && containerRuns(call, ref)) fail(`CT ${ref.vmid} already running`);
  call.cluster.checkQuorum();
  return (
    viaHa(call, ref, { action: 'start' }) ??
    startTask(call, taskType(ref.kind, 'start'), (worker) => start(call.cluster, ref, worker, call.params))
  );
};

const stopGuest: Handler = (call, ref) => {
  const { cluster, caller, params } = call;
  const overrule = params['overrule-shutdown'];
  if (ref.kind === 'lxc' && !containerRuns(call, ref)) fail(`CT ${ref.vmid} not running`);
  if (overrule && cluster.guests.get(ref.vmid)?.ha)
    rejectParams({ 'overrule-shutdown': 'Not applicable for HA resources.' });
  return (
    viaHa(call, ref, { action: 'stop' }) ??
    startTask(call, taskType(ref.kind, 'stop'), (worker) => {
      const type = taskType(ref.kind, 'shutdown');
      const mayAbortAny = caller.can(`/nodes/${ref.node}`, 'Sys.Modify');
      const shutdowns = cluster.tasks.all.filter(
        (task) =>
          task.type === type &&
          task.id === String(ref.vmid) &&
          !task.exitStatus &&
          (mayAbortAny || caller.owns(task.user)),
      );
      if (overrule && shutdowns.length) {
        for (const task of shutdowns) cluster.tasks.interrupt(task);
        worker.log(`overruled ${type} tasks: ${shutdowns.map(({ upid }) => upid).join(', ')}`);
      }
      return stop(cluster, ref, worker, params);
    })
  );
};

const shutDownGuest: Handler = (call, ref) => {
  const { cluster, params } = call;
  if (ref.kind === 'lxc' && !containerRuns(call, ref)) fail(`CT ${ref.vmid} not running`);
  if (!params.forceStop) checkNotPaused(call, ref);
  return (
    viaHa(call, ref, { action: 'stop', timeout: params.timeout ?? 60 }) ??
    startTask(call, taskType(ref.kind, 'shutdown'), (worker) => shutdown(cluster, ref, worker, params))
  );
};

const rebootGuest: Handler = (call, ref) => {
  checkNotPaused(call, ref);
  if (ref.kind === 'qemu') runningVm(call, ref);
  else if (!containerRuns(call, ref)) fail(`VM ${ref.vmid} not running`);
  return startTask(call, taskType(ref.kind, 'reboot'), (worker) =>
    reboot(call.cluster, ref, worker, call.params.timeout),
  );
};

const resetVm: Handler = (call, ref) => {
  const { cluster, params } = call;
  runningVm(call, ref);
  return startTask(call, 'qmreset', (worker) =>
    whileRunning(cluster, ref, worker, params, (guest) => {
      // The process keeps running, so the uptime that Proxmox reports continues.
      const { state, boot } = guest;
      powerOn(cluster, guest);
      guest.state = state;
      guest.boot.processStartedAt = boot.processStartedAt;
    }),
  );
};

const suspendVm: Handler = (call, ref) => {
  const { cluster, caller, params } = call;
  const { ha } = runningVm(call, ref);
  if (params.todisk && ha) fail('Cannot suspend HA managed VM to disk');
  if (params.todisk) caller.need(`/vms/${ref.vmid}`, 'VM.Config.Disk');
  return startTask(call, params.todisk ? 'qmsuspend' : 'qmpause', (worker) =>
    whileRunning(cluster, ref, worker, params, async (guest) => {
      if (params.todisk) {
        await worker.sleep(cluster.timings.shutdown);
        guest.config.lock = 'suspended';
      }
      guest.state = params.todisk ? 'stopped' : 'paused';
    }),
  );
};

const resumeVm: Handler = (call, ref) => {
  const { cluster, params } = call;
  if (cluster.findGuest(ref)?.config.lock === 'suspended') {
    return startTask(call, 'qmresume', (worker) => start(cluster, ref, worker, params));
  }
  runningVm(call, ref);
  return startTask(call, 'qmresume', (worker) =>
    whileRunning(cluster, ref, worker, params, (guest) => {
      guest.state = 'running';
      guest.pausedAs = undefined;
    }),
  );
};

/** A container is suspended by dumping a checkpoint and stopping it. */
const suspendContainer: Handler = (call, ref) => {
  if (!containerRuns(call, ref)) fail(`CT ${ref.vmid} not running`);
  return startTask(call, 'vzsuspend', (worker) =>
    call.cluster.locks.hold(guestLock(ref), worker, async () => {
      const guest = call.cluster.guest(ref);
      checkUnlocked(guest);
      await worker.sleep(call.cluster.timings.stop);
      guest.state = 'stopped';
      guest.checkpointed = true;
    }),
  );
};

const resumeContainer: Handler = (call, ref) => {
  if (containerRuns(call, ref)) fail(`CT ${ref.vmid} already running`);
  return startTask(call, 'vzresume', async (worker) => {
    const guest = call.cluster.findGuest(ref);
    if (!guest?.checkpointed) {
      fail(`command 'lxc-checkpoint -n ${ref.vmid} -r --foreground -D /var/lib/vz/dump' failed: exit code 1`);
    }
    await worker.sleep(call.cluster.timings.start);
    guest.state = 'running';
  });
};

export const powerRoutes: Route[] = [
  action('qemu', 'start', ['skiplock', 'timeout'], startGuest),
  action('qemu', 'stop', ['skiplock', 'keepActive', 'timeout', 'overrule-shutdown'], stopGuest),
  action('qemu', 'shutdown', ['skiplock', 'keepActive', 'timeout', 'forceStop'], shutDownGuest),
  action('qemu', 'reboot', ['timeout'], rebootGuest),
  action('qemu', 'reset', ['skiplock'], resetVm),
  action('qemu', 'suspend', ['skiplock', 'todisk', 'statestorage'], suspendVm),
  action('qemu', 'resume', ['skiplock'], resumeVm),
  action('lxc', 'start', ['skiplock', 'debug'], startGuest),
  action('lxc', 'stop', ['skiplock', 'overrule-shutdown'], stopGuest),
  action('lxc', 'shutdown', ['timeout', 'forceStop'], shutDownGuest),
  action('lxc', 'reboot', ['timeout'], rebootGuest),
  action('lxc', 'suspend', [], suspendContainer),
  action('lxc', 'resume', [], resumeContainer),
];
