import { describe, expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

const IMAGE = 'debian-12-genericcloud-amd64.qcow2';
const YES = { action: 'accept', content: { confirm: true } } as const;

const READS: [string, Record<string, unknown>][] = [
  ['pve_status', {}],
  ['pve_status', { node: 'oak' }],
  ['pve_list', {}],
  ['pve_list', { kind: 'backups' }],
  ['pve_list', { kind: 'disks' }],
  ['pve_guest', { vmid: 120 }],
  ['pve_guest', { vmid: 'tpl-deb' }],
  ['pve_metrics', { vmid: 120 }],
  ['pve_logs', { node: 'oak' }],
  ['pve_diagnose', {}],
  ['pve_diagnose', { vmid: 120 }],
];

const CHANGES: [string, Record<string, unknown>][] = [
  ['pve_clone', { vmid: 'tpl-deb', name: 'copy', target: 'ash' }],
  ['pve_create_guest', { type: 'vm', name: 'made', image: IMAGE }],
  ['pve_provision', { from: 'tpl-deb', name: 'many', count: 3 }],
  ['pve_download', { url: 'https://images.example.test/new.iso' }],
  ['pve_configure', { vmid: 120, set: { name: 'renamed' } }],
  ['pve_agent_exec', { vmid: 120, command: ['true'] }],
  ['pve_guest_file', { vmid: 120, action: 'write', path: '/tmp/note', content: 'a' }],
  ['pve_console', { vmid: 120, keys: ['enter'] }],
  ['pve_backup', { vmid: 120, storage: 'nas' }],
  ['pve_restore', { vmid: 120, isolated: true }],
  ['pve_drain', { node: 'oak' }],
  ['pve_migrate', { vmid: 120 }],
  ['pve_snapshot', { vmid: 'vmid:120,210', action: 'create', name: 'mon' }],
  ['pve_power', { vmid: 210, action: 'shutdown' }],
  ['pve_destroy', { vmid: 120, stop: true }],
  ['pve_api', { method: 'POST', path: '/nodes/oak/qemu/120/migrate', params: { target: 'ash', online: 1 } }],
];

async function inventoryReads({ sim, ok }: Lab, tool: string, args: Record<string, unknown>) {
  const before = sim.requests.length;
  await ok(tool, args);
  return sim.requests.slice(before).filter(({ path }) => path === '/cluster/resources').length;
}

describe.each([{}, { PVE_PROTECT: 'tag:precious' }])('with the settings %j', (env) => {
  test('a reading call, and a plan with its approval, read the inventory once', { tags: 'slow' }, async () => {
    const lab = await startLab({ env });
    lab.sim.addBackup({ vmid: 120, storage: 'nas' });
    const { change } = await lab.ok('pve_configure', { vmid: 210, set: { onboot: true } });
    const plans = [...CHANGES, ['pve_undo', { change }] as const].map(
      ([tool, args]) => [tool, { ...args, dry_run: true }] as const,
    );
    for (const [tool, args] of [...READS, ...plans])
      expect.soft(await inventoryReads(lab, tool, args), `${tool} ${JSON.stringify(args)}`).toBe(1);
  });
});

test('the plan after a yes sees a guest that has joined the selection while the person read the question', async () => {
  const questions: string[] = [];
  const lab = await startLab({
    person: (question) => {
      if (questions.push(question) > 1) return { action: 'decline' };
      lab.sim.addGuest({ vmid: 801, node: 'ash', name: 'late' });
      return YES;
    },
  });
  lab.sim.addGuest({ vmid: 800, node: 'ash', name: 'early' });
  expect(await lab.error('pve_destroy', { vmid: 'vmid:800-801', stop: true })).toMatch(/did not confirm/);
  expect(questions.map((question) => question.includes('late (801)'))).toEqual([false, true]);
  expect(lab.writes()).toEqual([]);
});

test("the guard sees a guest that has entered a protected pool since its job's last write", async () => {
  const lab = await startLab({ env: { PVE_PROTECT: 'pool:vault' } });
  lab.sim.pools.add('vault');
  const enterPool = () => void (lab.sim.guest(120).pool = 'vault');
  lab.sim.fault({ method: 'POST', path: /status\/stop$/, before: enterPool });
  const { text } = await lab.confirmed('pve_destroy', { vmid: 120, stop: true });
  expect(text).toMatch(/^denied: .*PVE_PROTECT/);
  expect(lab.writes().map(({ path }) => path)).toEqual(['/nodes/oak/qemu/120/status/stop']);
});

test.each([120, 'web-a'])('guest %s is followed if it moves just after the inventory was read', async (vmid) => {
  const { ok, sim, writes } = await startLab();
  const move = () => {
    sim.guest(120).node = 'ash';
    sim.refreshResources();
  };
  sim.fault({ path: /120\/status\/current$/, before: move });
  expect(await ok('pve_power', { vmid, action: 'stop' })).toMatchObject({ node: 'ash', state: 'stopped' });
  expect(writes().map(({ path }) => path)).toEqual(['/nodes/ash/qemu/120/status/stop']);
});
