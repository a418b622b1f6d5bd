import { expect, test } from 'vitest';
import { examine } from '../../src/cli/doctor/examine.ts';
import { systemClock } from '../../src/core/clock.ts';
import { checkedSimulator, envFor, scratchFolder, startLab, tokenEnv } from '../support/lab.ts';

test('with SSH off, a selector leaves its container out by name, and works on the VMs', async () => {
  const { call, error, writes } = await startLab();
  const vmid = 'web-a, dns-a';
  for (const [tool, args] of [
    ['pve_agent_exec', { command: ['hostname'] }],
    ['pve_guest_file', { action: 'write', path: '/tmp/a', content: 'a' }],
  ] as const) {
    expect(await error(tool, { ...args, vmid: 210 })).toMatch(
      /^denied: dns-a \(210\) is a container: .*PVE_SSH_ENABLED/,
    );
  }
  const { data } = await call('pve_agent_exec', { vmid, command: ['hostname'] });
  expect(data).toMatchObject({
    status: 'partial',
    results: [
      { vmid: 210, status: 'failed', error: expect.stringMatching(/^denied: .*node SSH is off/) },
      { vmid: 120, stdout: 'web-a\n' },
    ],
  });
  expect(writes(/120\/agent\/exec/)).toHaveLength(1);
});

test('a policy that refuses a selection for one guest names that guest', async () => {
  const { error, sim, writes } = await startLab({ env: { PVE_DENY: 'destroy' } });
  sim.guest(130).config.unused0 = 'ceph:vm-130-disk-9';
  expect(await error('pve_configure', { vmid: 'tag:prod', set: { cores: 3 }, unset: ['unused0'] })).toMatch(
    /^denied: .*\b130\b/,
  );
  expect(writes()).toEqual([]);
});

test('a lasting limit of the token is no warning, but a fault is', async () => {
  const { sim, connect } = await startLab();
  const { call } = await connect({ env: tokenEnv(sim, { '/vms': ['PVEAuditor'], '/storage': ['PVEAuditor'] }) });
  const { data, text } = await call('pve_status');
  expect(data.warnings).toBeUndefined();
  expect(text).toMatch(
    /^hidden from this login: Ceph .*HA .*load and memory .*quorum .*updates \(needs Sys\.Modify\)$/m,
  );
  expect([data.quorate, data.ha, data.nodes[0].updates]).toEqual([undefined, undefined, undefined]);
  sim.setNodeOnline('elm', false);
  expect((await call('pve_status')).data.warnings).toContainEqual(expect.stringContaining('elm'));
  expect((await call('pve_diagnose')).text).toMatch(/^not checked \(smart\): .*lacks Sys\.Audit/m);
});

test('doctor tells how to show what pve_status leaves out', async () => {
  const sim = await checkedSimulator();
  const env = { ...envFor(sim, scratchFolder()), ...tokenEnv(sim, { '/': ['PVEAuditor'] }) };
  const [cluster] = (await examine(env, systemClock)).clusters;
  expect(cluster?.findings.filter(({ check }) => check === 'hidden').map(({ detail }) => detail)).toEqual([
    expect.stringMatching(/^pending updates: .*Sys\.Modify.*pveum acl modify \/nodes/),
  ]);
});

test("a pool's token gets one warning of all that a migration could not check", async () => {
  const { sim, connect } = await startLab({ estate: 'enterprise' });
  const { ok } = await connect({ env: tokenEnv(sim, { '/pool/prod': ['PVEVMAdmin', 'PVEPoolUser'] }) });
  for (const vmid of ['db-01', 'vmid:210,220']) {
    const { warnings } = await ok('pve_migrate', { vmid, dry_run: true });
    const gaps = warnings.filter((warning: string) => /(Sys|SDN|Datastore)\.Audit/.test(warning));
    expect(gaps).toHaveLength(1);
    for (const part of ['disks', "HA's groups", 'maintenance mode', 'free memory', 'bridge vmbr0', 'roles PVEAuditor'])
      expect(gaps[0]).toContain(part);
  }
});

test('a drive that cannot be resized or moved is not called missing', async () => {
  const { error } = await startLab({ estate: 'homelab' });
  for (const change of [{ resize: { scsi1: '+1G' } }, { move: { scsi1: 'tank' } }])
    expect(await error('pve_configure', { vmid: 105, ...change })).toContain("is the host's /dev/disk/by-id/");
  expect(await error('pve_configure', { vmid: 103, resize: { mp1: '+1G' } })).toContain("is the host's /tank/photos");
  expect(await error('pve_configure', { vmid: 106, resize: { unused0: '+1G' } })).toContain('is detached');
  expect(await error('pve_configure', { vmid: 105, resize: { scsi9: '+1G' } })).toContain('has no disk "scsi9"');
});
