// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

const image = 'debian-12-standard_12.7-1_amd64.tar.zst';

test.each([
  ['container', { rootfs: 'local-lvm:vm-210-disk-0' }],
  ['container', { mp0: 'volume=local-lvm:vm-210-disk-0,mp=/usr' }],
  ['container', { rootfs: '/dev/sdb' }],
  ['vm', { scsi0: 'local-lvm:vm-120-disk-0' }],
  ['vm', { unused0: 'local-lvm:vm-120-disk-0' }],
  ['vm', { ide2: 'local-lvm:vm-120-disk-0,media=cdrom' }],
])('a new %s is refused the existing volume in %o', async (type, config) => {
  const { error, writes } = await startLab();
  const args = { type, name: 'fresh', config, ...(type === 'container' && { image }) };
  expect(await error('pve_create_guest', args)).toMatch(/^invalid_input: config\.\w+ must be a new disk/);
  expect(writes()).toEqual([]);
});

test.each([{}, { restore: 1 }])(
  'the guard takes a container made on an existing volume for destruction: %o',
  async (more) => {
    const { ok, error, writes } = await startLab({ env: { PVE_DENY: 'destroy' } });
    const on = (rootfs: string) => ({
      method: 'POST',
      path: '/nodes/elm/lxc',
      params: { vmid: 300, ostemplate: `local:vztmpl/${image}`, unprivileged: 1, rootfs, ...more },
    });
    expect(await error('pve_api', on('local-lvm:vm-210-disk-0'))).toMatch(/^denied:/);
    expect((await ok('pve_api', { ...on('local-lvm:8'), dry_run: true })).status).toBe('planned');
    expect(writes()).toEqual([]);
  },
);

test('whoever confirms an overwrite sees the volumes that the backup lacks', async () => {
  const questions: string[] = [];
  const { call, sim, writes } = await startLab({
    person: (question) => {
      questions.push(question);
      return { action: 'decline' };
    },
  });
  const [container, vm] = [sim.guest(210), sim.guest(120)];
  container.config.mp0 = 'local-lvm:vm-210-disk-1,mp=/data,size=500G';
  container.config.mp1 = 'local-lvm:vm-210-disk-2,mp=/saved,backup=1,size=1G';
  sim.addBackup({ vmid: 210, storage: 'nas' });
  container.config.mp2 = 'local-lvm:vm-210-disk-3,mp=/later,backup=1,size=100G';
  vm.config.scsi1 = 'local-lvm:vm-120-disk-1,size=8G';
  container.state = vm.state = 'stopped';
  for (const vmid of [210, 120]) await call('pve_restore', { vmid, overwrite: true });
  expect(questions[0]).toContain(
    'NOT in the backup: mp0 (local-lvm:vm-210-disk-1, 500G), mp2 (local-lvm:vm-210-disk-3, 100G).',
  );
  expect(questions[1]).toMatch(/detach disks of web-a \(120\) that are not in the backup: scsi1 /);
  expect(questions[1]).not.toContain('DELETE');
  expect(writes()).toEqual([]);
});

test('a backup that failed its verification does not count', async () => {
  const { ok, call, sim } = await startLab();
  sim.addStorage({ id: 'pbs', type: 'pbs' });
  sim.addBackup({ vmid: 130, storage: 'pbs' });
  expect((await ok('pve_guest', { vmid: 130 })).last_backup).not.toBe('none');
  for (const file of sim.storage('pbs').files) file.verification = 'failed';
  expect((await ok('pve_guest', { vmid: 130 })).last_backup).toBe('none');
  expect((await call('pve_list', { select: 'backup_age:>7d' })).text).toContain('db-a');
});

async function stopOfActiveTask(ok: Lab['ok']) {
  const { data } = await ok('pve_api', { path: '/nodes/oak/tasks', params: { source: 'active' } });
  return { method: 'DELETE', path: `/nodes/oak/tasks/${data[0].upid}` };
}

describe('cancelling a restore', () => {
  test('over a guest needs confirmation, by job or by task', async () => {
    const { ok, confirmed, sim, writes } = await startLab();
    sim.guest(120).state = 'stopped';
    sim.timings.backup = 600_000;
    const { handle } = (await confirmed('pve_restore', { vmid: 120, overwrite: true, timeout: 1 })).data;
    const [{ upid }] = (await ok('pve_api', { method: 'GET', path: '/nodes/oak/tasks', params: { source: 'active' } }))
      .data;
    for (const either of [handle, upid]) {
      const asked = await ok('pve_cancel', { handle: either });
      expect([asked.status, asked.plan.at(-1).action]).toEqual([
        'needs_confirmation',
        expect.stringContaining('is overwriting guest 120, which DESTROYS'),
      ]);
    }
    expect(writes()).toHaveLength(1);
    expect((await confirmed('pve_cancel', { handle })).data).toMatchObject({
      cancelled: true,
      warnings: [expect.stringMatching(/120 .*without its disks/)],
    });
  });

  test('through pve_api needs the same confirmation', async () => {
    const { ok, confirmed, sim, writes } = await startLab();
    sim.guest(120).state = 'stopped';
    sim.timings.backup = 600_000;
    await confirmed('pve_restore', { vmid: 120, overwrite: true, timeout: 1 });
    const stop = await stopOfActiveTask(ok);
    expect(await ok('pve_api', stop)).toMatchObject({
      status: 'needs_confirmation',
      plan: [{ action: expect.stringContaining('is overwriting guest 120, which DESTROYS') }],
    });
    expect(writes(/tasks/)).toEqual([]);
    expect((await confirmed('pve_api', stop)).data.status).toBe('done');
    expect(writes(/tasks/)).toHaveLength(1);
  });

  test('through pve_api needs none if it makes a new guest', async () => {
    const { ok, sim } = await startLab();
    sim.timings.backup = 600_000;
    await ok('pve_restore', { vmid: 120, timeout: 1 });
    expect((await ok('pve_api', await stopOfActiveTask(ok))).status).toBe('done');
  });

  test('to a new id names the VM that is left', async () => {
    const { ok, error, sim } = await startLab();
    const { handle } = await ok('pve_restore', { vmid: 120, timeout: 0 });
    const left = /incomplete VM 100 is left on oak/;
    expect(await ok('pve_cancel', { handle })).toMatchObject({
      cancelled: true,
      warnings: [expect.stringMatching(left)],
    });
    const ending = await error('pve_wait', { handle });
    expect(ending).toMatch(left);
    expect(ending).toContain('last activity was restoring');
    expect(sim.guests.has(100)).toBe(true);
  });
});

test.each([
  ['keep-last=2', /DELETES the 2 backups of 2026-05-29\S+, 2026-05-30\S+$/],
  ['keep-last=4', /deletes none$/],
  ['keep-last=1,keep-weekly=2', /any of the 3 backups of 2026-05-29.*2026-05-31.*cannot be told/],
])('the confirmation of pruning to %s says what goes', async (retention, words) => {
  const { ok, sim } = await startLab();
  sim.storage('nas').retention = retention;
  expect((await ok('pve_backup', { vmid: 120, prune: true })).plan[0].action).toMatch(words);
});
