import type { GuestSpec } from '../../src/sim/index.ts';
import type { Bench } from './harness.ts';

/** Recordings of 9 that have no 8.4 counterpart and say nothing about 8. */
export const ONLY_ON_9: Record<string, string> = {
  'task log, start and limit': 'the same clone logs fewer lines on 8',
  'file-read count equal to size': '8 has no count',
  'file-read past end': '8 has no offset',
  'file-read decode=0': '8 has no decode',
  'file-read with non-ASCII path': "8 says 'qmp' for 'qga'",
  'ping after non-ASCII path': 'follows from the entry before',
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
export function setStage({ sim }: Bench) {
  for (const vmid of Array.from(sim.guests.keys())) sim.removeGuest(vmid);
  sim.addStorage({ id: 'local', type: 'dir', content: ['images', 'rootdir', 'vztmpl'] });
  sim.addVolume({ volid: 'local:vztmpl/tiny.tar.gz' });
  sim.addStorage({ id: 'store2', type: 'dir' });
  sim.timings.fullClone = 200;
}

function add({ sim }: Bench, vmid: number, spec: Partial<GuestSpec> = {}) {
  return sim.addGuest({ vmid, name: `vm${vmid}`, node: 'oak', storage: 'local', ...spec });
}

async function restart({ run, clock }: Bench) {
  await run('/nodes/oak/qemu/100/status/stop');
  await run('/nodes/oak/qemu/100/status/start');
  await clock.advance(5000);
}

/** What happened before a recording off the record. */
export const SCENES: Record<string, (stage: Bench) => unknown> = {
  'start VM': ({ sim }) => (sim.guest(100).agent.installed = true),
  'agent ping': ({ clock }) => clock.advance(5000),
  'exec-status finished': ({ clock }) => clock.advance(2000),
  'exec background child: status after 1 s': ({ clock }) => clock.advance(1000),
  // The agent is asked for its interfaces, which the recorded guest had without a NIC in its config.
  'network-get-interfaces': ({ sim }) => {
    sim.guest(100).extraInterfaces = [{ name: 'eth0', mac: 'bc:24:11:00:00:01', addresses: ['192.0.2.50/24'] }];
  },
  // The recorded disk is number 1, so number 0 was taken.
  'create VM 9000': ({ sim }) => sim.addVolume({ volid: 'local:9000/vm-9000-disk-0.qcow2' }),
  // 8 leaves a new VM's tags unsorted, and the recordings that follow are of 9.
  'clone linked': ({ sim }) => (sim.guest(9000).config.tags = 'a;b'),
  'file-read 17 MiB': ({ sim }) => sim.guest(100).files.set('/tmp/big', Buffer.alloc(17 * 1024 ** 2, ' ')),
  'clone race 1': (stage) => add(stage, 103),
  'resources after 12 s': ({ clock }) => clock.advance(12_000),
  'snapshot list': ({ run }) => run('/nodes/oak/qemu/102/snapshot', { snapname: 'two' }),
  'locked: PUT config': ({ sim }) => (sim.guest(102).config.lock = 'backup'),
  protect: ({ sim }) => delete sim.guest(102).config.lock,
  destroy: ({ sim }) => delete sim.guest(102).config.protection,
  'argv with 日本語': restart,
  'file-read with non-ASCII path': restart,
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
