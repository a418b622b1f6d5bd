import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

async function withoutReasons() {
  const lab = await startLab({ version: 8 });
  lab.sim.dropReasons();
  return lab;
}

const NEW = { from: 9000, name: 'fresh' };

test('provision waits for a booting guest agent', async () => {
  const { ok, sim, writes } = await withoutReasons();
  expect(await ok('pve_provision', NEW)).toMatchObject({
    status: 'done',
    results: [{ state: 'running', verified: true }],
  });
  expect(sim.requests.some(({ path, status }) => path.includes('/agent/') && status === 500)).toBe(true);
  expect(writes().filter(({ method }) => method === 'DELETE')).toEqual([]);
});

test('provision keeps a guest after a refusal that it cannot read', async () => {
  const { error, sim } = await withoutReasons();
  const before = sim.guests.size;
  sim.fault({ path: /status\/start$/, effect: { status: 500, reason: 'anything' } });
  expect(await error('pve_provision', NEW)).toMatch(/reason was lost on the way.* is left on /s);
  expect(sim.guests.size).toBe(before + 1);
});

test('a command whose start fails without words may have run, and is not sent again', async () => {
  const { error, sim, writes } = await withoutReasons();
  const reason = "VM 120 qmp command 'guest-exec' failed - got timeout";
  sim.fault({ path: /agent\/exec$/, effect: { status: 500, reason, applied: true } });
  expect(await error('pve_agent_exec', { vmid: 120, command: ['true'] })).toMatch(/^outcome_unknown: .*may have run/);
  expect(writes(/exec$/)).toHaveLength(1);
});

test('guests are still followed, put under HA and destroyed', async () => {
  const { ok, confirmed, sim } = await withoutReasons();
  expect(await ok('pve_migrate', { vmid: 120, target: 'ash' })).toMatchObject({ status: 'done', node: 'ash' });
  sim.addGuest({ vmid: 301, name: 'one', node: 'oak' });
  sim.addGuest({ vmid: 302, name: 'two', node: 'oak' });
  await ok('pve_configure', { vmid: 301, set: { ha: 'stopped' } });
  expect((await confirmed('pve_destroy', { vmid: 302 })).data).toMatchObject({ status: 'done', state: 'destroyed' });
});

test('a missing pool is named, and a task that shows late is waited for', async () => {
  const { error, ok, sim } = await withoutReasons();
  expect(await error('pve_clone', { vmid: 9000, pool: 'nope' })).toMatch(/^not_found: there is no pool "nope"/);
  sim.fault({ path: /tasks\/.*\/status$/, effect: { status: 500, reason: 'no such task' } });
  expect(await ok('pve_power', { vmid: 120, action: 'stop' })).toMatchObject({ status: 'done', state: 'stopped' });
});
