import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { startSshLab } from '../../support/ssh.ts';
import { allStored } from '../../support/state-files.ts';

const TOOL = 'pve_provision';
const WEB = { from: 'tpl-deb', name: 'web-b', timeout: 3600 };
const CLOUD = 'debian-12-genericcloud-amd64.qcow2';
const ROOTFS = 'debian-12-standard_12.7-1_amd64.tar.zst';
const KEYS = ['ssh-ed25519 AAAAC3Nza+C1lZDI1/NTE5AAAAIA== ops: desk key', 'ssh-rsa AAAAB3NzaC1yc2E second'];

const commandsIn = ({ sim }: Lab, vmid: number) => sim.guest(vmid).executed.map(({ argv }) => argv.join(' '));

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('ten guests in one call, with rising progress, and each answers a command', { tags: 'slow' }, async () => {
    const { ok, sim, writes } = await startLab({ version });
    const seen: number[] = [];
    const args = { ...WEB, name: 'app', count: 10, ip: '192.0.2.101/24', gateway: '192.0.2.1', tags: ['app'] };
    const result = await ok(TOOL, args, { onprogress: ({ progress }) => seen.push(progress) });
    expect(result).toMatchObject({ status: 'done', counts: { done: 10, failed: 0, skipped: 0 } });
    expect(result.results).toMatchObject(
      Array.from({ length: 10 }, (_, index) => ({
        vmid: 100 + index,
        name: `app-${index + 1}`,
        state: 'running',
        addresses: expect.arrayContaining([`192.0.2.${101 + index}`]),
        verified: true,
        cloud_init: 'done',
      })),
    );
    expect(seen.every((value, index) => value > (seen[index - 1] ?? 0))).toBe(true);
    expect(seen.at(-1)).toBeGreaterThan(70);
    const on = (node: string) =>
      [...sim.guests.values()].filter((guest) => guest.config.tags === 'app' && guest.node === node);
    expect(['oak', 'elm', 'ash'].map((node) => on(node).length)).toEqual([4, 3, 3]);
    expect(writes(/clone$/)).toHaveLength(10);
    const { results } = await ok('pve_agent_exec', { vmid: 'tag:app', command: ['hostname'] });
    expect(results.map(({ stdout }: { stdout: string }) => stdout)).toEqual(
      Array.from({ length: 10 }, (_, index) => `app-${index + 1}\n`),
    );
  });

  test('every parameter reaches a clone, and undo restores the cluster', { tags: 'slow' }, async () => {
    const { ok, confirmed, sim, stateDir } = await startLab({ version });
    const before = sim.state();
    const result = await ok(TOOL, {
      ...WEB,
      node: 'elm',
      cores: 4,
      memory: '4G',
      disk: '30G',
      storage: 'local-zfs',
      bridge: 'vmbr0',
      vlan: 30,
      ip: '192.0.2.50/24',
      gateway: '192.0.2.1',
      user: 'ops',
      ssh_keys: KEYS,
      tags: ['a', 'b'],
      pool: 'lab',
      config: { onboot: true, net0: 'mtu=1400', cipassword: 'hunter2-secret' },
      run: 'printf %s- marker; hostname',
    });
    expect(result.results).toMatchObject([{ vmid: 100, node: 'elm', exit_code: 0, stdout: 'marker-web-b\n' }]);
    const { config, pool } = sim.guest(100);
    expect(pool).toBe('lab');
    expect(sim.state().guests[100]?.config).toMatchObject({
      cores: '4',
      memory: '4096',
      ciuser: 'ops',
      onboot: '1',
      tags: 'a;b',
      ipconfig0: 'ip=192.0.2.50/24,gw=192.0.2.1',
    });
    expect(config.scsi0).toMatch(/^local-zfs:.*size=30G/);
    expect(config.net0).toMatch(/^virtio=.*mtu=1400.*tag=30/);
    expect(String(config.net0).slice(0, 24)).not.toBe(String(sim.guest(9000).config.net0).slice(0, 24));
    expect(config.sshkeys).toBe(encodeURIComponent(KEYS.join('\n')));
    expect(config.cipassword).toBeDefined();
    expect(allStored(stateDir)).not.toContain('hunter2');
    expect(readFileSync(join(stateDir, 'jobs', result.change, 'record.jsonl'), 'utf8')).not.toContain('printf');
    expect((await confirmed('pve_undo', { change: result.change })).data.status).toBe('done');
    expect(sim.state()).toEqual(before);
  });

  test('a cloud image, a container image with plain keys, and a container template', { tags: 'slow' }, async () => {
    const { ok, sim, writes } = await startLab({ version });
    const vm = await ok(TOOL, {
      ...WEB,
      from: CLOUD,
      disk: '10G',
      memory: '1G',
      ssh_keys: KEYS,
      tags: ['x'],
      run: 'id -u',
    });
    expect(vm.results).toMatchObject([{ type: 'vm', verified: true, stdout: '0\n' }]);
    expect(sim.guest(100).config).toMatchObject({
      scsi0: expect.stringMatching(/size=10G/),
      tags: 'x',
      sshkeys: encodeURIComponent(KEYS.join('\n')),
    });
    const fresh = await ok(TOOL, { ...WEB, from: ROOTFS, name: 'ct-a', ssh_keys: KEYS, ip: '192.0.2.60/24' });
    expect(fresh.results).toMatchObject([{ type: 'container', verified: true, addresses: ['192.0.2.60'] }]);
    expect(writes(/lxc$/)[0]?.params['ssh-public-keys']).toBe(KEYS.join('\n'));
    const clones = await ok(TOOL, {
      ...WEB,
      from: 9100,
      name: 'ct.lan',
      count: 2,
      node: 'ash,oak',
      disk: '+2G',
      ip: '192.0.2.70/24, 192.0.2.80/24',
    });
    expect(clones.results).toMatchObject([
      { name: 'ct-1.lan', node: 'ash', addresses: ['192.0.2.70'] },
      { name: 'ct-2.lan', node: 'oak', addresses: ['192.0.2.80'] },
    ]);
    expect(sim.guest(102).config.rootfs).toMatch(/size=10G/);
  });

  test('a token with rights on one pool', async () => {
    const { sim, connect, writes } = await startLab({ version });
    const rights = ['VM.Allocate', 'VM.Audit', 'VM.PowerMgmt', 'VM.Config.Network', 'Pool.Audit'];
    const acl = {
      '/vms/9000': ['PVETemplateUser'],
      '/pool/lab': rights,
      '/storage/local-lvm': ['PVEDatastoreUser'],
      '/sdn/zones/localnetwork': ['PVESDNUser'],
    };
    const { ok, error } = await connect({ env: tokenEnv(sim, acl) });
    const args = { ...WEB, pool: 'lab' };
    expect(await error(TOOL, { ...args, cores: 8 })).toMatch(/^forbidden: .*VM\.Config\.CPU/);
    expect(await error(TOOL, { ...args, run: 'id' })).toMatch(
      version === 8 ? /^forbidden: .*VM\.Monitor/ : /^forbidden: .*VM\.GuestAgent\.Unrestricted/,
    );
    expect(writes()).toEqual([]);
    const result = await ok(TOOL, { ...args, count: 2, ip: '192.0.2.50/24' });
    const unverified = {
      node: 'oak',
      state: 'running',
      verified: false,
      unverified: expect.stringMatching(/may not be asked.*192\.0\.2\.5/s),
    };
    expect(result.results).toMatchObject([unverified, unverified]);
    expect(result.warnings.join('\n')).toMatch(/elm was left out[^]*hidden guests/);
  });
});

test.each<[string, object, RegExp]>([
  ['a numbered name in use', { name: 'old', count: 3 }, /^conflict: the name old-2 is in use/],
  [
    "another guest's address",
    { count: 3, ip: '192.0.2.8/24' },
    /^conflict: 192\.0\.2\.9 is configured in ipconfig0 of old-2/,
  ],
  ['the same in another spelling', { ip: '2001:db8::9/64' }, /^conflict: 2001:db8::9 is configured/],
  ['one address for all', { count: 2, config: { ipconfig0: 'ip=192.0.2.30/24' } }, /^conflict: .*given twice/],
  ["the template's address", { from: 'tpl-static' }, /^conflict: .*192\.0\.2\.7\/24 to every clone/],
  ['the end of the subnet', { count: 3, ip: '192.0.2.253/24' }, /^invalid_input: .*ends at 192\.0\.2\.254/],
  [
    'no cloud-init drive',
    { from: 'tpl-bare', user: 'ops' },
    /^invalid_input: .*no cloud-init drive.*"ide2":"local-lvm:cloudinit"/,
  ],
  ['run without an agent', { from: 'tpl-bare', run: 'id' }, /^invalid_input: run needs the guest agent/],
  ['keys for a container clone', { from: 'tpl-ct', ssh_keys: KEYS }, /^invalid_input: .*only with an image/],
  ['run in a container without SSH', { from: 'tpl-ct', run: 'id' }, /^denied: .*PVE_SSH_ENABLED/],
  ['what is not a key', { ssh_keys: ['~/.ssh/id.pub'] }, /^invalid_input: .*public key/],
  ['a guest that is no template', { from: 'web-a' }, /^invalid_input: .*pve_clone/],
  ['an installer', { from: 'debian-12-netinst.iso' }, /^invalid_input: .*pve_create_guest/],
  ['a smaller disk', { disk: '5G' }, /^invalid_input: .*cannot shrink/],
  ['an unknown bridge', { bridge: 'vmbr9' }, /^invalid_input: .*no bridge "vmbr9"/],
  ['an unknown setting', { config: { corse: 2 } }, /^invalid_input: .*corse/],
  ['an unknown node', { count: 2, node: 'oak,elk' }, /^not_found: .*"elk"/],
  ['more memory than any node has', { memory: '4T' }, /^conflict: no node has room/],
])('refuses %s before any write', async (_, args, expected) => {
  const { error, sim, writes } = await startLab();
  const ipconfig0 = 'ip=192.0.2.9/24,ip6=2001:DB8:0::9/64';
  sim.addGuest({ vmid: 300, name: 'old-2', node: 'elm', config: { ipconfig0 } });
  const template = { node: 'oak', template: true };
  sim.addGuest({ ...template, vmid: 9001, name: 'tpl-static', config: { ipconfig0: 'ip=192.0.2.7/24' } });
  sim.addGuest({ ...template, vmid: 9002, name: 'tpl-bare', config: { agent: undefined } });
  expect(await error(TOOL, { ...WEB, ...args })).toMatch(expected);
  expect(writes()).toEqual([]);
});

test('a template without a drive or an ipconfig gets what it is told to, and DHCP', async () => {
  const { ok, sim } = await startLab();
  sim.addGuest({ vmid: 9002, name: 'tpl-bare', node: 'oak', template: true });
  const plain = await ok(TOOL, { ...WEB, from: 'tpl-bare' });
  expect(plain.results[0]).toMatchObject({ verified: true });
  expect(plain.results[0].cloud_init).toBeUndefined();
  const given = await ok(TOOL, {
    ...WEB,
    from: 'tpl-bare',
    name: 'web-c',
    user: 'ops',
    config: { ide2: 'local-lvm:cloudinit' },
  });
  expect(given.results).toMatchObject([{ cloud_init: 'done' }]);
  expect(sim.guest(101).config).toMatchObject({ ciuser: 'ops', ipconfig0: 'ip=dhcp' });
});

test('a plan shows distinct ids, and eleven guests need confirmation', { tags: 'slow' }, async () => {
  const { ok, confirmed, writes } = await startLab();
  const args = { ...WEB, count: 11, node: 'oak' };
  const { plan } = await ok(TOOL, { ...args, dry_run: true });
  expect(new Set(plan.map(({ vmid }: { vmid: number }) => vmid)).size).toBe(11);
  expect(await ok(TOOL, args)).toMatchObject({ status: 'needs_confirmation' });
  expect(writes()).toEqual([]);
  expect((await confirmed(TOOL, args)).data.counts.done).toBe(11);
});

test('nodes without memory or storage are passed over', async () => {
  const { ok, sim } = await startLab();
  sim.storage('local-lvm').usedBytesOn.elm = sim.storage('local-lvm').totalBytes;
  sim.node('oak').memoryUsed = Number.MAX_SAFE_INTEGER;
  sim.refreshResources();
  expect((await ok(TOOL, { ...WEB, count: 2 })).results).toMatchObject([{ node: 'ash' }, { node: 'ash' }]);
});

test('of two calls for one address, one wins', async () => {
  const { call, writes } = await startLab();
  const replies = await Promise.all(['one', 'two'].map((name) => call(TOOL, { ...WEB, name, ip: '192.0.2.50/24' })));
  expect(replies.filter(({ failed }) => failed).map(({ text }) => text)).toEqual([
    expect.stringMatching(/^conflict: .*192\.0\.2\.50/),
  ]);
  expect(writes(/clone$/)).toHaveLength(1);
});

test('run reaches a container over SSH', async () => {
  const { ok, ssh } = await startSshLab();
  expect((await ok(TOOL, { ...WEB, from: 'tpl-ct', run: 'echo hello' })).results).toMatchObject([
    { stdout: 'hello\n' },
  ]);
  expect(ssh.calls('pct').map((call) => call.slice(0, 2))).toEqual([['exec', '100']]);
});

describe('waiting', () => {
  test('addresses inside the guest do not end the wait', async () => {
    const { ok, sim, clock } = await startLab();
    sim.guest(9000).extraInterfaces = [{ name: 'docker0', addresses: ['172.17.0.1/16', 'fe80::1/64'] }];
    sim.timings.address = sim.timings.boot + 8000;
    const { results } = await ok(TOOL, WEB);
    expect(results[0].addresses).toEqual([expect.stringMatching(/^192\.0\.2\./), '172.17.0.1']);
    expect(clock.now() - sim.guest(100).boot.at).toBeGreaterThanOrEqual(11_000);
  });

  test('a late agent is waited for, and the script runs once', async () => {
    const lab = await startLab();
    lab.sim.timings.boot = 100_000;
    const { status, handle } = await lab.ok(TOOL, { ...WEB, timeout: 45, run: 'echo hi' });
    expect(status).toBe('running');
    expect((await lab.ok('pve_wait', { handle, timeout: 600 })).results).toMatchObject([{ stdout: 'hi\n' }]);
    expect(commandsIn(lab, 100)).toEqual(['cloud-init status', 'sh -c echo hi']);
  });

  test('disabled guest-exec fails at once', async () => {
    const { error, sim } = await startLab();
    sim.guest(9000).agent.execDisabled = true;
    expect(await error(TOOL, { ...WEB, timeout: 20, run: 'id' })).toMatch(
      /step run: guest-exec is disabled[^]*was removed/,
    );
  });

  test('a guest without an agent is running but unverified, and cannot honour run', { tags: 'slow' }, async () => {
    const { call, error, sim } = await startLab();
    sim.guest(9000).agent.installed = false;
    const { data, text } = await call(TOOL, WEB);
    expect(data.results).toMatchObject([{ status: 'done', state: 'running', verified: false, addresses: [] }]);
    expect(text).toMatch(/unverified: its guest agent did not answer/);
    expect(await error(TOOL, { ...WEB, name: 'web-c', run: 'id' })).toMatch(/step agent: run cannot be honoured/);
  });

  test('a NIC that gets no address is unverified', async () => {
    const { ok, sim } = await startLab();
    sim.timings.address = 1e9;
    expect((await ok(TOOL, WEB)).results).toMatchObject([
      { verified: false, unverified: expect.stringMatching(/no address/) },
    ]);
  });

  test.each([
    [
      { exitCode: 0, stdout: 'status: done\n' },
      { cloud_init: 'done', verified: true },
    ],
    [
      { exitCode: 2, stdout: 'status: done\n' },
      { cloud_init: 'degraded', verified: true },
    ],
    [
      { exitCode: 0, stdout: 'status: disabled\n' },
      { cloud_init: 'disabled', verified: false },
    ],
    [
      { exitCode: 0, stdout: 'status: not run\n' },
      { cloud_init: 'not run', verified: false },
    ],
    [{ exitCode: 127 }, { cloud_init: 'absent', verified: false }],
  ])('cloud-init that ends with %j', async (ending, expected) => {
    const lab = await startLab();
    const answers = [{ stdout: 'status: not started\n' }, { stdout: 'status: running\n', exitCode: 2 }];
    lab.sim.guest(9000).programs['cloud-init'] = () => answers.shift() ?? ending;
    expect((await lab.ok(TOOL, { ...WEB, run: 'true' })).results).toMatchObject([expected]);
    expect(commandsIn(lab, 100).indexOf('sh -c true')).toBeGreaterThanOrEqual(3);
  });

  test('a script that exits non-zero is reported, and its guest kept', async () => {
    const { call, sim } = await startLab();
    const { data, text } = await call(TOOL, { ...WEB, run: 'echo broke >&2; exit 3' });
    expect(data).toMatchObject({ status: 'done', results: [{ exit_code: 3, stderr: 'broke\n' }] });
    expect(text).toMatch(/exit_code 3[^]*broke[^]*run did not exit 0 in web-b/);
    expect(sim.guest(100).state).toBe('running');
  });
});

describe('policy', () => {
  test('PVE_DENY=exec provisions without run, and says what it did not check', async () => {
    const { ok, error, writes } = await startLab({ env: { PVE_DENY: 'exec' } });
    expect(await error(TOOL, { ...WEB, run: 'id' })).toMatch(/^denied: .*PVE_DENY/);
    expect(writes()).toEqual([]);
    expect((await ok(TOOL, { ...WEB, ssh_keys: KEYS })).results).toMatchObject([
      {
        addresses: [expect.any(String)],
        verified: false,
        unverified: expect.stringMatching(/^cloud-init was not checked.*PVE_DENY/),
      },
    ]);
    expect(writes(/agent/)).toEqual([]);
  });

  test.each(['pool:lab', 'tag:mcp', 'vmid:500-599', 'pool:lab tag:mcp vmid:500-599'])(
    'new guests land in PVE_SCOPE=%s',
    { tags: 'slow' },
    async (scope) => {
      const { ok } = await startLab({ env: { PVE_SCOPE: scope } });
      for (const [from, name] of [
        ['tpl-deb', 'a'],
        [CLOUD, 'b'],
      ])
        expect((await ok(TOOL, { ...WEB, from, name, count: 2, tags: ['web'], run: 'true' })).counts.done).toBe(2);
      expect((await ok('pve_list', { select: `${scope} tag:web` })).total).toBe(4);
    },
  );

  test('PVE_PROTECT refuses a protected template, and a protected tag', async () => {
    const { error, writes } = await startLab({ env: { PVE_PROTECT: 'vmid:9100; tag:prod' } });
    expect(await error(TOOL, { ...WEB, from: 'tpl-ct' })).toMatch(/^denied: /);
    expect(await error(TOOL, { ...WEB, tags: ['prod'] })).toMatch(/^denied: /);
    expect(writes()).toEqual([]);
  });
});

test("a clone is not given another guest's disk, and pve_configure warns of one", async () => {
  const { ok, error, writes } = await startLab();
  const scsi1 = 'local-lvm:vm-120-disk-0';
  expect(await error(TOOL, { ...WEB, config: { scsi1 } })).toMatch(/^invalid_input: config.scsi1 must be a new disk/);
  const harmless = { scsi0: 'discard=on', scsi1: 'ceph:4' };
  expect((await ok(TOOL, { ...WEB, config: harmless, dry_run: true })).warnings).toBeUndefined();
  const { warnings } = await ok('pve_configure', { vmid: '130', set: { scsi5: scsi1 }, dry_run: true });
  expect(warnings.join()).toContain('belongs to guest 120');
  expect(writes()).toEqual([]);
});

test('a gateway outside the subnet is refused if inherited, and warned of if given', async () => {
  const { ok, error, sim, writes } = await startLab();
  sim.guest(9000).config.ipconfig0 = 'ip=192.0.2.9/24,gw=192.0.2.1';
  const warningsOf = async (args: object) => (await ok(TOOL, { ...WEB, ...args, dry_run: true })).warnings ?? [];
  expect(await error(TOOL, { ...WEB, ip: '198.51.100.5/24' })).toMatch(/^conflict: .*gateway 192.0.2.1.*Give gateway/);
  expect(await warningsOf({ ip: '192.0.2.77/24' })).toEqual([]);
  expect(await warningsOf({ ip: '198.51.100.5/32' })).toEqual([]);
  expect(await warningsOf({ ip: '198.51.100.5/24', gateway: '203.0.113.1' })).toEqual([
    expect.stringContaining('outside'),
  ]);
  expect(writes()).toEqual([]);
});
