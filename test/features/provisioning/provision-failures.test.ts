// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab } from '../../support/lab.ts';
import { READINESS_REQUESTS, STEP_REQUESTS } from '../../support/provision-steps.ts';

const TOOL = 'pve_provision';
const WEB = { from: 'tpl-deb', name: 'web-b', timeout: 3600 };
/** A call that takes every step. */
const WHOLE = { ...WEB, node: 'elm', tags: ['x'], cores: 4, disk: '+5G', ip: '192.0.2.50/24', run: 'echo once' };
const FROM_IMAGE = { ...WHOLE, from: 'debian-12-genericcloud-amd64.qcow2', node: 'oak', disk: '25G' };
const REFUSED = { status: 500, reason: 'planted fault' };

type Sim = Lab['sim'];

/** The cluster is as before, but for one whole guest with its disks. */
function expectFinished(sim: Sim, before: ReturnType<Sim['state']>, node = 'elm') {
  const { guests, volumes, ...rest } = sim.state();
  const { 100: made, ...others } = guests;
  const theirs = Object.fromEntries(Object.entries(volumes).filter(([, { vmid }]) => vmid !== 100));
  expect({ ...rest, guests: others, volumes: theirs }).toEqual(before);
  expect(Object.keys(volumes).length - Object.keys(theirs).length).toBe(2);
  expect(made).toMatchObject({
    node,
    state: 'running',
    config: { cores: '4', tags: 'x', scsi0: expect.stringMatching(/size=25G/) },
  });
  expect(sim.guest(100).executed.filter(({ argv }) => argv.includes('echo once'))).toHaveLength(1);
}

const failTask = (type: string) => (sim: Sim) => sim.taskFault({ type, error: 'planted fault' });
const refuse =
  (method: string, path: RegExp, skip = 0) =>
  (sim: Sim) =>
    sim.fault({ method, path, skip, effect: REFUSED });
const cutPowerAt = (path: RegExp) => (sim: Sim) =>
  sim.fault({ path, before: () => void Object.assign(sim.guest(100), { state: 'stopped' }) });

function failCloudInit(sim: Sim) {
  let failures = 2;
  sim.guest(9000).programs['cloud-init'] = (argv) =>
    failures-- > 0
      ? { exitCode: 1, stdout: `status: error\n${argv.includes('--long') ? 'planted fault' : ''}` }
      : { stdout: 'status: done' };
}

test.each<[string, string, (sim: Sim) => void, typeof WHOLE?]>([
  ['create', 'planted', failTask('qmclone')],
  ['create', 'planted', failTask('qmcreate'), FROM_IMAGE],
  ['place', 'planted', refuse('PUT', /config$/)],
  ['place', 'planted', failTask('qmigrate')],
  ['configure', 'planted', refuse('PUT', /config$/, 1)],
  ['configure', 'planted', refuse('PUT', /resize$/)],
  ['configure', 'planted', refuse('PUT', /resize$/), FROM_IMAGE],
  ['start', 'planted', failTask('qmstart')],
  ['agent', 'stopped again', cutPowerAt(/get-osinfo$/)],
  ['cloud-init', 'planted', failCloudInit],
  ['address', 'stopped again', cutPowerAt(/100\/agent\/network-get-interfaces$/)],
  ['run', 'planted', refuse('POST', /agent\/exec$/, 1)],
])(
  'a failure in step %s leaves nothing, even under PVE_DENY=destroy, and repeating works (%#)',
  async (step, why, plant, args = WHOLE) => {
    const { ok, error, sim } = await startLab({ env: { PVE_DENY: 'destroy' } });
    const before = sim.state();
    plant(sim);
    expect(await error(TOOL, args)).toMatch(new RegExp(`step ${step}: [^]*${why}`));
    expect(sim.state()).toEqual(before);
    expect(await ok(TOOL, args)).toMatchObject({ status: 'done' });
    expectFinished(sim, before, args.node);
  },
);

test.each(STEP_REQUESTS)('a lost reply to %s %s (%i) is traced', async (method, path, skip) => {
  const { ok, sim, writes } = await startLab();
  const before = sim.state();
  sim.fault({ method, path, skip, effect: 'drop-reply' });
  await ok(TOOL, WHOLE);
  expectFinished(sim, before);
  expect(writes()).toHaveLength(8);
});

/** Stops the server as a request arrives, and gives the job's handle and a new server. */
async function stopAt(lab: Lab, fault: { method: string; path: RegExp; skip?: number }, args: object) {
  const stopped = new Promise((resolve) => lab.sim.fault({ ...fault, before: () => resolve(lab.stop()) }));
  const call = lab.call(TOOL, { ...args }).catch(() => {});
  await lab.clock.during(stopped);
  await call;
  const next = await lab.connect();
  const handle = JSON.parse(lab.echoed.find((line) => line.includes('"change"')) ?? '').change;
  return { next, handle };
}

describe('the server stops', () => {
  test.each<[string, RegExp, number]>([...STEP_REQUESTS, ...READINESS_REQUESTS, ['POST', /agent\/exec$/, 1]])(
    'at %s %s (%i): pve_wait changes nothing, and repeating finishes without a twin',
    async (method, path, skip) => {
      const lab = await startLab();
      const before = lab.sim.state();
      const { next, handle } = await stopAt(lab, { method, path, skip }, WHOLE);
      const sent = lab.writes().length;
      const seen = await next.ok('pve_wait', { handle, timeout: 600 });
      expect(lab.writes()).toHaveLength(sent);
      expect(seen.status).toBe(sent === 8 ? 'done' : 'interrupted');
      const result = sent === 8 ? seen : await next.ok(TOOL, WHOLE);
      expect(result).toMatchObject({
        status: 'done',
        change: handle,
        results: [{ vmid: 100, verified: true, stdout: 'once\n' }],
      });
      expectFinished(lab.sim, before);
      expect(lab.writes(/^(?!.*agent)/)).toHaveLength(6);
    },
  );

  test('among several guests', { tags: 'slow' }, async () => {
    const lab = await startLab();
    const args = { ...WEB, count: 6, ip: '192.0.2.50/24' };
    const { next } = await stopAt(lab, { method: 'POST', path: /start$/ }, args);
    expect((await next.ok(TOOL, args)).counts.done).toBe(6);
    expect(lab.sim.guests.size).toBe(5 + 6);
  });

  test('while cleaning up: repeating finishes that', async () => {
    const lab = await startLab();
    const before = lab.sim.state();
    failCloudInit(lab.sim);
    const { next } = await stopAt(lab, { method: 'POST', path: /stop$/ }, WEB);
    expect(await next.error(TOOL, WEB)).toMatch(/step cloud-init[^]*was removed/);
    expect(lab.sim.state()).toEqual(before);
  });
});

describe('a guest is kept, and reported', () => {
  test.each<[string, object, (sim: Sim) => void]>([
    ['keep_on_failure was given', { keep_on_failure: true }, failTask('qmstart')],
    [
      'the script may have run',
      { run: 'id' },
      (sim) => sim.fault({ path: /agent\/exec$/, skip: 1, effect: 'drop-reply' }),
    ],
    ['it could not be removed', {}, (sim) => ['qmstart', 'qmdestroy'].map((type) => failTask(type)(sim))],
  ])('since %s', async (why, args, plant) => {
    const { error, confirmed, sim } = await startLab();
    const before = sim.state();
    plant(sim);
    const text = await error(TOOL, { ...WEB, ...args });
    expect(text).toMatch(new RegExp(`web-b \\(100\\) is left on oak, \\w+, since ${why}`));
    expect(sim.guests.has(100)).toBe(true);
    await confirmed('pve_undo', { change: /^change (\w+)/m.exec(text)?.[1] });
    expect(sim.state()).toEqual(before);
  });
});

describe("someone else's guest", () => {
  test('that takes the planned id is left alone', async () => {
    const { ok, sim } = await startLab();
    sim.fault({ path: /clone$/, before: () => void sim.addGuest({ vmid: 100, name: 'theirs', node: 'oak' }) });
    const { results } = await ok(TOOL, { ...WEB, count: 2 });
    expect(results).toMatchObject([
      { vmid: 102, name: 'web-b-1' },
      { vmid: 101, name: 'web-b-2' },
    ]);
    expect(sim.guest(100)).toMatchObject({ state: 'stopped', config: { name: 'theirs' } });
  });

  test('that replaces ours is not cleaned up', async () => {
    const { error, sim, writes } = await startLab();
    const replace = () => {
      sim.removeGuest(100);
      sim.addGuest({ vmid: 100, name: 'web-b', node: 'oak' });
    };
    sim.fault({ path: /start$/, before: replace, effect: REFUSED });
    expect(await error(TOOL, WEB)).toMatch(/cannot be confirmed as the one that this job made/);
    expect(writes().filter(({ method }) => method === 'DELETE')).toEqual([]);
  });
});

test("one guest's failure leaves the others, says how to make it, and undo removes them", async () => {
  const { ok, confirmed, sim } = await startLab();
  const before = sim.state();
  refuse('POST', /101\/status\/start$/)(sim);
  const result = await ok(TOOL, { ...WEB, count: 3, ip: '192.0.2.50/24' });
  expect(result).toMatchObject({ status: 'partial', counts: { done: 2, failed: 1 } });
  expect(result.results[0]).toMatchObject({
    vmid: 101,
    status: 'failed',
    step: 'start',
    state: 'destroyed',
    addresses: [],
    error: expect.stringContaining('name web-b-2 and ip 192.0.2.51/24'),
  });
  await confirmed('pve_undo', { change: result.change });
  expect(sim.state()).toEqual(before);
});

test('a disk that a failed migration leaves behind is reported, not deleted', async () => {
  const { error, sim } = await startLab();
  const volid = 'local-lvm:vm-100-disk-0';
  sim.fault({
    method: 'POST',
    path: /migrate$/,
    before: () => void sim.addVolume({ volid, node: 'elm' }),
    effect: REFUSED,
  });
  expect(await error(TOOL, WHOLE)).toMatch(
    new RegExp(`was removed.* remain, and were not deleted: ${volid} on elm\\.`),
  );
  expect(sim.state().volumes).toHaveProperty([`${volid}@elm`]);
});

test('a guest whose creation cannot be traced is reported as unknown', async () => {
  const { error, sim, writes } = await startLab();
  sim.fault({ path: /clone$/, effect: 'drop-request' });
  expect(await error(TOOL, WEB)).toMatch(/^outcome_unknown: [^]*Guest 100 may exist/);
  expect(writes()).toHaveLength(1);
});
