// @module-tag slow
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { SimGuest } from '../../src/sim/index.ts';
import { type Env, startLab } from '../support/lab.ts';
import { allStored } from '../support/state-files.ts';

const SECRET = 'correct-horse-battery';
const PATHS = {
  120: '/nodes/oak/qemu/120',
  130: '/nodes/ash/qemu/130',
  210: '/nodes/elm/lxc/210',
  300: '/nodes/oak/qemu/300',
  9000: '/nodes/oak/qemu/9000',
};

/** Each policy, with the guests of the starting estate that it guards, worked out by hand. */
const BOUNDS: [Env, number[]][] = [
  [{}, []],
  [{ PVE_SCOPE: 'pool:lab' }, [120, 130, 210, 9000, 9100]],
  [{ PVE_SCOPE: 'tag:lab; type:container' }, [120, 130, 9000, 9100]],
  [{ PVE_PROTECT: 'tag:prod' }, [120, 130]],
  [{ PVE_PROTECT: 'name:*-a !pool:lab; type:template' }, [120, 130, 210, 9000, 9100]],
  [{ PVE_SCOPE: 'vmid:100-399', PVE_PROTECT: 'name:web-*' }, [120, 9000, 9100]],
];

const vmid = fc.constantFrom(120, 130, 210, 300, 300, 9000);
const guests = fc.oneof(vmid, fc.constantFrom('state:running', 'pool:lab', 'tag:prod; vmid:300'));
const disk = vmid.map((owner) => `${owner === 130 ? 'ceph' : 'local-lvm'}:vm-${owner}-disk-0`);
const setting = fc.oneof(
  fc.constantFrom<object>(
    { tags: '+lab' },
    { tags: '-prod' },
    { pool: 'lab' },
    { name: 'other' },
    { cores: 3 },
    { ha: true },
    { cipassword: SECRET },
  ),
  disk.map((scsi1) => ({ scsi1 })),
);
const raw = (method: string, path: string, params = {}) => ({ method, path, params });
const rawCall = fc
  .tuple(vmid, vmid, disk)
  .chain(([one, other, volume]) =>
    fc.constantFrom(
      raw('POST', `${PATHS[one]}/status/stop`),
      raw('DELETE', PATHS[one]),
      raw('PUT', `${PATHS[one]}/config`, { tags: 'lab' }),
      raw('POST', `${PATHS[one]}/snapshot`, { snapname: 'snap' }),
      raw('POST', `${PATHS[one]}/clone`, { newid: 350, pool: 'lab' }),
      raw('POST', `${PATHS[300]}/move_disk`, { disk: 'scsi0', 'target-vmid': other, 'target-disk': 'scsi5' }),
      raw('PUT', '/pools', { poolid: 'lab', vms: `${one},${other}` }),
      raw('POST', '/nodes/oak/stopall'),
      raw('POST', '/nodes/oak/vzdump', { vmid: String(one), storage: 'nas' }),
      raw('DELETE', `/nodes/oak/storage/${volume.split(':')[0]}/content/${volume}`),
      raw('POST', '/access/users', { userid: 'new@pve', password: SECRET }),
      raw('GET', `${PATHS[120]}/agent/file-read`, { file: '/etc/os-release' }),
      raw('GET', `${PATHS[one]}/config`),
    ),
  );
const callOf = (tool: string, args: fc.Arbitrary<object>) =>
  fc.record({ tool: fc.constant(tool), args, dry: fc.constantFrom(false, false, true) });
const anyCall = fc.oneof(
  callOf('pve_power', fc.record({ vmid: guests, action: fc.constantFrom('start', 'stop', 'reboot') })),
  callOf('pve_clone', fc.record({ vmid, target: fc.constantFrom(undefined, 'elm') })),
  callOf('pve_configure', fc.record({ vmid: guests, set: setting })),
  callOf(
    'pve_agent_exec',
    fc.record({ vmid: guests, command: fc.constant(['true']), input_data: fc.constant(SECRET) }),
  ),
  callOf('pve_destroy', fc.record({ vmid: guests, stop: fc.constant(true), purge: fc.boolean() })),
  callOf(
    'pve_snapshot',
    fc.record({ vmid: guests, action: fc.constantFrom('create', 'rollback'), name: fc.constant('snap') }),
  ),
  callOf('pve_backup', fc.record({ vmid: guests, prune: fc.boolean(), storage: fc.constant('nas') })),
  callOf('pve_restore', fc.record({ vmid, overwrite: fc.boolean(), isolated: fc.boolean() })),
  callOf('pve_migrate', fc.record({ vmid: guests })),
  callOf('pve_drain', fc.record({ node: fc.constantFrom('oak', 'elm', 'ash') })),
  callOf(
    'pve_create_guest',
    disk.map((scsi1) => ({ type: 'vm', name: 'made', config: { scsi1, cipassword: SECRET } })),
  ),
  callOf(
    'pve_guest_file',
    vmid.map((id) => ({ vmid: id, action: 'write', path: '/tmp/a', content: SECRET })),
  ),
  callOf(
    'pve_console',
    vmid.map((id) => ({ vmid: id, text: SECRET })),
  ),
  callOf('pve_undo', fc.constant({})),
  { arbitrary: callOf('pve_api', rawCall), weight: 6 },
);

function marksOf({ node, state, config, pending, snapshots, pool, ha, executed, typed, files }: SimGuest) {
  return structuredClone({
    node,
    state,
    config,
    pending,
    snapshots,
    pool,
    ha,
    typed,
    files,
    commands: executed.length,
  });
}

test('random calls under random policies stay within them', { timeout: 600_000 }, async () => {
  const totals = { done: 0, denied: 0 };
  const policy = fc.record({
    bounds: fc.constantFrom(...BOUNDS),
    writes: fc.constantFrom(true, true, true, false),
    deny: fc.subarray(['exec', 'destroy', 'admin'], { maxLength: 1 }),
  });
  await fc.assert(
    fc.asyncProperty(
      policy,
      fc.array(anyCall, { minLength: 8, maxLength: 12 }),
      async ({ bounds: [env, guarded], writes, deny }, calls) => {
        const { sim, confirmed, stateDir, echoed, stop } = await startLab({
          env: { ...env, PVE_ALLOW_WRITES: String(writes), PVE_DENY: deny.join() },
        });
        sim.addGuest({ vmid: 300, name: 'lab-a', node: 'oak', state: 'running', pool: 'lab', config: { tags: 'lab' } });
        const backups = () =>
          sim
            .storage('nas')
            .files.filter((file) => guarded.includes(file.vmid ?? 0))
            .map(({ name }) => name);
        const before = [guarded.map((id) => marksOf(sim.guest(id))), backups()];
        const output: unknown[] = [];
        let change = 'none';
        for (const { tool, args, dry } of calls) {
          const from = sim.requests.length;
          const reply = await confirmed(tool, {
            ...args,
            ...(tool === 'pve_undo' && { change }),
            ...(dry && writes && { dry_run: true }),
          });
          output.push(reply);
          change = reply.data?.change ?? change;
          totals.done += Number(!!reply.data?.change);
          totals.denied += Number(reply.text.startsWith('denied:'));
          const unsafe = sim.requests
            .slice(from)
            .filter(({ method, path }) => method !== 'GET' || /file-read|exec-status/.test(path));
          if (dry || !writes) expect(unsafe).toEqual([]);
        }
        await stop();
        expect([guarded.map((id) => marksOf(sim.guest(id))), backups()]).toEqual(before);
        const others = JSON.stringify(
          [...sim.guests.values()]
            .filter((guest) => !guarded.includes(guest.vmid))
            .map(({ config, pending }) => [config, pending]),
        );
        for (const id of guarded) expect(others).not.toContain(`:vm-${id}-disk`);
        const everything = JSON.stringify([output, echoed]) + allStored(stateDir);
        expect([SECRET, sim.admin.tokenSecret].filter((secret) => everything.includes(secret))).toEqual([]);
      },
    ),
    { numRuns: 50 },
  );
  // Otherwise the runs would prove nothing.
  expect(Math.min(totals.done, totals.denied)).toBeGreaterThan(20);
});
