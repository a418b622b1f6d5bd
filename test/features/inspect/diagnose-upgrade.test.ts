import { describe, expect, test } from 'vitest';
import type { Diagnosis } from '../../../src/features/inspect/diagnose/diagnose.ts';
import type { Simulator } from '../../../src/sim/index.ts';
import { installKernel, offerKernel, offerUpdate, type SimRepository } from '../../../src/sim/model/packages.ts';
import { type Lab, startLab, tokenEnv } from '../../support/lab.ts';

function refreshed<T extends Lab>(lab: T): T {
  const log = ['Hit:1 http://deb.debian.org/debian trixie InRelease'];
  for (const node of lab.sim.nodes.keys()) lab.sim.addTask({ node, type: 'aptupdate', hoursAgo: 9, log });
  return lab;
}

const diagnose = ({ ok }: Pick<Lab, 'ok'>, args = {}): Promise<Diagnosis> =>
  ok('pve_diagnose', { focus: 'upgrade', ...args });

const ranked = ({ findings }: Diagnosis) => findings.map(({ severity, check }) => `${severity} ${check}`);

const apt = (sim: Simulator) => sim.node('elm').apt;

const source =
  (uri: string, suite: string, component: string, more: Partial<SimRepository> = {}) =>
  (sim: Simulator) =>
    apt(sim).repositories.push({
      path: '/etc/apt/sources.list.d/more.list',
      uri,
      suite,
      components: [component],
      ...more,
    });

const without = (component: string) => (sim: Simulator) => {
  for (const each of apt(sim).repositories) each.disabled = each.components.includes(component);
};

const withCeph = (release?: string) => (sim: Simulator) => {
  apt(sim).installed.ceph = '19.2.3-pve2';
  if (release) source(`${FREE}/ceph-${release}`, 'trixie', 'no-subscription')(sim);
};

const PAID = 'https://enterprise.proxmox.com/debian';
const FREE = 'http://download.proxmox.com/debian';

type Plant = (sim: Simulator) => unknown;

const FINDINGS: [name: string, finding: string, text: RegExp, plant: Plant][] = [
  [
    'an update',
    'warning updates',
    /1 package as of 9h ago: qemu-server/,
    (sim) => offerUpdate(sim.node('elm'), 'qemu-server', '9.2.10'),
  ],
  [
    'a new kernel',
    'warning updates',
    /kernel 6.17.10-1 will need a reboot/,
    (sim) => offerKernel(sim.node('elm'), '6.17.10-1'),
  ],
  [
    'a major upgrade',
    'warning updates',
    /9.2.11 would become 10.0.1/,
    (sim) => offerUpdate(sim.node('elm'), 'pve-manager', '10.0.1'),
  ],
  [
    'an interrupted upgrade',
    'critical updates',
    /not configured: qemu-server/,
    (sim) => (apt(sim).states['qemu-server'] = 'HalfConfigured'),
  ],
  [
    'an installed kernel',
    'warning reboot',
    /runs 6.17.2-1-pve.* is 6.17.10-1-pve/,
    (sim) => installKernel(sim.node('elm'), '6.17.10-1'),
  ],
  [
    'another release',
    'warning versions',
    /9.1.4 on elm.*9.2.11 on ash/,
    (sim) => (apt(sim).installed['pve-manager'] = '9.1.4'),
  ],
  [
    'another patch level',
    'info versions',
    /9.2.9 on elm.*9.2.11 on/,
    (sim) => (apt(sim).installed['pve-manager'] = '9.2.9'),
  ],
  ['another QEMU', 'warning versions', /10.0.2-4 on elm/, (sim) => (apt(sim).installed['pve-qemu-kvm'] = '10.0.2-4')],
  [
    'no subscription',
    'warning repositories',
    /subscription notfound.*pve-enterprise/,
    source(`${PAID}/pve`, 'trixie', 'pve-enterprise'),
  ],
  [
    "no subscription for Ceph's",
    'warning repositories',
    /subscription notfound.*ceph-squid/,
    source(`${PAID}/ceph-squid`, 'trixie', 'enterprise'),
  ],
  ['no Proxmox repository', 'warning repositories', /no Proxmox VE repository/, without('pve-no-subscription')],
  ['no Debian repository', 'warning repositories', /no Debian repository/, without('main')],
  [
    'an old suite',
    'critical repositories',
    /needs trixie.*bookworm/,
    source(`${FREE}/pve`, 'bookworm', 'pve-no-subscription'),
  ],
  [
    "an old suite on Debian's mirror",
    'critical repositories',
    /uses http:..mirror.test.debian bookworm-updates/,
    source('http://me:hunter2@mirror.test/debian/', 'bookworm-updates', 'main'),
  ],
  [
    'a moving suite',
    'critical repositories',
    /debian testing main/,
    source('http://deb.debian.org/debian', 'testing', 'main'),
  ],
  [
    'the test repository',
    'warning repositories',
    /test repository.*pve-test/,
    source(`${FREE}/pve`, 'trixie', 'pve-test'),
  ],
  [
    "Ceph's test repository",
    'warning repositories',
    /test repository.*ceph-squid/,
    source(`${FREE}/ceph-squid`, 'trixie', 'test'),
  ],
  ['no Ceph repository', 'warning repositories', /no Ceph repository/, withCeph()],
  ['another Ceph release', 'warning repositories', /\(squid\) is installed.*ceph-tentacle/, withCeph('tentacle')],
  [
    'a broken file',
    'warning repositories',
    /a.list: malformed entry/,
    (sim) => apt(sim).brokenFiles.push({ path: '/a.list', error: 'malformed entry' }),
  ],
  [
    'a failed refresh',
    'warning refresh',
    /60m ago: .*exit code 100/,
    (sim) =>
      sim.addTask({ node: 'elm', type: 'aptupdate', exitStatus: "command 'apt-get update' failed: exit code 100" }),
  ],
];

describe('focus upgrade', () => {
  test.each(FINDINGS)('finds %s, and nothing else', async (_, expected, text, plant) => {
    const lab = refreshed(await startLab());
    plant(lab.sim);
    const found = await diagnose(lab);
    expect([ranked(found), found.unchecked]).toEqual([[expected], []]);
    expect(JSON.stringify(found.findings)).toMatch(text);
    expect(JSON.stringify(found.findings)).toContain('elm');
    expect(lab.writes()).toEqual([]);
  });

  test('finds nothing in what is only unusual', async () => {
    const lab = refreshed(await startLab());
    const { sim } = lab;
    source(`${PAID}/pve`, 'bookworm', 'pve-enterprise', { disabled: true })(sim);
    source('https://packages.vendor.test/debian', 'stable', 'main')(sim);
    source('https://download.vendor.test/linux/debian', 'bookworm', 'stable')(sim);
    withCeph('squid')(sim);
    installKernel(sim.node('elm'), '6.14.11-9');
    apt(sim).installed['pve-kernel-5.15.158-2-pve'] = '5.15.158-2';
    Object.assign(sim.node('oak').apt, { states: { ceph: 'ConfigFiles' } }).installed.ceph = '17.2.7-pve1';
    expect(await diagnose(lab)).toMatchObject({ findings: [], unchecked: [] });
  });

  test('is not the default', async () => {
    const lab = await startLab({ estate: 'enterprise' });
    expect(ranked(await lab.ok('pve_diagnose'))).not.toContain('warning updates');
    expect(await diagnose(lab)).toMatchObject({
      findings: [{ check: 'updates', subject: 'nodes ash, elm, fir, oak, yew' }],
      unchecked: [],
    });
  });

  test('an index that was never refreshed, long ago or without a log is not called up to date', async () => {
    const lab = await startLab();
    lab.sim.addTask({ node: 'ash', type: 'aptupdate', hoursAgo: 240 });
    lab.sim.addTask({ node: 'oak', type: 'aptupdate' });
    expect(await diagnose(lab)).toMatchObject({
      findings: [{ check: 'refresh', evidence: ['ash: last refreshed 10d ago', 'elm: its tasks include no refresh'] }],
      unchecked: [{ check: 'refresh', reason: expect.stringContaining('no updates are known on oak, but') }],
    });
  });

  test('the suggested refresh shows a repository that cannot be reached, although apt succeeds', async () => {
    const lab = await startLab();
    source('http://mirror.test/debian', 'trixie', 'main', { unreachable: true })(lab.sim);
    const { tool = '', args = {} } = (await diagnose(lab, { node: 'elm' })).findings[0]?.fix ?? {};
    expect((await lab.confirmed(tool, args)).data.status).toBe('done');
    expect((await diagnose(lab, { node: 'elm' })).findings).toMatchObject([
      { check: 'refresh', evidence: [expect.stringContaining("Temporary failure resolving 'mirror.test'")] },
    ]);
  });

  test('a VM is on an old QEMU until it is rebooted', async () => {
    const lab = refreshed(await startLab());
    lab.sim.guest(120).boot.qemu = '9.2.0';
    lab.sim.guest(130).boot.qemu = '10.1.10';
    expect((await diagnose(lab)).findings).toMatchObject([
      { check: 'qemu', vmids: [120], evidence: ['it runs QEMU 9.2.0, and oak has 10.1.2'] },
    ]);
    expect((await diagnose(lab, { vmid: 130 })).findings).toEqual([]);
    await lab.ok('pve_power', { vmid: 120, action: 'reboot' });
    expect((await diagnose(lab)).findings).toEqual([]);
  });

  test('an auditor is told of the updates that it can see, and that the rest was not checked', async () => {
    const lab = refreshed(await startLab());
    offerKernel(lab.sim.node('elm'), '6.17.4-1');
    const found = await diagnose(await lab.connect({ env: tokenEnv(lab.sim, { '/': ['PVEAuditor'] }) }));
    expect(found.findings).toMatchObject([
      { evidence: [expect.stringMatching(/^at least 1 package.*kernel 6.17.4-1/)] },
    ]);
    expect(found.unchecked).toEqual([{ check: 'updates', reason: expect.stringMatching(/ash, elm, oak.*Sys.Modify/) }]);
  });

  test('a login that may not see the nodes gets no verdict on them', async () => {
    const lab = refreshed(await startLab());
    const found = await diagnose(await lab.connect({ env: tokenEnv(lab.sim, { '/vms': ['PVEAuditor'] }) }));
    expect(found.findings).toEqual([]);
    expect(found.unchecked.flatMap(({ check }) => check.split(', '))).toEqual(
      expect.arrayContaining(['repositories', 'refresh', 'updates', 'reboot', 'versions', 'qemu']),
    );
  });

  test("a dead node, and a kernel that is not Proxmox's, are not checked", async () => {
    const lab = refreshed(await startLab());
    lab.sim.setNodeOnline('ash', false);
    apt(lab.sim).runningKernel = '6.18.0-custom';
    expect(await diagnose(lab)).toMatchObject({
      findings: [],
      unchecked: [
        { check: 'all', reason: expect.stringContaining('node ash') },
        { check: 'reboot', reason: expect.stringContaining('6.18.0-custom') },
      ],
    });
  });

  test('without SSH, pve8to9 is not checked, and no upgrade is suggested that would be refused', async () => {
    const found = await diagnose(await startLab({ estate: 'homelab' }));
    expect(found.unchecked).toEqual([{ check: 'pve8to9', reason: expect.stringContaining('PVE_SSH_ENABLED') }]);
    expect(found.findings).toMatchObject([{ check: 'updates', advice: expect.stringContaining('apt dist-upgrade') }]);
    expect(found.findings[0]?.fix).toBeUndefined();
  });

  test.each([
    ['updates', true, offerKernel],
    ['reboot', false, installKernel],
  ] as const)('the call that %s suggests only plans, and cures it without dry_run', async (check, ssh, plant) => {
    const lab = refreshed(await startLab({ ssh }));
    plant(lab.sim.node('elm'), '6.17.4-1');
    const { findings } = await diagnose(lab);
    expect(findings).toMatchObject([{ check, fix: { tool: 'pve_maintain' } }]);
    const args = findings[0]?.fix?.args;
    expect([(await lab.ok('pve_maintain', args)).status, lab.writes()]).toEqual(['planned', []]);
    const { data, text } = await lab.confirmed('pve_maintain', { ...args, dry_run: false, timeout: 3600 });
    expect(data?.status, text).toBe('done');
    expect(apt(lab.sim).runningKernel).toBe('6.17.4-1-pve');
    expect((await diagnose(lab)).findings).toEqual([]);
  });

  test('with SSH, gives each finding of pve8to9 once, also with writes off', async () => {
    const lab = refreshed(await startLab({ ssh: true, version: 8, env: { PVE_ALLOW_WRITES: 'false' } }));
    lab.sim.ssh.checklists.set('oak', ['WARN: 1 running guest(s) detected', 'FAIL: systemd-boot is installed']);
    lab.sim.ssh.checklists.set('elm', ['WARN: 1 running guest(s) detected']);
    lab.sim.ssh.fault({ node: 'ash', effect: { exitCode: 127, stderr: 'pve8to9: not found' } });
    expect(await diagnose(lab)).toMatchObject({
      findings: [
        { severity: 'critical', check: 'pve8to9', subject: 'node oak', evidence: ['systemd-boot is installed'] },
        { severity: 'warning', check: 'pve8to9', subject: 'nodes elm, oak' },
      ],
      unchecked: [{ check: 'pve8to9', reason: expect.stringMatching(/on ash.*not found/) }],
    });
  });

  test.each([{ PVE_DENY: 'admin' }, { PVE_SCOPE: 'tag:web' }])('with %o, the refresh is only advice', async (env) => {
    const [finding] = (await diagnose(await startLab({ env }))).findings;
    expect([finding?.fix, finding?.advice]).toEqual([undefined, expect.stringContaining('would refuse pve_api')]);
  });
});
