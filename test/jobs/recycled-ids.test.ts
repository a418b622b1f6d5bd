// @module-tag slow
import { describe, expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

type Lab = Awaited<ReturnType<typeof startLab>>;

const macOf = (nic: unknown) => /(\w\w:){5}\w\w/.exec(String(nic))?.[0];

function recycle({ sim }: Lab, spec: Parameters<Lab['sim']['addGuest']>[0]): void {
  sim.removeGuest(spec.vmid);
  sim.addGuest(spec);
  sim.refreshResources();
}

/** Leaves a call unanswered, so that its repeat five minutes later joins its job. */
async function abandon({ call, stop, clock, sim }: Lab, tool: string, args: object): Promise<void> {
  const sent = new Promise((before) => sim.fault({ method: 'POST', path: /(clone|qemu)$/, before }));
  const unanswered = call(tool, { ...args }).catch(() => {});
  await clock.during(sent);
  await Promise.all([stop(), unanswered]);
  await clock.pass(300_000);
}

describe('a resumed job leaves alone whoever now has its id', () => {
  const restore = { vmid: 120, isolated: true };
  const calls = [
    ['pve_restore', restore, 'web-a-100'],
    ['pve_clone', { vmid: 120, name: 'fresh' }, 'fresh'],
    ['pve_create_guest', { type: 'vm', name: 'fresh', node: 'oak', start: true }, 'fresh'],
  ] as const;

  test.each(calls)('%s, and a guest of another name or type', async (tool, args, name) => {
    for (const stranger of [{ name: 'payroll' }, { name, kind: 'lxc' as const }]) {
      const lab = await startLab();
      await abandon(lab, tool, args);
      recycle(lab, { vmid: 100, node: 'oak', ...stranger });
      const [before, sent] = [lab.sim.state(), lab.writes().length];
      expect(await (await lab.connect()).error(tool, args)).toMatch(/cannot be confirmed: .*left alone/);
      expect([lab.sim.state(), lab.writes().length]).toEqual([before, sent]);
    }
  });

  test.each(calls)('%s, and a namesake made after a destroy on another node', async (tool, args, name) => {
    const lab = await startLab();
    await abandon(lab, tool, args);
    const { ok, confirmed, error } = await lab.connect();
    await ok('pve_migrate', { vmid: 100, target: 'ash', timeout: 600 });
    expect((await confirmed('pve_destroy', { vmid: 100 })).data.status).toBe('done');
    await lab.clock.pass(60_000);
    lab.sim.addGuest({ vmid: 100, name, node: 'oak' });
    expect(await error(tool, args)).toMatch(/ash.*qmdestroy.* has destroyed it since/);
  });

  test.each(calls)('%s, and a namesake made after a destroy', async (tool, args, name) => {
    const lab = await startLab();
    await abandon(lab, tool, args);
    const { confirmed, error } = await lab.connect();
    expect((await confirmed('pve_destroy', { vmid: 100 })).data.status).toBe('done');
    lab.sim.addGuest({ vmid: 100, name, node: 'oak' });
    const before = lab.sim.state();
    expect(await error(tool, args)).toMatch(/qmdestroy.* has destroyed it since/);
    expect(lab.sim.state()).toEqual(before);
  });

  test.each(calls)('%s, repeated as a new call after an hour', async (tool, args) => {
    const lab = await startLab();
    await abandon(lab, tool, args);
    await lab.clock.pass(3_600_000);
    recycle(lab, { vmid: 100, node: 'oak', name: 'payroll' });
    const before = lab.sim.state().guests[100];
    expect(await (await lab.connect()).ok(tool, args)).toMatchObject({ status: 'done', vmid: 101 });
    expect(lab.sim.state().guests[100]).toEqual(before);
  });

  test('a failed restore, and a guest in the place of its remains', async () => {
    const lab = await startLab();
    lab.sim.taskFault({ type: 'qmrestore', error: 'checksum error' });
    await abandon(lab, 'pve_restore', restore);
    recycle(lab, { vmid: 100, name: 'payroll', node: 'oak' });
    const before = lab.sim.state();
    expect(await (await lab.connect()).error('pve_restore', restore)).toMatch(
      /checksum error.*Nothing was removed.*payroll \(100\)/s,
    );
    expect(lab.sim.state()).toEqual(before);
  });
});

describe("a predecessor's backups", () => {
  test('are restored only when named, and the confirmation says whose they are', async () => {
    const lab = await startLab();
    const backup = lab.sim.addBackup({ vmid: 120, storage: 'nas' });
    recycle(lab, { vmid: 120, name: 'payroll', node: 'oak' });
    for (const overwrite of [true, false])
      expect(await lab.error('pve_restore', { vmid: 'payroll', overwrite })).toMatch(
        /^conflict: .*earlier guest, web-a,.*give it as backup/,
      );
    expect((await lab.ok('pve_restore', { backup, overwrite: true })).plan[0].action).toMatch(
      /ANOTHER guest, web-a; DELETE .*scsi0/,
    );
    expect(lab.writes()).toEqual([]);
  });

  test('do not count for a guest of the other type', async () => {
    const lab = await startLab();
    recycle(lab, { vmid: 120, name: 'payroll', node: 'oak', kind: 'lxc' });
    expect((await lab.ok('pve_guest', { vmid: 120 })).last_backup).toBe('none');
    expect((await lab.call('pve_list', { select: 'backup_age:>7d' })).text).toContain('payroll');
  });

  test('do not count for a VM that was made later, but its own do', async () => {
    const lab = await startLab();
    const meta = `ctime=${Math.floor(lab.clock.now() / 1000)}`;
    recycle(lab, { vmid: 120, name: 'payroll', node: 'oak', config: { meta } });
    expect((await lab.ok('pve_guest', { vmid: 120 })).last_backup).toBe('none');
    expect((await lab.ok('pve_destroy', { vmid: 120 })).plan[0].at_stake).toContain('NO backup');
    lab.sim.addBackup({ vmid: 120, storage: 'nas' });
    expect((await lab.ok('pve_guest', { vmid: 120 })).last_backup).toMatch(/^20\d\d-/);
  });
});

describe('a deleted guest', () => {
  test('is restored by its name, and only its first copy keeps the MACs', async () => {
    const { ok, sim } = await startLab();
    const mac = macOf(sim.guest(120).config.net0);
    sim.removeGuest(120);
    sim.refreshResources();
    expect((await ok('pve_restore', { vmid: 'web-a' })).warnings).toEqual([expect.stringMatching(/MACs .* are kept/)]);
    expect((await ok('pve_restore', { vmid: 120 })).warnings).toEqual([expect.stringMatching(/\(100\) is an earlier/)]);
    expect([100, 101].map((vmid) => macOf(sim.guest(vmid).config.net0) === mac)).toEqual([true, false]);
    sim.removeGuest(100);
    expect(macOf(sim.guest((await ok('pve_restore', { vmid: 120 })).vmid).config.net0)).toBe(mac);
  });

  test('is not guessed at', async () => {
    const lab = await startLab();
    const { error, sim, writes } = lab;
    sim.addBackup({ vmid: 130, storage: 'nas', notes: 'web-a' });
    recycle(lab, { vmid: 120, name: 'payroll', node: 'oak' });
    sim.removeGuest(130);
    for (const vmid of ['web-a', 'payrol'])
      expect(await error('pve_restore', { vmid })).toMatch(/^not_found: (?!.*Did you mean).*kind backups/);
    sim.removeGuest(120);
    expect(await error('pve_restore', { vmid: 'web-a' })).toMatch(/^ambiguous: .*120, 130.*kind backups/);
    expect(writes()).toEqual([]);
  });
});

test("a guest on a dead node is restored by its name, which only its backups' notes still have", async () => {
  const { ok, sim, clock } = await startLab();
  const backup = sim.addBackup({ vmid: 130, storage: 'nas' });
  sim.setNodeOnline('ash', false);
  await clock.during(clock.sleep(600_000));
  expect((await ok('pve_restore', { vmid: 'db-a' })).plan[0].action).toContain(backup);
});

test('a clone that has just been made is proved without asking other nodes for their tasks', async () => {
  const { ok, sim } = await startLab();
  await ok('pve_clone', { vmid: 9000, name: 'fresh' });
  expect(sim.requests.filter(({ path }) => /^\/nodes\/(ash|elm)\/tasks$/.test(path))).toEqual([]);
});
