// @module-tag slow
import { describe, expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';
import { startTeam } from '../support/team.ts';

const byApi = (upid = '') => ({ method: 'DELETE', path: `/nodes/oak/tasks/${encodeURIComponent(upid)}` });

describe('under PVE_DENY=destroy', () => {
  async function restoring(args: Record<string, unknown>) {
    const lab = await startLab();
    lab.sim.guest(120).state = 'stopped';
    lab.sim.timings.restore = 600_000;
    const { handle } = (await lab.confirmed('pve_restore', { vmid: 120, timeout: 2, ...args })).data;
    const limited = await lab.connect({ env: { PVE_DENY: 'destroy' } });
    return { lab, handle, limited, upid: lab.sim.tasks.at(-1)?.upid };
  }

  test('an overwriting restore cannot be stopped in any way', async () => {
    const { lab, handle, limited, upid } = await restoring({ overwrite: true });
    for (const [tool, args] of [
      ['pve_cancel', { handle }],
      ['pve_cancel', { handle: upid }],
      ['pve_api', byApi(upid)],
    ] as const)
      expect(await limited.error(tool, args)).toMatch(/^denied: .*destroy/);
    expect(lab.writes(/tasks/)).toEqual([]);
    expect(await lab.ok('pve_wait', { handle, timeout: 900 })).toMatchObject({ status: 'done' });
  });

  test('a restore to a new guest can', async () => {
    const { handle, limited } = await restoring({ isolated: true });
    expect(await limited.ok('pve_cancel', { handle })).toMatchObject({ cancelled: true });
  });
});

test.each([undefined, 'drop-reply'] as const)("a caller cannot stop another's task (reply: %s)", async (effect) => {
  const { east, connect } = await startTeam({ callers: { ann: {}, bob: {} } });
  const [ann, bob] = [await connect({ caller: 'ann' }), await connect({ caller: 'bob' })];
  east.timings.backup = 600_000;
  east.timings.shutdown = 100_000;
  east.fault({ path: /shutdown$/, effect });
  await ann.ok('pve_power', { cluster: 'east', vmid: 120, action: 'shutdown', timeout: 5 });
  const task = east.tasks.at(-1);
  expect(await bob.error('pve_cancel', { cluster: 'east', handle: task?.upid })).toMatch(/^denied: the caller ann/);
  expect(await bob.error('pve_api', { cluster: 'east', ...byApi(task?.upid) })).toMatch(/^denied: the caller ann/);
  expect(task?.exitStatus).toBeUndefined();
  expect(await ann.ok('pve_cancel', { cluster: 'east', handle: task?.upid })).toMatchObject({ cancelled: true });
});
