import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { parseChecklist, parseConfigs, parseProbes, parseSnapshotVolumes } from '../../src/pve/node-commands/output.ts';
import { fixedRequest } from '../../src/pve/node-commands/requests.ts';
import { parseUpgrade } from '../../src/pve/node-commands/upgrade-output.ts';
import { runSsh } from '../../src/pve/ssh.ts';
import type { FixedCommand } from '../../src/pve/ssh-request.ts';
import { installed, LONG_TIMEOUT } from './peers/programs.ts';
import { startThrowawayNode } from './peers/throwaway-node.ts';

/** The scripts by themselves, in cases that no tool can bring about on purpose. upgrade.test.ts has the whole path. */
async function start() {
  const node = await startThrowawayNode();
  const { env } = node.sshd;
  vi.stubEnv('PATH', env.PATH);
  onTestFinished(() => void vi.unstubAllEnvs());
  const port = Number(env.PVE_NODE_HOSTS.split(':').at(-1));
  const login = { user: env.PVE_SSH_USER, host: '127.0.0.1', port, knownHosts: env.PVE_SSH_KNOWN_HOSTS };
  const settings = { user: login.user, key: env.PVE_SSH_KEY, nodeHosts: new Map() };
  const how = { settings, login, clock: systemClock, signal: new AbortController().signal };
  const run = async (command: FixedCommand) => {
    const { exitCode, stdout, stderr } = await runSsh(fixedRequest('elm', command), how);
    expect(exitCode, stderr.toString()).toBe(0);
    return stdout.toString();
  };
  const upgrade = async (command: FixedCommand) => parseUpgrade(await run(command));
  const ended = (id: string) =>
    vi.waitFor(
      async () => {
        const status = await upgrade({ name: 'upgrade-status', run: id });
        expect(status?.state).not.toBe('running');
        return status;
      },
      { ...LONG_TIMEOUT, interval: 300 },
    );
  return { ...node, run, upgrade, ended };
}

const HELD = 'echo $PPID >>/tmp/configuring; until [ -f /tmp/go ]; do sleep 0.1; done';

test('the check reports changes and objections, and leaves every file as it was', async () => {
  const node = await start();
  node.install({ name: 'proxmox-ve', version: '8.4.0' }, { name: 'base-files', version: '12.4+deb12u5' });
  node.publish(
    { name: 'base-files', version: '13.8', control: 'Depends: fresh' },
    { name: 'fresh', version: '1:2~a', control: 'Conflicts: proxmox-ve' },
  );
  node.sh('apt-get update');
  const files = () => node.sh(String.raw`find /etc /var -printf '%p %T@\n'`);
  const before = files();
  expect(await node.upgrade({ name: 'upgrade-status', run: 'a' })).toMatchObject({ state: 'none' });
  expect(await node.upgrade({ name: 'check-upgrade' })).toMatchObject({
    changes: [
      { name: 'base-files', from: '12.4+deb12u5', to: '13.8' },
      { name: 'fresh', from: undefined, to: '1:2~a' },
      { name: 'proxmox-ve', from: '8.4.0', to: undefined },
    ],
    objections: [expect.stringContaining('remove proxmox-ve'), expect.stringContaining('base-files from 12.4')],
  });
  expect(files()).toBe(before);
});

test('starts under any name attach to the running upgrade, and a finished one is not run again', async () => {
  const node = await start();
  node.install({ name: 'tool', version: '1' });
  node.publish({ name: 'tool', version: '2', postinst: HELD });
  const started = await Promise.all(['a', 'a', 'b'].map((run) => node.upgrade({ name: 'start-upgrade', run })));
  expect(new Set(started.map((each) => `${each?.state} ${each?.run}`)).size).toBe(1);
  await vi.waitFor(() => expect(node.has('tmp/configuring')).toBe(true), LONG_TIMEOUT);
  expect(await node.upgrade({ name: 'check-upgrade' })).toMatchObject({ state: 'running', objections: [] });
  node.write('tmp/go', '');
  const done = { state: 'done', changes: [{ name: 'tool', from: '1', to: '2' }] };
  for (const id of ['a', 'b']) expect(await node.ended(id)).toMatchObject(done);
  node.publish({ name: 'tool', version: '3' });
  expect(await node.upgrade({ name: 'start-upgrade', run: 'a' })).toMatchObject(done);
  expect(node.versions()).toEqual(['tool 2 installed']);
});

test('an upgrade that is killed is reported so, and the next names the interrupted dpkg', async () => {
  const node = await start();
  node.install({ name: 'tool', version: '1' });
  // The script ends its own process group, which is the upgrade's.
  node.publish({ name: 'tool', version: '2', postinst: 'kill -KILL 0' });
  await node.upgrade({ name: 'start-upgrade', run: 'a' });
  expect(await node.ended('a')).toMatchObject({ state: 'died' });
  const objections = [expect.stringMatching(/interrupted, and has not finished tool. Run dpkg --configure -a/)];
  expect(await node.upgrade({ name: 'check-upgrade' })).toMatchObject({ objections });
  await node.upgrade({ name: 'start-upgrade', run: 'b' });
  expect(await node.ended('b')).toMatchObject({ state: 'refused', objections });
});

test('a daemon that a package starts does not keep the upgrade running', async () => {
  const node = await start();
  node.install({ name: 'tool', version: '1' });
  node.publish({ name: 'tool', version: '2', postinst: 'sleep 600 &' });
  await node.upgrade({ name: 'start-upgrade', run: 'a' });
  expect(await node.ended('a')).toMatchObject({ state: 'done' });
});

test.each([
  ['remove proxmox-ve', { name: 'tool', version: '3', control: 'Conflicts: proxmox-ve' }],
  ['cross a major version', { name: 'proxmox-ve', version: '9.0.0' }],
])('lists that change after the check still cannot %s', async (objection, late) => {
  const node = await start();
  node.install({ name: 'proxmox-ve', version: '8.4.0' }, { name: 'tool', version: '1' });
  node.publish(late);
  node.sh('mv /repo/Packages.gz /repo/late');
  node.publish({ name: 'tool', version: '2' });
  const refresh = 'cp /repo/late /repo/Packages.gz; /usr/bin/apt-get update';
  node.write('local/bin/apt-get', `#!/bin/sh\n[ "$2" != -y ] || { ${refresh}; }\nexec /usr/bin/apt-get "$@"\n`, 0o755);
  await node.upgrade({ name: 'start-upgrade', run: 'a' });
  expect(await node.ended('a')).toMatchObject({ state: 'refused', objections: [expect.stringContaining(objection)] });
  expect(node.versions()).toEqual(['proxmox-ve 8.4.0 installed', 'tool 1 installed']);
});

test('a config is read without its secrets, and moved only from an offline node to a free place', async () => {
  const node = await start();
  const config =
    '#root password\nname: db\ncipassword: x\nscsi0: ceph:vm-100-disk-0\n\n[PENDING]\nscsi1: a:b\n\n[old]\ncipassword: y\nide2: a:iso/c,media=cdrom\nname: was\nvmstate: local:state';
  const members = (online: number) =>
    node.write('etc/pve/.members', `"oak": { "id": 1, "online": ${online}},\n"oak2": { "id": 2, "online": 1}\n`);
  const file = (owner: string, vmid: number) => `etc/pve/nodes/${owner}/qemu-server/${vmid}.conf`;
  const move = (vmid: number) => node.run({ name: 'move-config', guest: { vmid, type: 'vm', node: 'oak' } });
  node.write(file('oak', 100), config);
  node.write(file('oak', 101), 'name: ours');
  node.write(file('elm', 101), 'name: theirs');
  const output = await node.run({ name: 'read-configs', of: 'oak' });
  expect(output).not.toContain('password');
  expect([...(parseSnapshotVolumes(output).get(100) ?? [])]).toEqual([['old', ['local:state']]]);
  expect([...parseConfigs(output)]).toEqual([
    [100, { name: 'db', scsi0: 'ceph:vm-100-disk-0' }],
    [101, { name: 'ours' }],
  ]);
  members(1);
  expect(await move(100)).toBe('state online\n');
  members(0);
  expect([await move(100), await move(100), await move(101), await move(102)].join('')).toBe(
    'state moved\nstate moved\nstate taken\nstate missing\n',
  );
  expect([file('elm', 100), file('elm', 101), file('oak', 101)].map(node.read)).toEqual([
    config,
    'name: theirs',
    'name: ours',
  ]);
  expect(node.has(file('oak', 100))).toBe(false);
});

test('a probe tells an answer, silence and a missing route apart, and finds a host that drops everything', async () => {
  installed('/usr/bin/ping', 'apt-get install iputils-ping');
  const node = await start();
  // The far end answers ARP for .3, but has no route for any other reply.
  node.sh(`set -e; unshare -n sleep 600 >/dev/null 2>&1 & far=$!
    until [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.05; done
    ip link add near type veth peer name far netns $far; ip address add 192.0.2.1/24 dev near; ip link set near up
    nsenter -t $far -n sh -ec 'ip link set lo up; ip link set far up; ip address add 192.0.2.2/24 dev far
      ip address add 192.0.2.3/24 dev far; for protocol in 1 6; do ip rule add from 192.0.2.3 ipproto $protocol blackhole; done'`);
  const addresses = ['192.0.2.2', '192.0.2.3', '192.0.2.4', '198.51.100.1'];
  expect(parseProbes(await node.run({ name: 'probe', addresses }), addresses)).toMatchObject([
    { verdict: 'answers', detail: 'a ping' },
    { verdict: 'answers', detail: 'ARP' },
    { verdict: 'silent' },
    { verdict: 'unknown', detail: expect.stringContaining('unreachable') },
  ]);
});

test('ha-manager and pve8to9 get their arguments', async () => {
  const node = await start();
  node.write('local/bin/ha-manager', '#!/bin/sh\necho "$@"\n', 0o755);
  node.write('local/bin/pve8to9', '#!/bin/sh\nprintf "FAIL: old\\n= SUMMARY =\\nTOTAL: 1\\nPASSED: $#\\n"\n', 0o755);
  expect(await node.run({ name: 'ha-maintenance', of: 'oak', enable: false })).toBe(
    'crm-command node-maintenance disable oak\n',
  );
  expect(parseChecklist(await node.run({ name: 'pve8to9' }))).toEqual({
    findings: [{ level: 'failure', text: 'old' }],
    passed: 0,
  });
});
