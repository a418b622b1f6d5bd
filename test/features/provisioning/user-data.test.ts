// @module-tag slow
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { verify } from 'unixcrypt';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { cidataIsos, filesOf, KEY } from '../../support/cidata.ts';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const SECRET = 'correct-horse-battery';
const TEXT = `#cloud-config\nwrite_files:\n  - path: /etc/motd\n    content: ${SECRET}\n`;
const NEW = { from: '9000', name: 'fresh', node: 'oak', user_data: TEXT };
const NO_AGENT = { ...NEW, config: { agent: 0 } };
const EMPTY_DRIVE = 'none,media=cdrom,serial=pve-mcp-cidata';

/** What each guest's disc held when cloud-init was asked. */
function watchDiscs({ sim }: Lab) {
  const discs = new Map<string, Record<string, string>>();
  sim.guest(9000).programs['cloud-init'] = () => {
    for (const { name, bytes } of cidataIsos(sim)) if (bytes) discs.set(name, filesOf(bytes));
    return { stdout: 'status: done' };
  };
  return () =>
    [...discs]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([, files]) => ({
        files,
        user: parse(files['user-data'] ?? ''),
        meta: parse(files['meta-data'] ?? ''),
        network: parse(files['network-config'] ?? '').config,
      }));
}

function storedText({ stateDir }: Lab) {
  const files = readdirSync(stateDir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8')).join('\n');
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('user data is merged with the parameters, and its ISO is gone afterwards', async () => {
    const lab = await startLab({ version, env: { PVE_DENY: 'destroy,admin' } });
    const discs = watchDiscs(lab);
    const call = { ...NEW, user: 'ops', ssh_keys: [KEY], ip: '192.0.2.50/24', gateway: '192.0.2.1' };
    const plan = await lab.call('pve_provision', { ...call, dry_run: true });
    expect(plan.text).toMatch(/upload the user_data.*\n.*in ide2[^]*eject the ISO from fresh \(100\), and delete it/);
    const { results, warnings } = await lab.ok('pve_provision', call);
    expect(warnings).toBeUndefined();
    expect(results[0]).toMatchObject({ verified: true, cloud_init: 'done', addresses: ['192.0.2.50'] });

    const { config } = lab.sim.guest(100);
    expect(discs()[0]?.user).toEqual({
      hostname: 'fresh',
      fqdn: 'fresh',
      manage_etc_hosts: true,
      user: { name: 'ops' },
      ssh_authorized_keys: [KEY],
      package_upgrade: true,
      write_files: [{ path: '/etc/motd', content: SECRET }],
    });
    expect(discs()[0]?.network).toEqual([
      {
        type: 'physical',
        name: 'eth0',
        mac_address: /=([\w:]{17})/.exec(String(config.net0))?.[1]?.toLowerCase(),
        subnets: [{ type: 'static', address: '192.0.2.50/24', gateway: '192.0.2.1' }],
      },
      { type: 'nameserver', address: ['192.0.2.1'], search: ['example.com'] },
    ]);
    expect(config.ide2).toBe(EMPTY_DRIVE);
    expect(JSON.stringify(config)).not.toContain('cloudinit');
    expect(cidataIsos(lab.sim)).toEqual([]);
    expect(plan.text + storedText(lab) + lab.echoed.join()).not.toContain(SECRET);
  });
});

test('each of several guests gets its own disc, on its own node', async () => {
  const lab = await startLab();
  const discs = watchDiscs(lab);
  await lab.ok('pve_provision', { ...NEW, node: 'oak,elm', count: 2, ip: '192.0.2.50/24' });
  expect(discs().map(({ user, network }) => [user.hostname, network[0].subnets[0].address])).toEqual([
    ['fresh-1', '192.0.2.50/24'],
    ['fresh-2', '192.0.2.51/24'],
  ]);
  expect(new Set(discs().map(({ meta }) => meta['instance-id'])).size).toBe(2);
  expect(cidataIsos(lab.sim)).toEqual([]);
});

test("the template's settings, further NICs and IPv6 reach the disc, and its hidden password is told", async () => {
  const lab = await startLab();
  const discs = watchDiscs(lab);
  Object.assign(lab.sim.guest(9000).config, {
    ciuser: 'admin',
    cipassword: '$5$hash',
    sshkeys: encodeURIComponent(`${KEY}\n`),
    nameserver: '192.0.2.53 2001:db8::53',
    searchdomain: 'lab.example',
    ciupgrade: 0,
    net1: 'virtio=02:00:00:00:90:01,bridge=vmbr0',
    ipconfig1: 'ip6=auto',
  });
  const user_data = 'ssh_authorized_keys: [other]\nusers:\n- {name: admin, shell: /bin/zsh}';
  const { warnings } = await lab.ok('pve_provision', { ...NEW, user_data, config: { ipconfig0: 'ip6=dhcp' } });
  expect(warnings).toEqual([expect.stringMatching(/template's cipassword will have no effect/)]);
  const [{ user, meta, network } = expect.unreachable()] = discs();
  expect(user).toMatchObject({ fqdn: 'fresh.lab.example', user: { name: 'admin', shell: '/bin/zsh' } });
  expect([user.ssh_authorized_keys, meta['public-keys'], user.package_upgrade]).toEqual([['other'], [KEY], undefined]);
  expect(network).toMatchObject([
    { name: 'eth0', subnets: [{ type: 'dhcp4' }, { type: 'dhcp6' }] },
    { name: 'eth1', subnets: [{ type: 'ipv6_slaac' }] },
    { address: ['192.0.2.53', '2001:db8::53'], search: ['lab.example'] },
  ]);
});

test('a cloud image, and a template without a cloud-init drive, take user data too', async () => {
  const { ok, sim } = await startLab();
  delete sim.guest(9000).config.ide2;
  delete sim.guest(9000).config.ipconfig0;
  const call = { ...NEW, user: 'ops' };
  expect((await ok('pve_provision', call)).warnings).toBeUndefined();
  expect(sim.guest(100).config).toMatchObject({ scsi1: EMPTY_DRIVE, ipconfig0: 'ip=dhcp' });
  const { warnings } = await ok('pve_provision', { ...call, name: 'b', from: 'debian-12-genericcloud-amd64.qcow2' });
  expect(String(warnings)).not.toContain('Nobody can log in');
  expect(sim.guest(101).config.ide2).toBe(EMPTY_DRIVE);
  expect(cidataIsos(sim)).toEqual([]);
});

test('what cannot work is refused before anything is made', async () => {
  const { error, sim, writes } = await startLab();
  for (const [args, why] of [
    [{ user_data: 'packages:\n\t- git' }, /line 2, it has a tab/],
    [{ from: '9100' }, /only to VMs/],
    [{ config: { ostype: 'win11' } }, /is Windows/],
    [{ user: 'ops', user_data: 'user: other' }, /user would have no effect/],
    [{ ssh_keys: [KEY], user_data: 'users: [{name: a}]' }, /ssh_keys would have no effect.*"- default"/],
    [{ config: { cipassword: 'pw' }, user_data: 'password: x' }, /cipassword would have no effect/],
    [{ config: { cipassword: 'ü'.repeat(32) } }, /63 bytes.*openssl passwd -6/],
    [{ count: 2, user_data: 'hostname: one' }, /same host name/],
    [{ user_data: 'vendor_data: {enabled: false}' }, /restricts vendor_data/],
  ] as const)
    expect(await error('pve_provision', { ...NEW, ...args })).toMatch(why);
  sim.storage('local').content.push('snippets');
  sim.addVolume({ volid: 'local:snippets/v.yml' });
  sim.guest(9000).config.cicustom = 'vendor=local:snippets/v.yml';
  expect(await error('pve_provision', NEW)).toMatch(/snippets of cicustom.*"cicustom":""/);
  for (const id of ['local', 'nas']) sim.storage(id).content = ['backup'];
  expect(await error('pve_provision', { ...NEW, config: { cicustom: '' } })).toMatch(/no storage on oak/);
  expect(writes()).toEqual([]);
});

test('without an agent the plan says what stays, and undo deletes it with the guest', async () => {
  const { ok, confirmed, sim } = await startLab();
  const { warnings } = await ok('pve_provision', { ...NO_AGENT, dry_run: true });
  expect(warnings).toEqual([expect.stringMatching(/will stay on nas.*in ide2, since the guest agent is not enabled/)]);
  const { results, change } = await ok('pve_provision', NO_AGENT);
  expect(sim.guest(100).config.ide2).toContain(results[0].user_data_iso);
  expect(cidataIsos(sim)).toHaveLength(1);
  expect((await confirmed('pve_undo', { change })).data.status).toBe('done');
  expect(cidataIsos(sim)).toEqual([]);
});

test('an ISO that may not be deleted is ejected, and a later pve_destroy finds it', async () => {
  const { connect, confirmed, sim } = await startLab();
  const acl = { '/': ['PVEVMAdmin', 'PVEAuditor', 'PVESDNUser', 'PVEDatastoreUser', 'Datastore.AllocateTemplate'] };
  const limited = await connect({ env: tokenEnv(sim, acl) });
  const { warnings } = await limited.ok('pve_provision', { ...NEW, dry_run: true });
  expect(warnings).toEqual([
    expect.stringMatching(/ejected, but stay on local.*Datastore.Allocate on \/storage\/local/),
  ]);
  expect((await limited.ok('pve_provision', NEW)).results[0].user_data_iso).toMatch(/^local:iso\/pve-mcp-cidata-100-/);
  expect(sim.guest(100).config.ide2).toBe(EMPTY_DRIVE);
  await confirmed('pve_destroy', { vmid: 100, stop: true });
  expect(cidataIsos(sim)).toEqual([]);
});

test('an ISO that a clone shares goes only with the last of them', async () => {
  const { ok, confirmed, sim } = await startLab({ env: { PVE_DENY: 'admin' } });
  await ok('pve_provision', NO_AGENT);
  expect(String((await ok('pve_clone', { vmid: 100, name: 'copy' })).warnings)).toMatch(
    /set up from user_data.*shares/,
  );
  expect((await confirmed('pve_destroy', { vmid: 100, stop: true })).text).toMatch(/stays on oak.*another guest/);
  await ok('pve_power', { vmid: 101, action: 'start' });
  await confirmed('pve_destroy', { vmid: 101, stop: true });
  expect(cidataIsos(sim)).toEqual([]);
});

test("cloud-init's errors are reported, and the ISO follows the guest", async () => {
  const { call, sim } = await startLab();
  const answer = { exitCode: 1, stdout: 'status: error\nrunning module scripts-user failed' };
  sim.guest(9000).programs['cloud-init'] = () => answer;
  expect((await call('pve_provision', NEW)).text).toMatch(/scripts-user failed[^]*was removed/);
  expect(cidataIsos(sim)).toEqual([]);
  expect((await call('pve_provision', { ...NEW, keep_on_failure: true })).text).toMatch(/\.iso stays.*guest was kept/);
  expect(sim.guest(100).config.ide2).toContain(cidataIsos(sim)[0]?.name);

  Object.assign(answer, { exitCode: 2, stdout: 'status: done\nInvalid cloud-config provided' });
  expect((await call('pve_provision', { ...NEW, name: 'other' })).text).toMatch(/degraded[^]*Invalid cloud-config/);
  expect(cidataIsos(sim)).toHaveLength(1);
});

test('the disc has only a hash of cipassword, beside cloud-config and beside a script', async () => {
  const lab = await startLab();
  const discs = watchDiscs(lab);
  const [password, hash] = ['grüß: "dich" 🔑', `$6$salt$${'a'.repeat(86)}`];
  await lab.ok('pve_provision', { ...NEW, config: { cipassword: password } });
  await lab.ok('pve_provision', { ...NEW, name: 'b', user_data: '#!/bin/sh', config: { cipassword: password } });
  await lab.ok('pve_provision', { ...NEW, name: 'c', config: { cipassword: hash } });
  const [plain, script, hashed] = discs();
  const ofScript = parse(parse(script?.files['vendor-data'] ?? '')[1].content).password;
  expect([verify(password, plain?.user.password), verify(password, ofScript)]).toEqual([true, true]);
  expect(ofScript).not.toBe(plain?.user.password);
  expect(hashed?.user.password).toBe(hash);
  expect(JSON.stringify(discs())).not.toContain('dich');
});

test.each([
  [1, 'status: error'],
  [2, 'status: done'],
  [1, 'Traceback'],
])('what cloud-init quotes is neither shown nor stored (exit %i, %s)', async (exitCode, status) => {
  const lab = await startLab();
  const encoded = Buffer.from('licence Wombat77').toString('base64');
  const user_data = `runcmd:\n- join ${SECRET} 'Zq!7#x'\n- Quokkafeathers\nwrite_files:\n- {path: /a, encoding: b64, content: ${encoded}}`;
  const said = `runcmd.0: 'join ${SECRET} Zq!7#x\\nQuokkafea ... ' is not of type 'array', b'Wombat77'. Exit code: 1`;
  lab.sim.guest(9000).programs['cloud-init'] = () => ({ exitCode, stdout: `${status}\n${said}` });
  const { text, data } = await lab.call('pve_provision', { ...NEW, user_data });
  expect(text).toMatch(/runcmd.0: '\[redacted\].* is not of type 'array'.*Exit code: 1/);
  expect(text + JSON.stringify(data) + storedText(lab) + lab.echoed.join()).not.toMatch(/horse|Zq!|Quokka|Wombat/);
});

test('PVE_DENY=exec refuses user data, with or without an agent', async () => {
  const { error, ok, writes } = await startLab({ env: { PVE_DENY: 'exec' } });
  const image = { ...NEW, from: 'debian-12-genericcloud-amd64.qcow2' };
  for (const call of [NEW, NO_AGENT, image, { ...NEW, dry_run: true }])
    expect(await error('pve_provision', call)).toMatch(/user_data, which can run any command as root.*PVE_DENY/);
  expect(writes()).toEqual([]);
  await ok('pve_provision', { ...NEW, user_data: undefined, ssh_keys: [KEY] });
});

test('the ISO goes where there is room, and is refused before anything is made if there is none', async () => {
  const { call, error, sim, writes } = await startLab();
  const nearlyFill = (id: string) => {
    const storage = sim.storage(id);
    storage.usedBytes = storage.totalBytes - 100_000;
  };
  nearlyFill('local');
  expect((await call('pve_provision', { ...NEW, dry_run: true })).text).toMatch(/user_data .* to nas/);
  nearlyFill('nas');
  expect(await error('pve_provision', NEW)).toMatch(/free, and the ISO with user_data needs/);
  sim.node('oak').rootUsed = sim.node('oak').rootTotal;
  expect(await error('pve_provision', NEW)).toMatch(/\/var\/tmp of oak.*or connect to another node\./);
  expect(writes()).toEqual([]);
});

test('later calls say that ci* and ipconfigN no longer act', async () => {
  const { ok, error, sim } = await startLab();
  await ok('pve_provision', NEW);
  const warned = async (set: object) => String((await ok('pve_configure', { vmid: 100, set, dry_run: true })).warnings);
  for (const set of [{ ciuser: 'x' }, { ipconfig0: 'ip=192.0.2.9/24' }, { name: 'renamed' }])
    expect(await warned(set)).toMatch(/no effect.*no longer act.*Do not add a cloud-init drive/);
  expect(await warned({ ide0: 'local-lvm:cloudinit' })).toMatch(/first boot again/);

  await ok('pve_power', { vmid: 100, action: 'stop' });
  await ok('pve_configure', { vmid: 100, template: true });
  const again = { from: '100', name: 'again', node: 'oak', user: 'ops' };
  expect(await error('pve_provision', again)).toMatch(/set up from user_data, so ciuser would have no effect/);
  sim.guest(100).files.set('/var/lib/cloud/data/instance-id', Buffer.from('the-old-one\n'));
  expect(await error('pve_provision', { ...again, user_data: TEXT })).toMatch(/ignored user_data.*cloud-init clean/);
  sim.guest(100).files.clear();
  await ok('pve_provision', { ...again, user_data: TEXT });
  expect(sim.guest(101).config.ide2).toBe(EMPTY_DRIVE);
});

test.each([1, 2, 3, 4, 5, 6, 7])('a job that stops after write %i is resumed by the repeated call', async (count) => {
  const lab = await startLab();
  const discs = watchDiscs(lab);
  const call = { ...NEW, user: 'ops' };
  await lab.ok('pve_provision', { ...call, dry_run: true });
  await lab.ok('pve_provision', { ...call, timeout: 0 });
  await lab.clock.during(
    (async () => {
      for (let tries = 0; tries < 600 && lab.writes().length < count; tries++) await lab.clock.sleep(100);
    })(),
  );
  await lab.stop();
  const { results } = await (await lab.connect()).ok('pve_provision', call);
  expect(results).toMatchObject([{ vmid: 100, cloud_init: 'done' }]);
  expect(discs().map(({ user }) => user.write_files[0].content)).toEqual([SECRET]);
  expect(lab.writes(/upload$/)).toHaveLength(1);
  expect(cidataIsos(lab.sim)).toEqual([]);
  expect(storedText(lab)).not.toContain(SECRET);
});
