import { describe, expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

describe('while a node stalls', () => {
  async function stalled(times = Infinity) {
    const lab = await startLab();
    lab.sim.fault({ path: /^\/nodes\/oak\//, effect: 'stall', times });
    return { ...lab, began: lab.clock.now() };
  }

  test('timeout bounds planning, and pve_wait gives the refusal', async () => {
    const { ok, error, clock, began, writes } = await stalled();
    const { handle, progress } = await ok('pve_power', { vmid: 120, action: 'stop', timeout: 1 });
    expect([clock.now() - began, progress]).toEqual([1000, expect.stringContaining('nothing has been changed')]);
    expect(await error('pve_wait', { handle, timeout: 120 })).toMatch(/^unreachable:/);
    expect((await ok('pve_list', { kind: 'changes' })).items).toMatchObject([{ outcome: 'refused' }]);
    expect(writes()).toEqual([]);
  });

  test('timeout bounds a dry run', async () => {
    const { error, clock, began } = await stalled();
    expect(await error('pve_power', { vmid: 120, action: 'stop', timeout: 1, dry_run: true })).toMatch(
      /^unreachable: .*longer timeout/,
    );
    expect(clock.now() - began).toBe(1000);
  });

  test('the change goes on once the node answers', async () => {
    const { ok } = await stalled(1);
    const { handle } = await ok('pve_power', { vmid: 120, action: 'stop', timeout: 1 });
    expect(await ok('pve_wait', { handle, timeout: 120 })).toMatchObject({ state: 'stopped', change: handle });
  });

  test('it can be cancelled before its first write', async () => {
    const { ok, error, writes } = await stalled(1);
    const { handle } = await ok('pve_power', { vmid: 120, action: 'stop', timeout: 1 });
    expect(await ok('pve_cancel', { handle, timeout: 120 })).toMatchObject({ cancelled: true });
    expect(await error('pve_wait', { handle, timeout: 120 })).toMatch(/cancelled.*changed nothing/);
    expect(writes()).toEqual([]);
  });

  test('a handle outlives a server that stops while it plans', async () => {
    const { ok, stop, connect, writes } = await stalled();
    const { handle } = await ok('pve_power', { vmid: 120, action: 'stop', timeout: 1 });
    await stop();
    expect(await (await connect()).error('pve_wait', { handle })).toMatch(/^failed: .*nothing was changed. Repeat/);
    expect(writes()).toEqual([]);
  });

  test('pve_wait gives the question', async () => {
    const { ok, sim } = await stalled(1);
    const args = { vmid: 120, stop: true };
    const { handle } = await ok('pve_destroy', { ...args, timeout: 1 });
    const { confirm } = await ok('pve_wait', { handle, timeout: 120 });
    expect(sim.guest(120).state).toBe('running');
    expect(await ok('pve_destroy', { ...args, confirm })).toMatchObject({ state: 'destroyed' });
  });

  test('a person is not asked once the call has returned, nor is the model given a token', async () => {
    const { connect, writes } = await stalled(1);
    const { ok, error } = await connect({ person: () => ({ action: 'accept', content: { confirm: true } }) });
    const { handle } = await ok('pve_destroy', { vmid: 120, stop: true, timeout: 1 });
    expect(await error('pve_wait', { handle, timeout: 120 })).toMatch(/needs confirmation.*longer timeout/);
    expect(writes()).toEqual([]);
  });
});

test('the time that a person takes does not count', async () => {
  const lab = await startLab({
    person: () => lab.clock.pass(120_000).then(() => ({ action: 'accept', content: { confirm: true } })),
  });
  expect(await lab.ok('pve_destroy', { vmid: 120, stop: true })).toMatchObject({ status: 'done' });
});
