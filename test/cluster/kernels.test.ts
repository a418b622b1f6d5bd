import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { comingKernel, kernelsOf } from '../../src/cluster/packages/kernels.ts';
import { enabledRepositories } from '../../src/cluster/packages/repositories.ts';
import { Failure } from '../../src/core/errors.ts';
import { compareVersions } from '../../src/pve/debian-version.ts';

const version = fc.stringMatching(/^([01]:)?[0-2][0-2.~+ab]{0,4}(-[0-2~+a]{1,3})?$/);

test('versions are in the order of dpkg', () => {
  const sorted = ['1.0~~', '1.0~rc1', '1.0', '1.0-1~bpo12', '1.0-1', '1.0a', '1.0+b1', '1.0.1', '1.9', '1.10', '1:0.1'];
  expect(sorted.toReversed().sort(compareVersions)).toEqual(sorted);
  expect(compareVersions('0:1.01-0', '1.1')).toBe(0);
});

test.skipIf(spawnSync('dpkg', ['--version']).error)('dpkg agrees on random versions', { tags: 'slow' }, () => {
  const pairs = fc.sample(fc.tuple(version, version), { seed: 1, numRuns: 300 });
  const script = pairs.map(([a, b]) => {
    const relation = ['lt', 'eq', 'gt'][compareVersions(a, b) + 1];
    return `dpkg --compare-versions '${a}' ${relation} '${b}' || echo '${a} ${relation} ${b}'`;
  });
  expect(spawnSync('sh', { input: script.join('\n'), encoding: 'utf8' })).toMatchObject({ stdout: '', stderr: '' });
});

test('any two texts have one order', () => {
  fc.assert(fc.property(fc.string(), fc.string(), (a, b) => compareVersions(a, b) + compareVersions(b, a) === 0));
});

test.each([
  ['6.8.12-10-pve', ['proxmox-kernel-6.8.12-9-pve-signed', 'proxmox-kernel-6.8.12-10-pve']],
  ['6.14.8-2-bpo12-pve', ['proxmox-kernel-6.14.8-2-bpo12-pve-signed', 'proxmox-kernel-6.8.12-15-pve-signed']],
  ['6.14.8-2-pve', ['proxmox-kernel-6.14.8-2-pve-signed', 'proxmox-kernel-6.14.8-2-bpo12-pve-signed']],
  ['6.2.16-3-pve', ['pve-kernel-6.2.16-3-pve', 'pve-kernel-5.15.158-2-pve', 'pve-kernel-6.2', 'proxmox-kernel-helper']],
])('the newest kernel is %s', (newest, installed) => {
  expect(kernelsOf('oak', '5.4.1-1-pve', installed)).toEqual({ running: '5.4.1-1-pve', newest });
});

test('without a running or an installed kernel, nothing is known', () => {
  expect(kernelsOf('oak', undefined, ['pve-kernel-6.2.16-3-pve'])).toBeInstanceOf(Failure);
  expect(kernelsOf('oak', '6.8.12-1-pve', ['proxmox-kernel-6.8'])).toBeInstanceOf(Failure);
});

test.each([
  ['proxmox-kernel-6.11', '6.11.11-3', '6.11.11-3'],
  ['proxmox-kernel-6.11.11-10-pve-signed', '6.11.11-10', '6.11.11-10'],
  ['proxmox-kernel-6.14', '6.14.8-2~bpo12+1', '6.14.8-2'],
  ['proxmox-kernel-6.8', '6.8.12-16', undefined],
  ['pve-kernel-5.15', '7.4-15', undefined],
  ['proxmox-kernel-helper', '8.1.4', undefined],
  ['proxmox-headers-6.14.8-2-pve', '6.14.8-2', undefined],
])('on the opt-in kernel 6.11, the update %s %s brings the kernel %s', (name, available, coming) => {
  const kernels = { running: '6.11.11-2-pve', newest: '6.11.11-2-pve' };
  expect(comingKernel(kernels, [{ package: name, available }])).toBe(coming);
});

test("a repository's label never has the password of its address", () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[\w@:%]{0,8}$/), fc.string(), (password, suite) => {
      const entry = {
        Types: ['deb'],
        URIs: [`https://me:${password}@mirror.test/debian`],
        Suites: [suite],
        Enabled: true,
      };
      const found = enabledRepositories({ files: [{ path: '/a', repositories: [entry] }], errors: [] });
      expect(found.map(({ label }) => label)).toEqual([`https://mirror.test/debian ${suite} in /a`]);
    }),
  );
});
