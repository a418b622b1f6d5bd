import { expect, test } from 'vitest';
import type { SimFault } from '../../src/sim/index.ts';
import { type Lab, startLab } from '../support/lab.ts';

const NO_ROUTE = { status: 595, reason: 'No route to host' };
const FILE = { vmid: 120, path: '/etc/motd', action: 'write', content: 'hello' };

/** Arms `then` when the first request that matches arrives. */
function after({ sim }: Lab, trigger: Omit<SimFault, 'before'>, then: SimFault) {
  sim.fault({ ...trigger, before: () => sim.fault(then) });
}

test('one of several guests that fails after its change says what was done', async () => {
  const lab = await startLab();
  after(lab, { method: 'PUT', path: /120\/config$/ }, { path: /120\/config$/, times: 3, effect: NO_ROUTE });
  const { status, results } = await lab.ok('pve_configure', { vmid: 'vmid:120,130', set: { tags: '+new' } });
  expect(status).toBe('partial');
  expect(lab.sim.guest(120).config.tags).toContain('new');
  expect(results[0].error).toMatch(/^unreachable: .*\nalready done: web-a \(120\): change tags$/);
});

test('a cancelled job names every guest that it was working on', async () => {
  const { ok, error, sim } = await startLab();
  sim.addGuest({ vmid: 121, name: 'web-b', node: 'oak', state: 'running' });
  const call = { vmid: 'vmid:120,121,130', command: ['sleep', '600'], parallel: 2, timeout: 5 };
  const { handle } = await ok('pve_agent_exec', call);
  await ok('pve_cancel', { handle });
  const text = await error('pve_wait', { handle });
  expect(/begun and not finished on (.*)\./.exec(text)?.[1]?.split(', ').sort()).toEqual([
    'web-a (120)',
    'web-b (121)',
  ]);
  expect(sim.guest(130).executed).toEqual([]);
});

test('a file write that may have left a draft names it, its guest and the change', async () => {
  const { sim, error } = await startLab();
  sim.fault({ method: 'POST', path: /agent\/exec$/, times: 9, effect: 'drop-reply' });
  expect(await error('pve_guest_file', FILE)).toMatch(/may be left beside it in web-a \(120\)\.\nchange \w{10}$/);
});

test('a resumed file write remembers that it may have left a draft', async () => {
  const lab = await startLab();
  lab.sim.fault({ method: 'POST', path: /agent\/exec$/, effect: 'drop-reply' });
  await lab.ok('pve_guest_file', { ...FILE, timeout: 1 });
  await lab.stop();
  lab.sim.setNodeOnline('oak', false);
  expect(await (await lab.connect()).error('pve_guest_file', FILE)).toMatch(/Its draft, .* may be left.*\nchange /);
});

test('a file write whose last step is in doubt names the guest', async () => {
  const lab = await startLab();
  const commit = { method: 'POST', path: /agent\/exec$/, skip: 1, effect: 'drop-reply' } as const;
  after(lab, commit, { path: /agent/, times: 99, effect: NO_ROUTE });
  expect(await lab.error('pve_guest_file', FILE)).toMatch(/^outcome_unknown: .*in web-a \(120\) is whole/);
});

test.each([
  ['while planning', 1],
  ['just before the deletion', 3],
])('a guest that cannot be identified %s is neither deleted nor called replaced', async (_, skip) => {
  const { sim, error, writes } = await startLab({ env: { PVE_CONFIRM: 'off' } });
  sim.guest(120).state = 'stopped';
  sim.fault({ path: /120\/config$/, skip, times: 3, effect: NO_ROUTE });
  expect(await error('pve_destroy', { vmid: 120 })).toMatch(/^unreachable: guest 120 could not be identified.*595/);
  expect(writes()).toEqual([]);
});
