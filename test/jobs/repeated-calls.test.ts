// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

const [MINUTE, DAY] = [60_000, 86_400_000];

const backupsOf = ({ sim }: Lab, vmid: number) =>
  Object.keys(sim.state().volumes).filter((volid) => volid.includes(`:backup/vzdump-qemu-${vmid}-`));

/** Stops the server while the call waits for the task that this request starts, so that it never answers. */
async function killDuring(lab: Lab, path: RegExp, tool: string, args: Record<string, unknown>) {
  const arrived = new Promise((before) => {
    for (const method of ['POST', 'PUT', 'DELETE'] as const) lab.sim.fault({ method, path, before });
  });
  const call = lab.call(tool, args).catch(() => {});
  await lab.clock.during(arrived);
  await Promise.all([lab.stop(), call]);
}

function addTestGuests({ sim }: Lab) {
  for (const vmid of [301, 302, 303])
    sim.addGuest({ vmid, name: `test-${vmid}`, node: 'oak', state: 'running', config: { tags: 'test' } });
  sim.refreshResources();
}

describe.each([
  ['three days', 3 * DAY],
  ['two minutes', 2 * MINUTE],
])('%s after a call that got its handle and whose work is over', (_, pause) => {
  test.each([0, undefined])('the same backup is a new one (timeout %s)', async (timeout) => {
    const lab = await startLab();
    const { handle } = await lab.ok('pve_backup', { vmid: 'web-a', timeout: 0 });
    await lab.stop();
    await lab.clock.pass(pause);
    const old = backupsOf(lab, 120);
    const next = await lab.connect();
    const answer = await next.ok('pve_backup', { vmid: 'web-a', timeout });
    const result = answer.handle ? await next.ok('pve_wait', { handle: answer.handle }) : answer;
    expect(backupsOf(lab, 120).filter((volid) => !old.includes(volid))).toEqual([result.backup]);
    expect(answer.warnings).toContainEqual(expect.stringMatching(`job ${handle}.* was closed`));
    expect(old).toContain((await next.ok('pve_wait', { handle })).backup);
  });

  test.each([
    ['pve_power', { vmid: 120, action: 'reboot' }, /reboot$/],
    ['pve_power', { vmid: 210, action: 'reboot' }, /reboot$/],
    ['pve_agent_exec', { vmid: 120, command: ['sleep', '5'] }, /exec$/],
    ['pve_clone', { vmid: 9000 }, /clone$/],
    ['pve_api', { method: 'POST', path: '/nodes/oak/qemu/120/status/reset' }, /reset$/],
  ])('%s %j is sent again', async (tool, args, path) => {
    const lab = await startLab();
    const { handle } = await lab.ok(tool, { ...args, timeout: 0 });
    await lab.stop();
    await lab.clock.pass(pause);
    const result = await (await lab.connect()).ok(tool, args);
    expect(result).toMatchObject({ status: 'done', change: expect.not.stringMatching(handle) });
    expect(lab.writes(path)).toHaveLength(2);
  });
});

test('an old backup is no answer even while its job waits for the guest to run again', async () => {
  const lab = await startLab();
  const { handle } = await lab.ok('pve_backup', { vmid: 120, timeout: 0 });
  await lab.stop();
  await lab.clock.pass(3 * DAY);
  lab.sim.guest(120).state = 'stopped';
  expect((await (await lab.connect()).ok('pve_backup', { vmid: 120, timeout: 0 })).handle).not.toBe(handle);
  expect(lab.writes(/vzdump$/)).toHaveLength(2);
});

test('a backup that still runs after hours is joined', async () => {
  const lab = await startLab();
  lab.sim.timings.backup = 125 * MINUTE;
  const { handle } = await lab.ok('pve_backup', { vmid: 120, timeout: 0 });
  await lab.stop();
  await lab.clock.pass(120 * MINUTE);
  expect(await (await lab.connect()).ok('pve_backup', { vmid: 120, timeout: 600 })).toMatchObject({ change: handle });
  expect(lab.writes()).toHaveLength(1);
});

test.each([
  [9, 1],
  [11, 2],
])('%i minutes after a call that was never answered, its repeat makes %i backups in all', async (minutes, count) => {
  const lab = await startLab();
  await killDuring(lab, /vzdump$/, 'pve_backup', { vmid: 120 });
  await lab.clock.pass(minutes * MINUTE);
  expect(await (await lab.connect()).ok('pve_backup', { vmid: 120 })).toMatchObject({ status: 'done' });
  expect(lab.writes()).toHaveLength(count);
});

test('an error names the closed job that may have caused it', async () => {
  const lab = await startLab();
  await lab.ok('pve_clone', { vmid: 9000, name: 'web-b', timeout: 0 });
  await lab.stop();
  await lab.clock.pass(DAY);
  expect(await (await lab.connect()).error('pve_clone', { vmid: 9000, name: 'web-b' })).toMatch(
    /^conflict: the name web-b is in use.*was closed \(it had finished: made web-b \(100\) on oak\)/s,
  );
});

describe('a confirmed destroy that was killed after the stop', () => {
  const DESTROY = { vmid: 120, stop: true };

  test.each([
    [3 * DAY, true],
    [3 * DAY, false],
    [MINUTE, true],
  ])('asks anew %i ms later (pve_wait first: %s)', async (pause, waits) => {
    const lab = await startLab();
    const { confirm } = await lab.ok('pve_destroy', DESTROY);
    const { handle } = await lab.ok('pve_destroy', { ...DESTROY, confirm, timeout: 0 });
    await lab.stop();
    await lab.clock.pass(pause);
    const next = await lab.connect();
    if (waits) expect(await next.ok('pve_wait', { handle })).toMatchObject({ status: 'interrupted' });
    for (const repeat of [{}, { confirm }, { timeout: 0 }])
      expect(await next.ok('pve_destroy', { ...DESTROY, ...repeat })).toMatchObject({
        status: 'needs_confirmation',
        plan: [{ action: expect.stringMatching(/^delete web-a/) }],
      });
    expect(lab.sim.guests.has(120)).toBe(true);
    expect((await next.confirmed('pve_destroy', DESTROY)).data).toMatchObject({ state: 'destroyed', change: handle });
    expect(lab.writes().map(({ method }) => method)).toEqual(['POST', 'DELETE']);
  });

  test.each([
    [1, 'done'],
    [11, 'needs_confirmation'],
  ])("is, for the host's resend after %i minutes, %s", async (minutes, status) => {
    const lab = await startLab();
    const { confirm } = await lab.ok('pve_destroy', DESTROY);
    await killDuring(lab, /status\/stop$/, 'pve_destroy', { ...DESTROY, confirm });
    await lab.clock.pass(minutes * MINUTE);
    expect(await (await lab.connect()).ok('pve_destroy', { ...DESTROY, confirm })).toMatchObject({ status });
    expect(lab.sim.guests.has(120)).toBe(status !== 'done');
  });

  test('asks a resend anew if the guest has gained a disk', async () => {
    const lab = await startLab();
    const { confirm } = await lab.ok('pve_destroy', DESTROY);
    await killDuring(lab, /status\/stop$/, 'pve_destroy', { ...DESTROY, confirm });
    lab.sim.guest(120).config.scsi1 = 'local-lvm:vm-120-disk-1,size=5G';
    expect((await (await lab.connect()).call('pve_destroy', { ...DESTROY, confirm })).text).toMatch(
      /^needs_confirmation: .*scsi1/s,
    );
  });
});

describe('a reboot of a selection that was killed at its first guest', () => {
  const REBOOT = { vmid: 'tag:test', action: 'reboot' };
  const rebooted = ({ writes }: Lab) => writes(/reboot$/).map(({ path }) => Number(path.split('/')[4]));

  async function killed() {
    const lab = await startLab();
    addTestGuests(lab);
    await killDuring(lab, /reboot$/, 'pve_power', { ...REBOOT, parallel: 1 });
    const retag = (tags: string, ...vmids: number[]) => {
      for (const vmid of vmids) lab.sim.guest(vmid).config.tags = tags;
    };
    return { lab, retag, repeat: async () => (await lab.connect()).call('pve_power', { ...REBOOT, parallel: 1 }) };
  }

  test.each([0, 3 * DAY])('reboots no guest that has been retagged (after %i ms)', async (pause) => {
    const { lab, retag, repeat } = await killed();
    retag('prod', 301, 302, 303);
    await lab.clock.pass(pause);
    expect((await repeat()).text).toMatch(/no guest matches "tag:test"/);
    expect(rebooted(lab)).toEqual([301]);
  });

  test('goes on with the guests that a fresh plan still has', async () => {
    const { lab, retag, repeat } = await killed();
    retag('prod', 302);
    expect((await repeat()).data).toMatchObject({
      status: 'partial',
      results: [{ vmid: 302, status: 'skipped' }, { vmid: 301 }, { vmid: 303, status: 'done' }],
    });
    expect(rebooted(lab)).toEqual([301, 303]);
  });

  test('is not done while the selector matches a guest that the job lacks', async () => {
    const { lab, retag, repeat } = await killed();
    retag('test', 120);
    const { data } = await repeat();
    expect(data.status).toBe('partial');
    expect(data.warnings).toContainEqual(expect.stringMatching(/also covers web-a \(120\)/));
    expect(rebooted(lab)).toEqual([301, 302, 303]);
  });

  test('is a new call if the selector now matches only others', async () => {
    const { lab, retag, repeat } = await killed();
    retag('prod', 301, 302, 303);
    retag('test', 120);
    expect((await repeat()).data).toMatchObject({ status: 'done', results: [{ vmid: 120 }] });
    expect(rebooted(lab)).toEqual([301, 120]);
  });

  test('does not pass a reboot of days ago off as done', async () => {
    const { lab, repeat } = await killed();
    await lab.clock.pass(3 * DAY);
    expect((await repeat()).data).toMatchObject({
      status: 'partial',
      counts: { done: 2, skipped: 1 },
      results: [{ vmid: 301, error: expect.stringContaining('2026-06-01') }, {}, {}],
    });
    expect(rebooted(lab)).toEqual([301, 302, 303]);
  });
});

test('a deletion of two snapshots resumes with the second', async () => {
  const lab = await startLab({ env: { PVE_CONFIRM: 'off' } });
  for (const name of ['one', 'two']) lab.sim.addSnapshot(120, name);
  const args = { vmid: 120, action: 'delete', name: 'one,two' };
  await killDuring(lab, /snapshot\/one$/, 'pve_snapshot', args);
  expect(await (await lab.connect()).ok('pve_snapshot', args)).toMatchObject({ status: 'done' });
  expect(lab.sim.guest(120).snapshots).toEqual([]);
});

describe('a lost request is not traced to another task', () => {
  test.each(['this server', 'a server with another state folder'])('of a backup by %s', async (who) => {
    const lab = await startLab();
    const other = who === 'this server' ? lab : await lab.connect({ env: { PVE_STATE_DIR: `${lab.stateDir}/other` } });
    const before = backupsOf(lab, 120).length;
    const lost = new Promise((arrived) => lab.sim.fault({ path: /vzdump$/, effect: 'drop-request', before: arrived }));
    const cold = lab.call('pve_backup', { vmid: 120, mode: 'stop' });
    await lab.clock.during(lost);
    expect(await other.ok('pve_backup', { vmid: 120 })).toMatchObject({ status: 'done' });
    expect((await cold).text).toMatch(/^outcome_unknown:/);
    expect(backupsOf(lab, 120)).toHaveLength(before + 1);
  });

  test('of a later change, when pve_wait looks', async () => {
    const lab = await startLab();
    lab.sim.fault({ path: /reboot$/, effect: 'stall' });
    const { handle } = await lab.ok('pve_power', { vmid: 120, action: 'reboot', timeout: 1 });
    await lab.stop();
    const next = await lab.connect();
    await next.ok('pve_power', { vmid: 'web-a', action: 'reboot' });
    expect((await next.call('pve_wait', { handle })).text).toMatch(/^(interrupted|outcome_unknown):/);
  });
});

describe('days after a kill, a first step that a fresh plan has again is done again', () => {
  async function repeatLater(
    path: RegExp,
    tool: string,
    args: Record<string, unknown>,
    meanwhile: (lab: Lab) => unknown,
  ) {
    const lab = await startLab({ env: { PVE_CONFIRM: 'off' } });
    if (tool !== 'pve_agent_exec') lab.sim.guest(120).state = 'stopped';
    await killDuring(lab, path, tool, args);
    await lab.clock.pass(3 * DAY);
    meanwhile(lab);
    return { ...lab, result: await (await lab.connect()).ok(tool, args) };
  }

  test('an overwriting restore before a start', async () => {
    const { result, writes } = await repeatLater(
      /qemu$/,
      'pve_restore',
      { vmid: 120, overwrite: true, start: true },
      () => {},
    );
    expect(result).toMatchObject({ status: 'done', state: 'running' });
    expect(writes().map(({ path }) => path.split('/').at(-1))).toEqual(['qemu', 'qemu', 'start']);
  });

  test('the snapshot before a command', async () => {
    const args = { vmid: 120, command: ['true'], snapshot: true };
    const { result, sim } = await repeatLater(/snapshot$/, 'pve_agent_exec', args, () => {});
    expect(sim.guest(120).snapshots.map(({ name }) => name)).toEqual([expect.any(String), result.snapshot]);
    expect(sim.guest(120).executed).toHaveLength(1);
  });

  test('a setting that was put back', async () => {
    const args = { vmid: 120, set: { cores: 4 }, resize: { scsi0: '30G' }, move: { scsi0: 'ceph' } };
    const { sim } = await repeatLater(/resize$/, 'pve_configure', args, (lab) => (lab.sim.guest(120).config.cores = 2));
    expect(sim.guest(120).config).toMatchObject({ cores: 4, scsi0: expect.stringMatching(/^ceph:.*30G/) });
  });

  test('but a relative growth is not', async () => {
    const args = { vmid: 120, resize: { scsi0: '+1G' }, move: { scsi0: 'ceph' } };
    const { sim } = await repeatLater(/resize$/, 'pve_configure', args, () => {});
    expect(sim.guest(120).config.scsi0).toMatch(/^ceph:.*21G/);
  });

  test('and a copy from what is no longer the newest backup is partial', async () => {
    const args = { vmid: 120, isolated: true, start: true };
    const { result } = await repeatLater(/qemu$/, 'pve_restore', args, ({ sim }) =>
      sim.addBackup({ vmid: 120, storage: 'nas' }),
    );
    expect(result).toMatchObject({ status: 'partial', vmid: 100 });
  });
});

test('a yes to a resumption that has lost its steps leads to a question about the new call', async () => {
  const lab = await startLab();
  addTestGuests(lab);
  const args = { vmid: 'name:test-*', stop: true };
  const { confirm } = await lab.ok('pve_destroy', args);
  await killDuring(lab, /status\/stop$/, 'pve_destroy', { ...args, confirm });
  await lab.clock.pass(3 * DAY);
  const { ok } = await lab.connect();
  const resuming = await ok('pve_destroy', args);
  for (const vmid of [301, 302, 303]) lab.sim.guest(vmid).config.name = `kept-${vmid}`;
  lab.sim.guest(120).config.name = 'test-120';
  lab.sim.refreshResources();
  const fresh = await ok('pve_destroy', { ...args, confirm: resuming.confirm });
  expect(fresh.question).toMatch(/delete 1 guest.*test-120/);
  expect(fresh.warnings).toContainEqual(expect.stringContaining('was closed'));
  expect(await ok('pve_destroy', { ...args, confirm: fresh.confirm })).toMatchObject({ status: 'done' });
  expect([120, 301, 302, 303].map((vmid) => lab.sim.guests.has(vmid))).toEqual([false, true, true, true]);
});

test('a closed job is said to have been in the middle of something', async () => {
  const lab = await startLab();
  const args = { vmid: 120, path: '/etc/motd', action: 'write', content: 'hello' };
  await killDuring(lab, /agent\/exec$/, 'pve_guest_file', args);
  await lab.clock.pass(3 * DAY);
  const { warnings } = await (await lab.connect()).ok('pve_guest_file', args);
  expect(warnings).toEqual([expect.stringMatching(/was closed.* may have taken effect: .*web-a \(120\)/)]);
  expect(lab.sim.guest(120).files.get('/etc/motd')?.toString()).toBe('hello');
});

test('a yes to a plan that has lost all its steps leads to no second question', async () => {
  const lab = await startLab();
  addTestGuests(lab);
  const args = { vmid: 'name:test-*', stop: true };
  const { confirm } = await lab.ok('pve_destroy', args);
  for (const vmid of [301, 302, 303]) lab.sim.guest(vmid).config.protection = 1;
  expect(await lab.error('pve_destroy', { ...args, confirm })).toMatch(/^conflict: no guest succeeded/);
  expect(lab.writes()).toEqual([]);
});
