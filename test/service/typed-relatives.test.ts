import { expect, test } from 'vitest';
import { startLab, VERSIONS } from '../support/lab.ts';

test("a service's log begins at the moment given, though the clocks have changed since", async () => {
  const { sim, call } = await startLab();
  for (const [node, timezone] of [
    ['oak', 'Europe/Berlin'],
    ['elm', 'Australia/Sydney'],
  ] as const) {
    sim.node(node).timezone = timezone;
    for (const message of ['07:45', '08:15'])
      sim
        .node(node)
        .journal.push({ at: Date.parse(`2026-01-15T${message}Z`), service: 'cron', message: `at ${message}` });
    const { text } = await call('pve_logs', { node, service: 'cron', since: '15.01.2026 09:00+0100' });
    expect(text.match(/at \d\d:\d\d/g)).toEqual(['at 08:15']);
  }
});

test.each(VERSIONS)("a new guest's settings are read in any case, and checked in the plan, on %i", async (version) => {
  const { sim, ok, error, writes } = await startLab({ version });
  const wrong = { name: 'w', config: { bios: 'uefi' }, dry_run: true };
  expect(await error('pve_create_guest', { type: 'vm', ...wrong })).toContain('bios must be one of seabios, ovmf');
  const from = 'local:import/debian-12-genericcloud-amd64.qcow2';
  expect(await error('pve_provision', { from, ...wrong })).toContain('bios must be one of');
  expect(writes()).toEqual([]);
  const { vmid } = await ok('pve_create_guest', { type: 'vm', name: 'w', config: { ostype: 'Win11 ' } });
  expect(sim.guest(vmid).config).toMatchObject({ ostype: 'win11', bios: 'ovmf', efidisk0: expect.any(String) });
});
