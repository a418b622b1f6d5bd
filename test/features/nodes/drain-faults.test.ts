// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab } from '../../support/lab.ts';

const CALL = { node: 'ash', reboot: true, timeout: 3600 };
/** A VM, a container, a stopped VM, an HA guest and a template: more than move at once. */
const GUESTS = [130, 131, 132, 133, 134];
const STEPS = [...GUESTS.map((vmid) => `${vmid}/migrate`), 'ash/status'];

async function crowdedLab() {
  const lab = await startLab({ env: { PVE_CONFIRM: 'off' } });
  const { sim } = lab;
  sim.timings.nodeReboot = 10_000;
  sim.addGuest({ vmid: 131, name: 'ct', node: 'ash', kind: 'lxc', state: 'running' });
  sim.addGuest({ vmid: 132, name: 'off', node: 'ash' });
  sim.addGuest({ vmid: 133, name: 'ha', node: 'ash', state: 'running', storage: 'ceph', ha: true });
  sim.addGuest({ vmid: 134, name: 'tpl', node: 'ash', template: true });
  return { ...lab, before: sim.state() };
}

type Crowded = Awaited<ReturnType<typeof crowdedLab>>;

const pathOf = (step: string) => new RegExp(`/${step}$`);
const leftOnAsh = ({ sim }: Lab) => GUESTS.filter((vmid) => sim.guest(vmid).node === 'ash');

/** The node is empty and has rebooted, each write was accepted once, and no other guest was touched. */
function expectFinished(lab: Crowded, repeated?: string) {
  const { sim, before, writes } = lab;
  expect(leftOnAsh(lab)).toEqual([]);
  expect(GUESTS.map((vmid) => sim.guest(vmid).state)).toEqual(['running', 'running', 'stopped', 'running', 'stopped']);
  expect(sim.node('ash').online).toBe(true);
  expect(lab.clock.now() - sim.node('ash').bootedAt).toBeLessThan(3_600_000);
  const sent = writes().map(({ path }) => path.split('/').slice(-2).join('/'));
  expect(sent.sort()).toEqual([...STEPS, ...(repeated ? [repeated] : [])].sort());
  for (const vmid of [120, 210, 9000, 9100]) {
    expect(before.guests[vmid]).toBeDefined();
    expect(sim.state().guests[vmid]).toEqual(before.guests[vmid]);
  }
}

describe.each(STEPS)('at the step %s', (step) => {
  const request = { method: 'POST', path: pathOf(step) };

  test('a refusal is reported with what is left, and the next call finishes', async () => {
    const lab = await crowdedLab();
    lab.sim.fault({ ...request, effect: { status: 500, reason: 'planted fault' } });
    const { data, text } = await lab.call('pve_drain', CALL);
    expect(data).toMatchObject({ status: 'partial', rebooted: false, empty: step === 'ash/status' });
    expect(text).toContain('planted fault');
    const failed = data.results.filter(({ status }: { status: string }) => status !== 'done');
    expect(failed).toMatchObject(leftOnAsh(lab).map((vmid) => ({ vmid, node: 'ash' })));
    expect(await lab.ok('pve_drain', CALL)).toMatchObject({ status: 'done', rebooted: true });
    expectFinished(lab, step);
  });

  test('a lost reply is traced', async () => {
    const lab = await crowdedLab();
    lab.sim.fault({ ...request, effect: 'drop-reply' });
    expect(await lab.ok('pve_drain', CALL)).toMatchObject({ status: 'done', rebooted: true });
    expectFinished(lab);
  });

  test.each([0, 6000])('the server stops %i ms later, and the same call finishes the job', async (ms) => {
    const lab = await crowdedLab();
    const sent = new Promise((resolve) => lab.sim.fault({ ...request, before: resolve }));
    const { handle } = await lab.ok('pve_drain', { ...CALL, timeout: 0 });
    await lab.clock.during(sent);
    if (ms > 0) await lab.clock.pass(ms);
    await lab.stop();
    const next = await lab.connect();
    const result = await next.ok('pve_drain', CALL);
    expect(result).toMatchObject({ status: 'done', rebooted: true, change: handle, counts: { done: 5 } });
    expectFinished(lab);
    await next.ok('pve_undo', { change: handle, timeout: 600 });
    expect(lab.sim.state()).toEqual(lab.before);
  });
});

test.each([
  { type: 'qmigrate', error: 'migration aborted' },
  { type: 'vzmigrate', error: 'migration aborted' },
  { type: 'qmigrate', noEffect: true },
  { type: 'hamigrate', noEffect: true },
])('a task with %o leaves its guest reported, and the next call finishes', async (fault) => {
  const lab = await crowdedLab();
  lab.sim.taskFault(fault);
  const { results, rebooted } = await lab.ok('pve_drain', CALL);
  expect([results[0].status, rebooted]).toEqual(['failed', false]);
  expect(leftOnAsh(lab)).toEqual([results[0].vmid]);
  expect(await lab.ok('pve_drain', CALL)).toMatchObject({ status: 'done', rebooted: true, counts: { done: 1 } });
  expectFinished(lab, `${results[0].vmid}/migrate`);
});

test('after a stop, pve_wait reports what finished and sends nothing', async () => {
  const lab = await crowdedLab();
  const { handle } = await lab.ok('pve_drain', { ...CALL, timeout: 1 });
  await lab.stop();
  const sent = lab.writes().length;
  const { status, steps } = await (await lab.connect()).ok('pve_wait', { handle, timeout: 600 });
  expect(status).toBe('interrupted');
  expect(steps.join()).toContain('migrated db-a (130)');
  expect(lab.writes()).toHaveLength(sent);
});

test('a guest that was moved or started while it waited its turn is not sent on the old plan', async () => {
  const lab = await crowdedLab();
  lab.sim.addGuest({ vmid: 135, name: 'late', node: 'ash', kind: 'lxc', config: { memory: 16 } });
  lab.sim.addGuest({ vmid: 136, name: 'gone', node: 'ash', storage: 'ceph', config: { memory: 16 } });
  const meddle = () => {
    lab.sim.guest(135).state = 'running';
    lab.sim.guest(136).node = 'oak';
  };
  lab.sim.fault({ method: 'POST', path: /migrate$/, before: meddle });
  const { results } = await lab.ok('pve_drain', CALL);
  expect(results[0]).toMatchObject({ vmid: 135, error: expect.stringContaining('is now running') });
  expect(results).toContainEqual(expect.objectContaining({ vmid: 136, node: 'oak', status: 'done', already: true }));
  expect(lab.writes(/13[56]|status/)).toEqual([]);
});
