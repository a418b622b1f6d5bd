// @module-tag slow
import { existsSync, mkdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { startLab } from '../support/lab.ts';
import { type CountedCall, conclude, countedCallsFor, expectHonest } from './workload.ts';

/** The next `room` writes succeed, and the `refusals` after them stop halfway. */
const disk = vi.hoisted(() => ({ room: Infinity, refusals: Infinity }));

vi.mock('node:fs', async (original) => {
  const fs = await original<typeof import('node:fs')>();
  const writeFileSync = (file: string | number, text: string, options?: object) => {
    const fits = disk.room-- > 0 || disk.refusals-- <= 0;
    fs.writeFileSync(file, fits ? text : text.slice(0, text.length / 2), options);
    if (!fits) throw Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
  };
  return { ...fs, writeFileSync };
});

function fill(room = 0, refusals = Infinity) {
  Object.assign(disk, { room, refusals });
}

function free() {
  fill(Infinity);
}

afterEach(free);

const SLOW_CLONE = { vmid: 9000, full: true, timeout: 1 };

test.each([0, 1, 2, 3])('call %i survives a disk that fills at each of its writes in turn', async (index) => {
  const lab = await startLab();
  const next = await lab.connect();
  const outcomes = new Set<boolean>();
  for (let room = 0, isFull = true; isFull; room++) {
    const counted = countedCallsFor(lab, `room${room}`)[index] as CountedCall;
    fill(room);
    const first = await lab.call(counted.tool, { ...counted.args, timeout: 0 });
    const handle = first.data?.handle ?? first.data?.change;
    await lab.clock.pass(60_000);
    const last = handle ? await lab.call('pve_wait', { handle }) : first;
    isFull = disk.room < 0;
    expectHonest(counted, last);
    if (last.failed) expect(last.text).toMatch(/^failed: cannot write to the state folder \(ENOSPC/);
    if (isFull) outcomes.add(last.failed);

    free();
    if (!handle) continue;
    await lab.call('pve_wait', { handle });
    expect((await conclude(next, counted, handle)).text).toBe(last.text);
    expect(JSON.stringify(await next.ok('pve_list', { kind: 'changes', limit: 1 }))).toContain(handle);
  }
  expect(outcomes).toEqual(new Set([false, true]));
});

test('a line that the disk refused for a moment is not missing when the job resumes', async () => {
  const lab = await startLab();
  lab.sim.timings.fullClone = 20_000;
  const count = () => lab.sim.guests.size;
  for (let room = 0, wasRefused = true; wasRefused; room++) {
    const [server, before] = [await lab.connect(), count()];
    fill(room, 1);
    const first = await server.call('pve_clone', SLOW_CLONE);
    wasRefused = disk.refusals < 1;
    free();
    await server.stop();
    await lab.clock.pass(10_000);
    if (!first.failed) await lab.ok('pve_clone', { ...SLOW_CLONE, timeout: 600 });
    expect(count() - before, `write ${room} was refused`).toBe(first.failed ? 0 : 1);
  }
});

test('on a full disk, the handle of a job whose process has gone still tells how far it got', async () => {
  const { ok, stop, connect } = await startLab();
  const { handle } = await ok('pve_clone', SLOW_CLONE);
  await stop();
  const next = await connect();
  fill();
  expect(await next.ok('pve_wait', { handle })).toMatchObject({
    status: 'interrupted',
    change: handle,
    warnings: [expect.stringContaining('Free some space')],
  });
  free();
  expect(await next.ok('pve_wait', { handle })).toMatchObject({ status: 'done', vmid: 100 });
});

test('a full disk does not keep old jobs from being removed', async () => {
  const { error, stateDir } = await startLab();
  const old = join(stateDir, 'jobs', '0000000000');
  mkdirSync(old, { recursive: true });
  utimesSync(old, 0, 0);
  fill();
  await error('pve_power', { vmid: 120, action: 'stop' });
  expect(existsSync(old)).toBe(false);
});
