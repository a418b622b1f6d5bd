import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

test.each([
  ['pve_provision', { from: 'tpl-deb', name: 'fresh', node: 'oak' }, { node: 'oak', state: 'running' }],
  ['pve_clone', { vmid: 9100, name: 'fresh', target: 'elm' }, { node: 'elm', state: 'stopped' }],
  ['pve_create_guest', { type: 'vm', name: 'fresh', node: 'oak', start: true }, { node: 'oak', state: 'running' }],
])('%s does all its steps under another id when its own is taken while it plans', async (tool, args, end) => {
  const { sim, ok, writes } = await startLab();
  const takeId = () => {
    const isChosen = sim.requests.some(({ path, status }) => path === '/cluster/nextid' && status);
    if (isChosen && !sim.guests.has(100)) sim.addGuest({ vmid: 100, name: 'other', node: 'oak' });
  };
  sim.fault({ path: /./, times: Infinity, before: takeId });

  expect(await ok(tool, { ...args, timeout: 600 })).toMatchObject({ status: 'done' });
  expect(sim.guest(101)).toMatchObject(end);
  expect(sim.guest(100)).toMatchObject({ node: 'oak', state: 'stopped', config: { name: 'other' } });
  expect(writes(/\/100\b/)).toEqual([]);
});
