// @module-tag slow
import { expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const BANNER = 'starting serial terminal on interface serial0\n';

async function serialLab(options: Parameters<typeof startLab>[0] = {}) {
  const lab = await startLab(options);
  // The VM is on ash, and the console's task on oak, which takes the requests.
  const guest = lab.sim.guest(130);
  Object.assign(guest.config, { vga: 'serial0', serial0: 'socket' });
  return { ...lab, guest };
}

test.each(VERSIONS)('on Proxmox VE %i, a second call at once has its keys run and shown', async (version) => {
  const { connect, sim, guest } = await serialLab({ version });
  const { ok } = await connect({ env: tokenEnv(sim, { '/vms': ['VM.Console', 'VM.Audit'] }) });
  await ok('pve_console', { vmid: 130, keys: ['enter'] });
  const second = await ok('pve_console', { vmid: 130, text: 'Ls $A\n' });
  expect(guest.typed.join('')).toBe('\nLs $A\n');
  expect(guest.terminals[1]?.text).toBe(`${BANNER}Ls $A\n`);
  expect(second.warnings.join()).not.toContain('printed nothing');
});

test('two calls at the same time take turns', async () => {
  const { ok, guest } = await serialLab();
  await Promise.all(['a', 'b'].map((text) => ok('pve_console', { vmid: 130, text })));
  expect(guest.terminals.map(({ text }) => text).sort()).toEqual([`${BANNER}a`, `${BANNER}b`]);
});

test('a password is not typed before a slow terminal has attached, so it is never in the picture', async () => {
  const { ok, error, sim, guest } = await serialLab();
  guest.echoesKeys = false;
  sim.timings.terminal = 6000;
  const { warnings } = await ok('pve_console', { vmid: 130, text: 'hunter2' });
  expect(guest.terminals[0]?.text).toBe(BANNER);
  expect(warnings.join()).toContain('printed nothing in reply');
  sim.timings.terminal = 60_000;
  expect(await error('pve_console', { vmid: 130, text: 'more' })).toMatch(/^unreachable: nothing was typed/);
  expect(guest.typed.join('')).toBe('hunter2');
});

test("nothing is typed while someone else's console holds the port", async () => {
  const { ok, error, sim, guest } = await serialLab();
  const task = sim.addTask({ node: 'elm', type: 'vncproxy', id: 130, user: 'ann@pve' });
  Object.assign(task, { endedAt: undefined, exitStatus: undefined });
  expect(await error('pve_console', { vmid: 130, text: 'reboot\n' })).toMatch(
    /^conflict: nothing was typed: ann@pve has the console of db-a \(130\) open/,
  );
  expect((await ok('pve_console', { vmid: 130 })).warnings.join()).toContain('shows nothing of the guest');
  expect(guest.typed).toEqual([]);
});

test('a serial display without its socket is refused before any write', async () => {
  const { error, writes, guest } = await serialLab();
  delete guest.config.serial0;
  expect(await error('pve_console', { vmid: 130 })).toMatch(/^conflict: .*serial0, which is not a socket/);
  expect(writes()).toEqual([]);
});
