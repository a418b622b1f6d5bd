import { expect, onTestFinished, test, vi } from 'vitest';
import { showResult } from '../../src/cli/shell/present.ts';
import { startLab, tokenEnv } from '../support/lab.ts';

test('an undo gives the values that it put back, and says which keys it removed', async () => {
  const { ok, call, sim } = await startLab();
  delete sim.guest(120).config.tags;
  const { change } = await ok('pve_configure', { vmid: 120, set: { tags: 'a', cores: 4 } });
  const { text, data } = await call('pve_undo', { change });
  const steps = ['set cores of web-a (120): 4 → 2', 'unset tags of web-a (120): a → none'];
  expect(data.undone).toEqual(steps);
  for (const step of steps) expect(text).toContain(`\n- ${step}\n`);
});

test('results and plans say what happened in words', async () => {
  const { call } = await startLab({ estate: 'homelab' });
  const text = async (tool: string, args = {}) => (await call(tool, args)).text;

  const written = await call('pve_api', { method: 'POST', path: '/pools', params: { poolid: 'new' } });
  expect(written.text).toMatch(/^done: Proxmox accepted the request, and returned no data\.\nchange /);
  expect(written.data.data).toBeNull();

  const isolated = await call('pve_restore', { vmid: 110, isolated: true });
  expect(isolated.text).toContain('; isolated: its network links are down');
  expect(isolated.data.isolated).toBe(true);
  const plain = await call('pve_restore', { vmid: 101 });
  expect(plain.data).toMatchObject({ status: 'done' });
  expect(plain.data).not.toHaveProperty('isolated');

  expect(await text('pve_status')).toMatch(/risky changes need confirmation, .* \(confirm: auto\)/);
  expect(await text('pve_provision', { from: 'tpl-deb', name: 'one' })).toMatch(/^done: one \(\d+\), vm on oak/);
  expect(await text('pve_power', { vmid: '100,102', action: 'start' })).toMatch(/^done: 2 done\n/);
  expect(await text('pve_power', { vmid: 100, action: 'reboot', dry_run: true })).toMatch(/- reboot router \(100\)$/);
  expect(await text('pve_power', { vmid: 100, action: 'stop', dry_run: true })).toMatch(/: running → stopped$/);
});

test('a terminal gets a sentence for an empty answer of the API, and a pipe gets null', async () => {
  const { isTTY } = process.stdout;
  const printed: string[] = [];
  const write = vi.spyOn(process.stdout, 'write').mockImplementation((text, ...rest) => {
    printed.push(String(text));
    for (const done of rest) if (typeof done === 'function') done();
    return true;
  });
  onTestFinished(() => {
    write.mockRestore();
    Object.assign(process.stdout, { isTTY });
  });
  for (const terminal of [true, false]) {
    process.stdout.isTTY = terminal;
    await showResult({ text: '', blocks: ['no data'] }, { status: 'done', data: null });
  }
  expect(printed).toEqual(['no data\n', 'null\n']);
});

test('"all" selects nothing, and names a selector that does', async () => {
  const { ok, error, writes } = await startLab();
  expect(await error('pve_power', { vmid: 'all', action: 'stop' })).toContain('name:* for all of them');
  expect((await ok('pve_list', { select: 'all' })).warnings.join()).toContain('name:* for all of them');
  expect((await ok('pve_list', { select: 'name:*' })).total).toBe((await ok('pve_list')).total);
  expect(writes()).toEqual([]);
});

test('a diagnosis gives a weak token each grant once', async () => {
  const { connect, sim } = await startLab();
  const { ok } = await connect({ env: tokenEnv(sim, { '/vms': ['PVEVMUser'] }) });
  const { unchecked } = await ok('pve_diagnose');
  const grants = unchecked.flatMap(({ reason }: { reason: string }) => /pveum .*/.exec(reason) ?? []);
  expect(grants).toEqual([...new Set(grants)]);
  expect(unchecked).toEqual(
    expect.arrayContaining([
      { check: 'quorum', reason: expect.stringContaining('pveum acl modify / ') },
      { check: 'smart', reason: expect.stringMatching(/lacks Sys\.Audit on \/.* See the grant under quorum\.$/) },
    ]),
  );
});

test('the age of the last backup can be shown, sorted and filtered by without a selector', async () => {
  const { ok } = await startLab({ estate: 'homelab' });
  const names = async (args: object) => (await ok('pve_list', args)).items.map(({ name }: { name: string }) => name);
  const shown = await ok('pve_list', { select: 'pihole,files', fields: ['backup_age'] });
  expect(shown.items).toMatchObject([{ backup_age: expect.any(Number) }, { backup_age: 'none' }]);
  expect(shown.warnings).toBeUndefined();
  expect(await names({ select: 'pihole,gaming,files', sort: '-backup_age' })).toEqual(['files', 'gaming', 'pihole']);
  expect(await names({ where: 'backup_age>7d' })).toEqual(await names({ select: 'backup_age:>7d' }));
  expect((await ok('pve_list', { select: 'pihole' })).items[0]).not.toHaveProperty('backup_age');
});

test('a filter by backup_age says that a weak token cannot tell the age', async () => {
  const { connect, sim } = await startLab();
  const { ok } = await connect({ env: tokenEnv(sim, { '/vms': ['PVEVMUser'] }) });
  const { total, warnings } = await ok('pve_list', { where: 'backup_age>7d' });
  expect([total, warnings.join()]).toEqual([0, expect.stringContaining('backup_age is unknown')]);
});

test('a field is read in any case, and an unknown one is not said to be missing from the guests', async () => {
  const { ok } = await startLab();
  const list = (field: string) => ok('pve_list', { select: 'web-a', fields: [field] });
  expect((await list('Cores')).items[0].cores).toBe(2);
  for (const [field, meant] of Object.entries({ ip: 'addresses', status: 'state', nmae: 'name' }))
    expect((await list(field)).warnings).toEqual([
      `"${field}" is neither a column nor set in the config of any of these guests. Did you mean ${meant}?`,
    ]);
});
