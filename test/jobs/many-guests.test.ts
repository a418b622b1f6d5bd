import { expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

const env = { PVE_CONFIRM: 'off' };

function addFleet({ sim }: Lab, count: number, output: (vmid: number) => string) {
  for (let vmid = 1000; vmid < 1000 + count; vmid++) {
    const guest = sim.addGuest({
      vmid,
      name: `fleet-${vmid}`,
      node: 'oak',
      state: 'running',
      config: { tags: 'fleet' },
    });
    guest.programs.report = () => ({ stdout: output(vmid), durationMs: 1000 });
  }
}

test('identical outputs are shown once', async () => {
  const lab = await startLab();
  addFleet(lab, 3, (vmid) => (vmid === 1001 ? 'odd $& one\n' : 'usual\n'));
  const { text, data } = await lab.call('pve_agent_exec', { vmid: 'tag:fleet', command: ['report'] });
  expect(data.results.map(({ stdout }: { stdout: string }) => stdout)).toEqual(['usual\n', 'odd $& one\n', 'usual\n']);
  expect(text).toContain(
    'fleet-1000 (1000) on oak, fleet-1002 (1002) on oak; each a vm, running: exit_code 0\nstdout:\n```\nusual\n```',
  );
  expect(text).toContain('fleet-1001 (1001), vm on oak, running: exit_code 0\nstdout:\n```\nodd $& one\n```');
});

test('when results do not fit, the odd one out is kept whole, and every guest is accounted for', {
  tags: 'slow',
}, async () => {
  const lab = await startLab({ env });
  addFleet(lab, 60, (vmid) => (vmid === 1058 ? 'odd ' : 'usual ').repeat(300));
  const { counts, results, warnings, change } = await lab.ok('pve_agent_exec', {
    vmid: 'tag:fleet',
    command: ['report'],
    parallel: 16,
  });
  expect(counts).toEqual({ done: 60, failed: 0, skipped: 0 });
  expect(results.at(-1)).toMatchObject({ vmid: 1058, stdout: 'odd '.repeat(300) });
  expect(
    new Set(results.flatMap(({ vmid, same = [] }: { vmid: number; same?: number[] }) => [vmid, ...same])).size,
  ).toBe(60);
  expect(warnings).toEqual([expect.stringContaining(`pve_logs with handle ${change}`)]);
  expect((await lab.ok('pve_logs', { handle: change, grep: '1059: ' })).total).toBe(1);
});

test('works on a bounded number at once, and reports how far it is', async () => {
  const lab = await startLab();
  addFleet(lab, 6, () => '');
  const messages: string[] = [];
  await lab.ok(
    'pve_agent_exec',
    { vmid: 'tag:fleet', command: ['report'], parallel: 2 },
    { onprogress: ({ message = '' }) => messages.push(message) },
  );
  const starts = lab.writes().map(({ at }) => at);
  expect(new Set(starts).size).toBe(3);
  expect(messages).toContainEqual(expect.stringMatching(/^4 of 6 guests/));
});

test.each(['state:running', 'State:running', 'STATE : running'])('%s does not reach a paused VM', async (term) => {
  const { sim, ok } = await startLab({ env });
  sim.guest(120).state = 'paused';
  await ok('pve_power', { vmid: `vmid:120,130 ${term}`, action: 'stop' });
  expect([sim.guest(120).state, sim.guest(130).state]).toEqual(['paused', 'stopped']);
});
