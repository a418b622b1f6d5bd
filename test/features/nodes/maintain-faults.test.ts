// @module-tag slow
import { describe, expect, test } from 'vitest';
import { busyLab, expectRestored, hasNoout, inMaintenance, placesOf, rebootsOf, TIMEOUT } from './maintain-lab.ts';

const CALL = { node: 'ash', reboot: 'always', stay: 'gpu', timeout: TIMEOUT };

/** Each write of the call, in order. */
const STEPS = {
  refresh: { path: /apt\/update$/ },
  'move a VM away': { path: /130\/migrate$/ },
  'move an HA guest away': { path: /133\/migrate$/ },
  'begin maintenance mode': { name: 'ha-maintenance' },
  upgrade: { name: 'start-upgrade' },
  'set noout': { path: /noout$/, method: 'PUT' },
  reboot: { path: /ash\/status$/ },
  'start a guest': { path: /132\/status\/start$/ },
  'clear noout': { path: /noout$/, method: 'PUT', skip: 1 },
  'end maintenance mode': { name: 'ha-maintenance', skip: 1 },
  'bring a container back': { path: /131\/migrate$/, skip: 1 },
  'bring an HA guest back': { path: /133\/migrate$/, skip: 1 },
};

type Busy = Awaited<ReturnType<typeof busyLab>>;
type Step = (typeof STEPS)[keyof typeof STEPS];

function reached({ sim }: Busy, step: Step) {
  return new Promise((before) =>
    'name' in step ? sim.ssh.fault({ ...step, before }) : sim.fault({ method: 'POST', ...step, before }),
  );
}

/** Whatever is not as it was, once the cluster is at rest, must be in the text. */
async function expectReported(lab: Busy, text: string) {
  await lab.clock.pass(20_000);
  if (hasNoout(lab)) expect(text).toContain('noout flag may still be set');
  if (inMaintenance(lab).length > 0) expect(text).toContain('ash may still be in HA maintenance mode');
  const changed = Object.entries(placesOf(lab)).filter(([vmid, place]) => place !== lab.before[vmid]);
  for (const [vmid] of changed) expect(text).toContain(`(${vmid})`);
}

async function expectRepeatToFinish(lab: Busy, server: Pick<Busy, 'call'> = lab) {
  const { data, text } = await server.call('pve_maintain', CALL);
  expect(data?.status, text).toBe('done');
  await lab.clock.pass(20_000);
  expectRestored(lab, ['ash']);
  expect([lab.sim.ssh.apt('ash').runs.length, lab.sim.node('ash').apt.runningKernel]).toEqual([1, '6.17.4-1-pve']);
}

describe.each(Object.entries(STEPS))('at the step to %s', (_, step) => {
  test('a refusal stops the run and says what is left, and the same call finishes', async () => {
    const lab = await busyLab();
    if ('name' in step) lab.sim.ssh.fault({ ...step, effect: { exitCode: 1, stderr: 'planted fault' } });
    else lab.sim.fault({ method: 'POST', ...step, effect: { status: 500, reason: 'planted fault' } });
    const text = await lab.error('pve_maintain', CALL);
    expect(text).toMatch(/ash: failed.*planted fault/s);
    expect(hasNoout(lab)).toBe(false);
    await expectReported(lab, text);
    await expectRepeatToFinish(lab);
  });

  test('the server is killed, pve_wait says what is left, and the same call finishes', async () => {
    const lab = await busyLab();
    const sent = reached(lab, step);
    const { handle } = await lab.ok('pve_maintain', { ...CALL, timeout: 0 });
    await lab.clock.during(sent);
    const countWrites = () => lab.writes().length + lab.sim.ssh.changes.length;
    const atDeath = countWrites();
    await lab.stop();
    expect(countWrites(), 'a killed server cleans nothing up').toBe(atDeath);
    const next = await lab.connect();
    const { data, text } = await next.call('pve_wait', { handle });
    expect(data.status).toBe('interrupted');
    if (hasNoout(lab)) expect(text).toContain('noout flag may still be set');
    if (inMaintenance(lab).length > 0) expect(text).toContain('maintenance mode');
    await expectRepeatToFinish(lab, next);
  });

  test('a cancel clears noout and says what is left, and the same call finishes', async () => {
    const lab = await busyLab();
    const sent = reached(lab, step);
    const { handle } = await lab.ok('pve_maintain', { ...CALL, timeout: 0 });
    await lab.clock.during(sent);
    const { text } = await lab.call('pve_cancel', { handle, timeout: TIMEOUT });
    const ending = await lab.call('pve_wait', { handle, timeout: TIMEOUT });
    expect(hasNoout(lab)).toBe(false);
    await expectReported(lab, text);
    if (ending.data?.status === 'done') return expectRestored(lab, ['ash']);
    expect(ending.text).toContain('was cancelled');
    await expectRepeatToFinish(lab);
  });
});

test('a lost reply to the reboot or the flag is traced', async () => {
  const lab = await busyLab();
  lab.sim.fault({ method: 'PUT', path: /noout$/, effect: 'drop-reply', times: 2 });
  lab.sim.fault({ method: 'POST', path: /ash\/status$/, effect: 'drop-reply' });
  await expectRepeatToFinish(lab);
});

test('the repeat of a run that failed on its second node leaves the first alone, and a later call is a new run', async () => {
  const lab = await busyLab();
  const call = { ...CALL, node: 'all', upgrade: false };
  lab.sim.fault({ method: 'POST', path: /elm\/status$/, effect: { status: 500, reason: 'planted fault' } });
  expect(await lab.ok('pve_maintain', call)).toMatchObject({
    status: 'partial',
    nodes: [
      { node: 'ash', status: 'done', rebooted: true },
      { node: 'elm', status: 'failed', left_behind: [expect.stringContaining('dns-a (210) is on')] },
      { node: 'oak', status: 'skipped' },
    ],
  });
  expect((await lab.call('pve_maintain', { ...call, node: 'ash', dry_run: true })).text).toContain('- reboot ash');
  expect((await lab.ok('pve_maintain', call)).status).toBe('done');
  expect([rebootsOf(lab), placesOf(lab)]).toEqual([['ash', 'elm', 'oak'], lab.before]);
  expect((await lab.call('pve_maintain', { ...call, dry_run: true })).text).not.toContain('do not reboot');
});

test('while a node stays down after a crash, a cancel and a repeat both say what is left', async () => {
  const lab = await busyLab();
  lab.sim.timings.nodeReboot = 3_600_000;
  const down = reached(lab, STEPS.reboot);
  const { handle } = await lab.ok('pve_maintain', { ...CALL, timeout: 0 });
  await lab.clock.during(down);
  await lab.clock.pass(5000);
  await lab.stop();
  await lab.clock.pass(31 * 60_000);
  const next = await lab.connect();
  expect((await next.call('pve_cancel', { handle })).text).toMatch(/may be rebooting.*maintenance mode.*noout/s);
  expect(await next.error('pve_maintain', CALL)).toMatch(/has not rejoined.*maintenance mode.*noout/s);
  await lab.clock.pass(30 * 60_000);
  await expectRepeatToFinish(lab, next);
});

test('a server that goes down with its own node starts the other guests when the call is repeated', async () => {
  const lab = await busyLab();
  delete lab.sim.guest(120).config.onboot;
  const call = { node: 'oak', reboot: 'always', stay: '120', timeout: TIMEOUT };
  const sent = reached(lab, { path: /oak\/status$/ });
  await lab.ok('pve_maintain', { ...call, timeout: 0 });
  await lab.clock.during(sent);
  await lab.stop();
  await lab.clock.pass(600_000);
  expect(lab.sim.guest(120).state).toBe('stopped');
  expect(await (await lab.connect()).ok('pve_maintain', call)).toMatchObject({ nodes: [{ restarted: [120] }] });
  expect([rebootsOf(lab), placesOf(lab), hasNoout(lab)]).toEqual([['oak'], lab.before, false]);
});

test('after a failure, pve_undo brings back the guests that were moved', async () => {
  const lab = await busyLab();
  lab.sim.fault({ method: 'POST', ...STEPS.reboot, effect: { status: 500, reason: 'planted fault' } });
  const change = /change (\w{10})/.exec(await lab.error('pve_maintain', CALL))?.[1];
  await lab.ok('pve_undo', { change, timeout: TIMEOUT });
  expectRestored(lab, []);
});

test('a failed upgrade keeps the node empty and in maintenance mode, and is never followed by a reboot', async () => {
  const lab = await busyLab();
  lab.sim.ssh.apt('ash').error = 'dpkg: error processing package pve-manager';
  await expectReported(lab, await lab.error('pve_maintain', CALL));
  expect([inMaintenance(lab), rebootsOf(lab)]).toEqual([['ash'], []]);
  expect(await lab.error('pve_maintain', { ...CALL, upgrade: false })).toContain('has not been seen to succeed');
  lab.sim.ssh.apt('ash').error = undefined;
  expect((await lab.ok('pve_maintain', CALL)).status).toBe('done');
  expectRestored(lab, ['ash']);
});

test('a reboot that never arrived is reported as unknown, and is sent by the repeated call', async () => {
  const lab = await busyLab();
  lab.sim.fault({ method: 'POST', ...STEPS.reboot, effect: 'drop-request' });
  expect(await lab.error('pve_maintain', CALL)).toMatch(/^outcome_unknown: .*has not gone down/s);
  expect(hasNoout(lab)).toBe(false);
  await expectRepeatToFinish(lab);
});

test('a flag whose outcome is unknown stops the run before the reboot', async () => {
  const lab = await busyLab();
  lab.sim.fault({ method: 'PUT', path: /noout$/, effect: 'drop-request' });
  expect(await lab.error('pve_maintain', CALL)).toMatch(/^outcome_unknown: .*ash was not rebooted/s);
  expect(lab.writes(/ash\/status$/)).toEqual([]);
  await expectRepeatToFinish(lab);
});
