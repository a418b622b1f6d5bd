import { expect, test, vi } from 'vitest';
import { spawnServer } from '../support/binary.ts';
import { checkedSimulator, envFor, scratchFolder, withShortTasks } from '../support/lab.ts';
import { LONG_TIMEOUT } from './peers/programs.ts';
import { type Package, startThrowawayNode } from './peers/throwaway-node.ts';

const CALL = { node: 'oak', upgrade: true, reboot: 'never' };
const PROXMOX = { name: 'proxmox-ve', version: '8.4.0' };
const BEFORE = ['proxmox-ve 8.4.0 installed', 'tool 1 installed'];
const AFTER = ['proxmox-ve 8.4.0 installed', 'tool 2 installed'];
/** Holds dpkg in the middle of the upgrade, until the test makes the file `go`. */
const HOLD = 'echo ran >>/tmp/configuring; until [ -f /tmp/go ]; do sleep 0.1; done';

const tool = (version: string, more?: Partial<Package>): Package => ({
  name: 'tool',
  version,
  files: { '/etc/tool.conf': `default ${version}\n`, '/etc/untouched.conf': `default ${version}\n` },
  ...more,
});

/** The API is simulated. SSH leads to real apt and dpkg, whose lists offer `offered`. */
async function start(...offered: Package[]) {
  const node = await startThrowawayNode();
  node.install(PROXMOX, tool('1'));
  node.publish(...offered);
  node.sh('apt-get update');
  const sim = withShortTasks(await checkedSimulator({ estate: 'homelab' }));
  const env = { ...envFor(sim, scratchFolder()), ...node.sshd.env };

  async function connect() {
    const server = await spawnServer(env);
    const begin = async () => {
      const { status, confirm } = await server.ok('pve_maintain', CALL);
      expect(status).toBe('needs_confirmation');
      return server.ok('pve_maintain', { ...CALL, confirm, timeout: 0 });
    };
    const end = async (begun: { status: string; handle?: string }) => {
      let result = begun;
      while (result.status === 'running') result = await server.ok('pve_wait', { handle: begun.handle });
      return result;
    };
    const awaitProgress = ({ handle }: { handle: string }, text: RegExp) =>
      vi.waitFor(
        async () => expect(JSON.stringify(await server.ok('pve_wait', { handle, timeout: 0 }))).toMatch(text),
        { ...LONG_TIMEOUT, interval: 200 },
      );
    return { ...server, begin, end, awaitProgress, maintain: async () => end(await begin()) };
  }

  const isConfiguring = () => vi.waitFor(() => expect(node.has('tmp/configuring')).toBe(true), LONG_TIMEOUT);
  return { node, connect, isConfiguring, ...(await connect()) };
}

const upgraded = (count: number) => ({ status: 'done', nodes: [{ node: 'oak', status: 'done', upgraded: count }] });

test('an upgrade installs new dependencies, and keeps and names a changed config file', async () => {
  const { node, maintain } = await start(tool('2', { control: 'Depends: extra' }), { name: 'extra', version: '5' });
  node.write('etc/tool.conf', 'mine\n');
  const result = await maintain();
  expect(result).toMatchObject(upgraded(2));
  expect(result).toMatchObject({ nodes: [{ kept_configs: ['/etc/tool.conf'] }] });
  expect(node.versions()).toEqual(['extra 5 installed', ...AFTER]);
  expect(['etc/tool.conf', 'etc/tool.conf.dpkg-dist', 'etc/untouched.conf'].map(node.read)).toEqual([
    'mine\n',
    'default 2\n',
    'default 2\n',
  ]);
  expect(node.sh('cat /var/lib/pve-mcp/upgrades/latest/log')).toContain('Setting up tool (2)');
});

test("it names whoever holds dpkg's lock, and goes on once that is free", async () => {
  const { node, begin, end, awaitProgress, isConfiguring } = await start(tool('2'), {
    name: 'other',
    version: '1',
    postinst: HOLD,
  });
  node.sh('apt-get -y install other >/dev/null 2>&1 &');
  await isConfiguring();
  const begun = await begin();
  await awaitProgress(begun, /lock on oak, which process \d+ \(apt-get\) holds/);
  expect(node.versions()).toContain('tool 1 installed');
  node.write('tmp/go', '');
  expect(await end(begun)).toMatchObject(upgraded(1));
  expect(node.versions()).toEqual(['other 1 installed', ...AFTER]);
});

test('it goes on when every connection is dropped in the middle of dpkg', async () => {
  const { node, begin, end, isConfiguring } = await start(tool('2', { postinst: HOLD }));
  // The start's own connection stays open, so that it is the one that drops.
  node.write('local/bin/setsid', '#!/bin/sh\n/usr/bin/setsid "$@"; until [ -f /tmp/go ]; do sleep 0.1; done\n', 0o755);
  const begun = await begin();
  await isConfiguring();
  node.sshd.cut();
  node.write('tmp/go', '');
  expect(await end(begun)).toMatchObject(upgraded(1));
  expect(node.versions()).toEqual(AFTER);
  expect(node.read('tmp/configuring')).toBe('ran\n');
});

test("it outlives the server, and the next server's call attaches to it", async () => {
  const { node, begin, kill, connect, isConfiguring } = await start(tool('2', { postinst: HOLD }));
  await begin();
  await isConfiguring();
  await kill();
  node.sshd.cut();
  const next = await connect();
  const begun = await next.begin();
  const runs = (type: string) => node.sh(`find /var/lib/pve-mcp/upgrades -mindepth 1 -type ${type} ! -name latest`);
  await vi.waitFor(() => expect(runs('l')).toContain(begun.handle), LONG_TIMEOUT);
  node.write('tmp/go', '');
  expect(await next.end(begun)).toMatchObject(upgraded(1));
  expect(runs('d').trim().split('\n')).toHaveLength(1);
  expect(node.versions()).toEqual(AFTER);
});

test("a failure has apt's own words, and the next call names the unfinished package", async () => {
  const { maintain } = await start(tool('2', { postinst: 'echo "no room for the image" >&2; exit 1' }));
  await expect(maintain()).rejects.toThrow(/failed: .*no room for the image.*dpkg: error processing package tool/);
  await expect(maintain()).rejects.toThrow(/conflict: .*not finished tool\. Run dpkg --configure -a/);
});

const REFUSED = [
  ['remove proxmox-ve', tool('3', { control: 'Conflicts: proxmox-ve' })],
  ['cross a major version', { ...PROXMOX, version: '9.0.0' }],
] as const;

test.each(REFUSED)('the plan refuses to %s', async (objection, offered) => {
  const { node, ok } = await start(offered);
  await expect(ok('pve_maintain', CALL)).rejects.toThrow(`would ${objection}`);
  expect([node.versions(), node.has('var/lib/pve-mcp')]).toEqual([BEFORE, false]);
});

test.each(REFUSED)('the node refuses to %s when only its refreshed lists show that', async (objection, offered) => {
  const { node, maintain } = await start(tool('2'));
  node.publish(offered);
  await expect(maintain()).rejects.toThrow(`nothing was installed on oak: the upgrade would ${objection}`);
  expect(node.versions()).toEqual(BEFORE);
});
