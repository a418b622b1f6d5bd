import { expect, test } from 'vitest';
import { spawnServer } from '../support/binary.ts';
import { startShellLab } from '../support/command-line.ts';
import { connectHttp, ERAS, httpCluster, serveHere, tokenOf } from '../support/http.ts';
import { startLab } from '../support/lab.ts';
import { journalOf } from '../support/state-files.ts';

const CHANGE = { vmid: 'web-a', set: { onboot: 1 } };

test.each(ERAS)('every record of a change or refusal names the %s client', async (era) => {
  const { ok, error, stateDir } = await startLab({ era });
  await ok('pve_configure', CHANGE);
  await error('pve_power', { vmid: 'nobody', action: 'stop' });
  const origin = { format: 2, caller: 'local', via: 'assistant', client: { name: 'test', version: '0' } };
  for (const record of journalOf(stateDir)) expect(record).toMatchObject(origin);
  expect((await ok('pve_list', { kind: 'changes' })).items).toMatchObject([
    { outcome: 'refused', via: 'assistant', client: 'test 0' },
    { outcome: 'done', via: 'assistant', client: 'test 0' },
  ]);
});

test.each(ERAS)('over HTTP, the name of a %s client is kept short, on one line and without secrets', async (era) => {
  const { env, sim } = await httpCluster();
  const clientName = `shell\n\t\u001b[2J\u202e${'x'.repeat(40)}${sim.admin.tokenSecret}${'y'.repeat(500)}`;
  const { ok } = await connectHttp((await serveHere(env)).url, tokenOf('ann'), { era, clientName });
  await ok('pve_configure', CHANGE);
  const [row] = (await ok('pve_list', { kind: 'changes' })).items;
  expect(row).toMatchObject({
    caller: 'ann',
    via: 'assistant',
    client: expect.stringMatching(/^shell x{40}[ -~]{18} 0$/),
  });
  expect(row.client).not.toContain(sim.admin.tokenSecret.slice(0, 8));
});

test('the shell and an assistant are told apart, and still undo each other', { tags: 'slow' }, async () => {
  const { env, run, sim } = await startShellLab();
  const { ok } = await spawnServer(env);
  expect(await run(`undo ${(await ok('pve_configure', CHANGE)).change}`)).toMatchObject({ code: 0 });
  const { handle } = JSON.parse((await run('stop db-a --yes --timeout 0 --json')).stdout);
  const { change } = JSON.parse((await run('configure web-a onboot=1 --json')).stdout);
  await ok('pve_undo', { change });
  expect(sim.guest(120).config.onboot).toBeUndefined();
  expect(await ok('pve_wait', { handle })).toMatchObject({ status: 'done' });
  const { items } = await ok('pve_list', { kind: 'changes' });
  expect(items.map(({ via, client }: Record<string, string>) => [via, client])).toEqual([
    ['assistant', 'test 0'],
    ['shell', undefined],
    ['shell', undefined],
    ['shell', undefined],
    ['assistant', 'test 0'],
  ]);
});
