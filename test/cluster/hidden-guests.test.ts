import { expect, test } from 'vitest';
import { startLab, tokenEnv } from '../support/lab.ts';

test('a guest that NoAccess hides is not taken for absent, nor for healthy', async () => {
  const { connect, sim } = await startLab();
  const { call, error } = await connect({ env: tokenEnv(sim, { '/': ['Administrator'], '/vms/120': ['NoAccess'] }) });
  expect(await error('pve_guest', { vmid: 'web-a' })).toMatch(/^not_found: .*NoAccess on \/vms\/120 hides guests/);
  expect((await call('pve_diagnose')).text).toContain('NoAccess on /vms/120 hides guests');
});
