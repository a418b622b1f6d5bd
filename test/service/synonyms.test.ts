import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

test('an argument under the name that another tool gives it is understood', async () => {
  const { ok, sim } = await startLab();
  const { name } = await ok('pve_guest', { vmid: 120 });
  expect((await ok('pve_guest', { name })).vmid).toBe(120);
  for (const vmid of [120, name]) expect((await ok('pve_list', { vmid })).items).toMatchObject([{ vmid: 120 }]);

  const before = sim.guest(120).config.description;
  const { change } = await ok('pve_configure', { selector: 'vmid:120', config: { description: 'new' } });
  expect(sim.guest(120).config.description).toContain('new');
  await ok('pve_undo', { handle: change });
  expect(sim.guest(120).config.description).toBe(before);

  for (const key of ['vmid', 'template'])
    expect((await ok('pve_provision', { [key]: 'tpl-deb', name: 'fresh', dry_run: true })).status).toBe('planned');
});

test('a name that could mean something else is still refused', async () => {
  const { error } = await startLab();
  const refused = [
    ['pve_configure', { vmid: 120, name: 'renamed' }, 'name'],
    ['pve_destroy', { guest: 120, name: 'other' }, 'guest'],
    ['pve_provision', { from: 'tpl-deb', vmid: 150, name: 'fresh' }, 'vmid'],
    ['pve_power', { name: '120', action: 'stop' }, 'name'],
    ['pve_power', { name: ['db', 120], action: 'stop' }, 'name'],
    ['pve_agent_exec', { vmid: 120, command: ['cat'], stdin: false }, 'stdin'],
    ['pve_clone', { vmid: 120, snapshot: true }, 'snapshot'],
    ['pve_migrate', { vmid: 120, node: 'elm' }, 'node'],
  ] as const;
  for (const [tool, args, unknown] of refused)
    expect(await error(tool, args)).toContain(`unknown argument "${unknown}"`);
});

test('text for an array, or an array for text, is read where it has one meaning', async () => {
  const { ok, sim } = await startLab();
  const list = async (args: object) => (await ok('pve_list', { ...args })).items;
  expect(await list({ fields: 'cores, memory' })).toEqual(await list({ fields: ['cores', 'memory'] }));
  expect(await list({ where: ['type=vm', 'state=running'] })).toMatchObject(
    (await list({ where: 'type=vm state=running' })).map(({ vmid }: { vmid: number }) => ({ vmid })),
  );

  await ok('pve_configure', { vmid: 120, set: { description: 'a', onboot: true } });
  await ok('pve_configure', { vmid: 120, unset: 'description, onboot' });
  expect(sim.guest(120).config).not.toHaveProperty('description');
  expect(sim.guest(120).config).not.toHaveProperty('onboot');

  const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample ann at work';
  const { results } = await ok('pve_provision', { from: 'tpl-deb', name: 'fresh', ssh_keys: key, tags: 'a, b' });
  const { config } = sim.guest(results[0].vmid);
  expect(decodeURIComponent(String(config.sshkeys))).toContain(key);
  expect(String(config.tags).split(';')).toEqual(expect.arrayContaining(['a', 'b']));
});
