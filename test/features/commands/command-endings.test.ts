import { expect, test } from 'vitest';
import type { ProgramResult } from '../../../src/sim/model/guest.ts';
import { type Lab, startLab } from '../../support/lab.ts';

const env = { PVE_CONFIRM: 'off' };
const FLEET = { vmid: 'tag:fleet', command: ['check'] };
const firstLine = ({ text }: { text: string }) => text.split('\n')[0];

function addFleet({ sim }: Lab, count: number, check: (index: number) => ProgramResult) {
  return Array.from({ length: count }, (_, index) => {
    const vmid = 1000 + index;
    const guest = sim.addGuest({ vmid, name: `f-${vmid}`, node: 'oak', state: 'running', config: { tags: 'fleet' } });
    guest.programs.check = () => check(index);
    return guest;
  });
}

test.each([
  [0, 'done: 7 done'],
  [1, 'done: 7 done; 7 exited non-zero'],
])('exit code %i in all guests gives the first line %j, also from pve_wait', async (exitCode, line) => {
  const lab = await startLab({ env });
  addFleet(lab, 7, () => ({ exitCode }));
  const reply = await lab.call('pve_agent_exec', FLEET);
  expect([firstLine(reply), reply.data.counts]).toEqual([line, { done: 7, failed: 0, skipped: 0 }]);
  expect(firstLine(await (await lab.connect()).call('pve_wait', { handle: reply.data.change }))).toBe(line);
});

test('kills and failures are counted apart from exits', async () => {
  const lab = await startLab({ env });
  const guests = addFleet(lab, 4, (index) => [{ signal: 9 }, { exitCode: 2 }][index] ?? {});
  // Only a command that is not started by the launcher has its signal reported.
  Object.assign(guests[0] ?? {}, { os: 'windows' });
  Object.assign(guests[3] ?? {}, { state: 'stopped' });
  expect(firstLine(await lab.call('pve_agent_exec', FLEET))).toBe(
    'partial: 3 done, 1 failed; 1 exited non-zero, 1 killed by a signal',
  );
});

test('guests that do not fit in the result are counted too', { tags: 'slow' }, async () => {
  const lab = await startLab({ env });
  addFleet(lab, 150, (index) => ({ exitCode: index % 3, stdout: `${index} `.repeat(100) }));
  const reply = await lab.call('pve_agent_exec', FLEET);
  expect(reply.data.results.length).toBeLessThan(150);
  expect([firstLine(reply), reply.data.exits]).toEqual([
    'done: 150 done; 100 exited non-zero',
    { nonzero: 100, killed: 0 },
  ]);
});

test("a provision's first line counts the scripts that failed", async () => {
  const { call } = await startLab({ env });
  const reply = await call('pve_provision', { from: 9000, name: 'web', count: 2, run: 'exit 3' });
  expect(firstLine(reply)).toBe('done: 2 done; 2 exited non-zero');
});
