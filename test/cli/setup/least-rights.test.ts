import { expect, test } from 'vitest';
import { hasAccessNetwork } from '../../../src/cluster/version.ts';
import { envFor, tokenEnv } from '../../support/lab.ts';
import { startBench } from './bench.ts';

test('a read token that cannot see disks is told of the one privilege that it lacks', async () => {
  const { enrol, serve, sim, env } = await startBench();
  await enrol('--level', 'read');
  const remedy = async (more = {}) => (await (await serve(more)).call('pve_list', { kind: 'disks' })).text;
  expect(await remedy()).toMatch(
    /role add OnlyVMConfigDisk --privs VM.Config.Disk; .*\/vms .*--roles 'McpRead,OnlyVMConfigDisk/,
  );
  const auditor = { ...envFor(sim, env.PVE_STATE_DIR), ...tokenEnv(sim, { '/': ['PVEAuditor'] }) };
  expect(await remedy(auditor)).toMatch(/--roles 'PVEAuditor,OnlyVMConfigDisk/);
});

test('setup makes the missing parent of a nested pool', async () => {
  const { enrol, sim } = await startBench();
  expect((await enrol('--level', 'provision', '--pool', 'a/b')).stderr).toMatch(/pool add a\n.*pool add a\/b\n/);
  expect([...sim.pools]).toEqual(expect.arrayContaining(['a', 'a/b']));
});

test('doctor knows what node logs need, and both ways to be allowed a download', async () => {
  const { doctor, sim, env } = await startBench({ version: 8 });
  const acl = { '/': ['PVEAuditor', 'Sys.Modify', 'Datastore.AllocateTemplate'] };
  const { clusters } = await doctor({ ...envFor(sim, env.PVE_STATE_DIR), ...tokenEnv(sim, acl) });
  const verdict = (tool: string) => clusters[0]?.tools.find(({ name }) => name === tool);
  expect(verdict('pve_logs')).toMatchObject({ status: 'limited', detail: 'node logs: lacks Sys.Syslog' });
  expect(verdict('pve_download')).toMatchObject({ status: 'usable' });
  expect(['8.0.9', '8.1.4', '8.1.5', '8.1.10', '8.2.0', '9.0.0~8'].map(hasAccessNetwork).indexOf(true)).toBe(2);
});
