import type { GuestSpec } from '../../src/sim/index.ts';
import type { Bench } from './harness.ts';

export interface Stage extends Bench {
  /** The `data` of a recorded reply. */
  recorded(name: string): Record<string, string | number>;
}

const FOREIGN_TASK = 'reads a task of a route that the simulator lacks';

/** Recordings of routes that the simulator has, which still cannot be replayed. */
export const NOT_REPLAYED: Record<string, string> = {
  'create VM: task status': FOREIGN_TASK,
  'create VM: task log': FOREIGN_TASK,
  'create CT: task status': FOREIGN_TASK,
};

/** Recordings of 9 that have no 8.4 counterpart and say nothing about 8. */
export const ONLY_ON_9: Record<string, string> = {
  'task log, start and limit': 'the same clone logs fewer lines on 8',
  'argv with 日本語': "8 says 'qmp' for 'qga', which 'argv with two é' covers",
  'ping 1 after 日本語': 'follows from the entry before',
  'exec 4 MiB of output: status': "8 says 'qmp' for 'qga'",
  'exec 4 MiB of output: status again': 'follows from the entry before',
  'agent 7.2: exec 17 MiB of output: status': "8 says 'qmp' for 'qga'",
  'agent 10.0: argv with two é': "8 says 'qmp' for 'qga'",
  'agent 10.0: third ping after two é': 'follows from the entry before',
};

/** Tasks that were still running when the next call was recorded. */
export const LEFT_RUNNING = [
  'clone race 1',
  'shutdown that the guest ignores',
  'shutdown to cancel',
  'shutdown to overrule',
  'pool token: clone',
];

const POOL_ACL = { '/pool/lab': ['PVEVMAdmin', 'PVEPoolUser'], '/vms/9000': ['PVETemplateUser'] };
const STORAGE_ACL = { ...POOL_ACL, '/storage/local': ['PVEDatastoreUser'] };

/** Empties the default estate and gives it the recorded node's storages. */
export function setStage({ sim }: Stage) {
  for (const vmid of Array.from(sim.guests.keys())) sim.removeGuest(vmid);
  sim.addStorage({ id: 'local', type: 'dir' });
  sim.addStorage({ id: 'store2', type: 'dir' });
  sim.timings.fullClone = 200;
}

function add({ sim }: Stage, vmid: number, spec: Partial<GuestSpec> = {}) {
  return sim.addGuest({ vmid, name: `vm${vmid}`, node: 'oak', storage: 'local', ...spec });
}

function addAsRecorded(stage: Stage, vmid: number, recording: string, spec: Partial<GuestSpec> = {}) {
  const config = { ...stage.recorded(recording) };
  delete config.digest;
  return Object.assign(add(stage, vmid, spec), { config });
}

async function restart({ run, clock }: Stage) {
  await run('/nodes/oak/qemu/100/status/stop');
  await run('/nodes/oak/qemu/100/status/start');
  await clock.advance(5000);
}

/** What happened before a recording, off the record or through a route that the simulator lacks. */
export const SCENES: Record<string, (stage: Stage) => unknown> = {
  'create VM': (stage) => (addAsRecorded(stage, 100, 'running: config current=1').config.name = 'web'),
  'agent ping': ({ clock }) => clock.advance(5000),
  'exec-status finished': ({ clock }) => clock.advance(2000),
  'exec background child: status after 1 s': ({ clock }) => clock.advance(1000),
  // The agent is asked for its interfaces, which the recorded guest had without a NIC in its config.
  'network-get-interfaces': ({ sim }) => {
    sim.guest(100).extraInterfaces = [{ name: 'eth0', mac: 'bc:24:11:00:00:01', addresses: ['192.0.2.50/24'] }];
  },
  'create VM 9000': (stage) => {
    const { config } = addAsRecorded(stage, 9000, 'template config');
    delete config.template;
    config.scsi0 = String(config.scsi0).replace('base-', 'vm-');
  },
  'clone race 1': (stage) => add(stage, 103),
  'resources after 12 s': ({ clock }) => clock.advance(12_000),
  'snapshot list': ({ run }) => run('/nodes/oak/qemu/102/snapshot', { snapname: 'two' }),
  'locked: PUT config': ({ sim }) => (sim.guest(102).config.lock = 'backup'),
  protect: ({ sim }) => delete sim.guest(102).config.lock,
  destroy: ({ sim }) => delete sim.guest(102).config.protection,
  'create CT': (stage) =>
    addAsRecorded(stage, 200, stage.sim.version === 8 ? '8.4: CT config' : 'CT config', { kind: 'lxc' }),
  'argv with 日本語': restart,
  'file-read with non-ASCII path': async (stage) => {
    await restart(stage);
    stage.sim.guest(100).agent.deaf = true;
  },
  'exec 4 MiB of output': restart,
  'agent not configured': (stage) => add(stage, 111, { config: { agent: undefined } }),
  'agent disabled': ({ sim }) => Object.assign(sim.guest(111), { state: 'running', config: { agent: '0' } }),
  'agent not answering': ({ sim }) => {
    sim.guest(111).config.agent = '1';
    sim.guest(111).agent.installed = false;
  },
  'agent 7.2: exec 17 MiB of output': ({ sim }) => (sim.guest(111).agent.installed = true),
  'agent 7.2: exec blocked': ({ sim }) => (sim.guest(111).agent.execDisabled = true),
  'agent 10.0: exec blocked': ({ sim }) => (sim.guest(111).agent.version = '10.0'),
  'agent 10.0: exec': (stage) => (add(stage, 110, { state: 'running' }).agent.version = '10.0'),
  'shutdown that the guest ignores': (stage) => (add(stage, 112, { state: 'running' }).ignoresShutdown = true),
  'task status, running': ({ clock }) => clock.advance(1000),
  'cancel task': ({ clock }) => clock.advance(1000),
  'stop with overrule-shutdown': ({ clock }) => clock.advance(1000),
  'pool token: clone without pool': ({ sim }) => sim.addToken('mcp@pve!pool', POOL_ACL),
  'pool token: clone without bridge rights': ({ sim }) => sim.addToken('mcp@pve!pool', STORAGE_ACL),
  'pool token: clone': ({ sim }) => {
    sim.addToken('mcp@pve!pool', { ...STORAGE_ACL, '/sdn/zones/localnetwork': ['PVESDNUser'] });
    sim.refreshResources();
  },
  'guest on another node: config': (stage) => add(stage, 300, { node: 'elm' }),
  '8.4: clone to the recycled id': (stage) => {
    add(stage, 150, { name: 'old-guest' });
    stage.sim.refreshResources();
    stage.sim.removeGuest(150);
  },
};
