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

test('an undo shows no secret from the notes that it puts back', async () => {
  const { ok, call, sim } = await startLab();
  const key = `-----BEGIN PRIVATE KEY-----\n${'c2VjcmV0a2V5\n'.repeat(60)}-----END PRIVATE KEY-----`;
  sim.guest(120).config.description = `${'note '.repeat(60)}\n${key}\npassword: hunter2hunter2`;
  const { change } = await ok('pve_configure', { vmid: 120, set: { description: 'plain' } });
  const undone = await call('pve_undo', { change });
  expect(undone.text).toContain('set description of web-a (120): plain → ');
  expect(undone.text + JSON.stringify(undone.data)).not.toMatch(/c2VjcmV0|hunter2/);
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
