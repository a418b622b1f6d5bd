// @module-tag slow
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { spawnServer } from '../support/binary.ts';
import { outcomeOf, startCommand, startShellLab } from '../support/command-line.ts';

const run = (line: string, env = {}) => outcomeOf(startCommand(line.split(' '), env));

test.each([
  ['list nodes --demo --estate enterprise --json', 5],
  ['--estate homelab --demo list nodes --json', 1],
  ['--demo --estate=Homelab list nodes --json', 1],
  ['list nodes --estate default --demo --json', 3],
])('pve-mcp %s finds %i nodes', async (line, total) => {
  expect(JSON.parse((await run(line)).stdout)).toMatchObject({ total });
});

test('the server on stdio serves the estate', async () => {
  const server = await spawnServer({}, { args: ['--demo', '--estate', 'homelab'] });
  expect(await server.ok('pve_guest', { vmid: 'jellyfin' })).toMatchObject({ vmid: 103 });
});

test('sim runs the estate on its own version', async () => {
  const [printed] = await once(startCommand(['--estate', 'homelab', 'sim']).stdout, 'data');
  const env = Object.fromEntries(
    [...String(printed).matchAll(/^export (\w+)='?(.*?)'?$/gm)].map((line) => line.slice(1)),
  );
  expect((await run('status', env)).stdout).toMatch(/^standalone node, Proxmox VE 8\.4\.\d+\n/);
});

test('the demo does the main job on each estate', { timeout: 90_000 }, async () => {
  for (const { code, stdout, stderr } of await Promise.all([
    run('demo --estate homelab'),
    run('--estate enterprise demo'),
  ])) {
    expect([code, stderr]).toEqual([0, '']);
    expect(stdout).toContain('Linux web-b');
    expect(stdout).not.toMatch(/^(partial|running|needs_confirmation):/m);
  }
});

test.each([
  ['--demo --estate homlab', /takes default, homelab or enterprise, not "homlab".*homelab/],
  ['list --demo --estate=', /takes default, homelab or enterprise/],
  ['list --demo --estate', /needs a value/],
  ['demo --estate cloud', /takes default, homelab or enterprise/],
  ['--estate homelab', /needs --demo/],
  ['serve --estate homelab', /needs --demo/],
  ['sim --estate homelab --pve 9', /--pve 9 conflicts with --estate homelab, which runs Proxmox VE 8/],
])('pve-mcp %s is refused', async (line, message) => {
  expect(await run(line)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
});

test('--estate without --demo sends nothing to the configured cluster', async () => {
  const lab = await startShellLab();
  expect((await lab.run('--estate homelab power 120 stop --yes')).stderr).toContain('needs --demo');
  expect(lab.sim.requests).toEqual([]);
});
