import { expect, test } from 'vitest';
import { startLab } from '../../support/lab.ts';

test('of a backup with two tasks, it says which was stopped and which finished first', async () => {
  const { ok, sim } = await startLab();
  sim.timings.backup = 20_000;
  const { handle } = await ok('pve_backup', { vmid: 'vmid:120,130', timeout: 5 });
  // The request to stop the second task hangs until that task has ended.
  sim.fault({ method: 'DELETE', path: /vzdump:130/, effect: 'stall' });
  const { cancelled, outcome } = await ok('pve_cancel', { handle, timeout: 120 });
  expect(cancelled).toBe(true);
  expect(outcome).toContain('stopped task vzdump 120 on oak');
  expect(outcome).toContain('task vzdump 130 on ash finished before it could be stopped: OK');
});
