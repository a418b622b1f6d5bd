import { expect, test } from 'vitest';
import { candidatesFor } from '../../src/cli/completion/candidates.ts';
import { startShellLab } from '../support/command-line.ts';

const NAMES = {
  guests: ['web-a', '120', 'db-a', '$(reboot)', 'w`id`', 'web b', 'web\nrm', '--yes', 'w*'],
  nodes: ['oak', 'elm'],
  storages: ['nas'],
  clusters: ['home'],
};

test.each([
  ['sna', ['snapshot', 'snapshots']],
  ['--demo --estate homelab pow', ['power']],
  ['power ', ['web-a', 'db-a']],
  ['power start w', ['web-a']],
  ['snapshot create d', ['db-a']],
  ['start 1', ['120']],
  ['start db-a,w', ['db-a,web-a']],
  ['start web-a ', []],
  ['power --timeout 5 web-a st', ['start', 'stop']],
  ['power --vmid web-a sh', ['shutdown']],
  ['list back', ['backups', 'backup_jobs']],
  ['list backups w', ['web-a']],
  ['migrate web-a ', ['oak', 'elm']],
  ['clone tpl --sto', ['--storage']],
  ['clone tpl --storage ', ['nas']],
  ['backup web-a --mode=s', ['--mode=snapshot', '--mode=suspend', '--mode=stop']],
  ['list --estate h', ['homelab']],
  ['--cluster ', ['home']],
  ['exec web-a -- ', []],
  ['completion z', ['zsh']],
])('"%s" completes to %j', async (line, expected) => {
  const found = await candidatesFor(
    line.split(' '),
    async (kind) => NAMES[kind],
    async () => [],
  );
  expect(found).toEqual(expected);
});

test('completion only reads, and is silent when the cluster hangs or is gone', { tags: 'slow' }, async () => {
  const { run, sim, writes } = await startShellLab();
  expect(await run('__complete stop w')).toMatchObject({ code: 0, stdout: 'web-a\n', stderr: '' });
  expect((await run('__complete serve --li')).stdout).toBe('--listen\n');
  expect(writes()).toEqual([]);
  sim.latencyMs = 600_000;
  expect(await run('__complete stop w')).toMatchObject({ code: 0, stdout: '', stderr: '' });
  await sim.close();
  expect(await run('__complete stop w')).toMatchObject({ code: 0, stdout: '', stderr: '' });
});
