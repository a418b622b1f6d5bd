// @module-tag slow
import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl me';
const NEW = { from: '9000', name: 'fresh', node: 'oak' };
const snippet = (part: string) => `local:snippets/${part}.yml`;

async function labWith(parts: string[], options = {}) {
  const lab = await startLab(options);
  lab.sim.storage('local').content.push('snippets');
  for (const part of parts) lab.sim.addVolume({ volid: snippet(part) });
  const { config } = lab.sim.guest(9000);
  config.cicustom = parts.map((part) => `${part}=${snippet(part)}`).join(',');
  return { ...lab, config };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('provision refuses what a snippet overrides, names the snippet, and its remedy works', async () => {
    const { error, ok, sim, writes } = await labWith(['user', 'network'], { version });
    expect(await error('pve_provision', { ...NEW, user: 'ops', ssh_keys: [KEY] })).toMatch(
      /^invalid_input: user, ssh_keys would have no effect.*local:snippets\/user\.yml.*"cicustom":"user="/,
    );
    expect(await error('pve_provision', { ...NEW, ip: '192.0.2.50/24', dry_run: true })).toMatch(
      /ip would have no effect.*snippets\/network\.yml/,
    );
    expect(await error('pve_provision', { ...NEW, config: { cipassword: 'pw', nameserver: '192.0.2.1' } })).toMatch(
      /config\.cipassword, config\.nameserver would have no effect.*"user=,network="/,
    );
    expect(writes()).toEqual([]);

    const { results, warnings } = await ok('pve_provision', { ...NEW, user: 'ops', config: { cicustom: 'user=' } });
    expect(sim.guest(results[0].vmid).config).toMatchObject({
      ciuser: 'ops',
      cicustom: `network=${snippet('network')}`,
    });
    expect(warnings).toBeUndefined();
  });
});

test('a snippet that comes with the call overrides too, also for an image', async () => {
  const { error, sim } = await labWith([]);
  sim.addVolume({ volid: 'local:import/cloud.qcow2' });
  for (const from of ['9000', 'local:import/cloud.qcow2']) {
    const call = { ...NEW, from, ssh_keys: [KEY], config: { cicustom: `user=${snippet('user')}` } };
    expect(await error('pve_provision', call)).toMatch(/ssh_keys would have no effect/);
  }
});

test('vendor and meta snippets override nothing in a new Linux guest; on Windows, meta holds the keys', async () => {
  const { ok, error, config } = await labWith(['vendor', 'meta']);
  const call = { ...NEW, user: 'ops', ssh_keys: [KEY], ip: '192.0.2.50/24', dry_run: true };
  expect((await ok('pve_provision', call)).warnings).toBeUndefined();
  config.ostype = 'win11';
  expect(await error('pve_provision', call)).toMatch(/: ssh_keys would have no effect.*snippets\/meta\.yml/);
});

test("an address that a snippet overrides is neither refused as the template's nor waited for", async () => {
  const { ok, config } = await labWith(['network']);
  config.ipconfig0 = 'ip=192.0.2.50/24';
  const { plan } = await ok('pve_provision', { ...NEW, count: 2, dry_run: true });
  expect(plan.filter(({ action }: { action: string }) => action.startsWith('start'))).toHaveLength(2);
});

test('each tool that names a VM says once that a user snippet decides its host name', async () => {
  const { ok, config } = await labWith(['user']);
  const { cicustom } = config;
  for (const [tool, args] of [
    ['pve_provision', { ...NEW, count: 2 }],
    ['pve_clone', { vmid: '9000', name: 'copy' }],
    ['pve_configure', { vmid: '9000', set: { name: 'renamed' } }],
    ['pve_create_guest', { type: 'vm', name: 'made', config: { ide2: 'local-lvm:cloudinit', cicustom } }],
  ] as const) {
    const { warnings } = await ok(tool, { ...args, dry_run: true });
    expect(warnings, tool).toEqual([expect.stringMatching(/not become the host name.*snippets\/user\.yml/)]);
  }
});

test('pve_configure tells of a removal without effect, of what a new snippet hides, and of a fixed instance id', async () => {
  const { ok, sim } = await startLab();
  const drive = { ide2: 'local-lvm:vm-300-cloudinit,media=cdrom' };
  const { config } = sim.addGuest({ vmid: 300, name: 'mine', node: 'oak', config: { ...drive, ciuser: 'old' } });
  const warningsOf = async (args: object) =>
    (await ok('pve_configure', { vmid: 300, dry_run: true, ...args })).warnings;
  expect(await warningsOf({ set: { cicustom: `user=${snippet('user')}` } })).toEqual([
    expect.stringMatching(/ciuser will no longer have an effect.*user\.yml/),
  ]);
  config.cicustom = `user=${snippet('user')}`;
  expect(await warningsOf({ unset: ['ciuser'] })).toEqual([expect.stringMatching(/removing ciuser has no effect/)]);
  expect(await warningsOf({ set: { cores: 3 } })).toBeUndefined();
  config.cicustom = `meta=${snippet('meta')}`;
  expect(await warningsOf({ set: { ciuser: 'new' } })).toEqual([expect.stringMatching(/not apply ciuser.*meta\.yml/)]);
});

test('provision passes over the nodes that lack a snippet, and says so if it cannot see them', async () => {
  const { ok, error, connect, sim } = await labWith(['vendor']);
  const spread = { from: '9000', name: 'fresh', count: 2 };
  expect(await error('pve_provision', { ...NEW, node: 'elm' })).toMatch(/vendor\.yml.*does not exist on elm/);

  const roles = ['PVEVMAdmin', 'PVEDatastoreUser', 'PVESDNUser', 'PVEAuditor'];
  const weak = await connect({ env: tokenEnv(sim, { '/': roles }) });
  expect((await weak.ok('pve_provision', { ...NEW, dry_run: true })).warnings).toBeUndefined();
  expect((await weak.ok('pve_provision', { ...NEW, node: 'elm', dry_run: true })).warnings).toContainEqual(
    expect.stringMatching(/vendor\.yml.*hidden without Datastore\.Allocate/),
  );

  expect((await ok('pve_provision', spread)).results).toMatchObject([
    { status: 'done', node: 'oak' },
    { status: 'done', node: 'oak' },
  ]);
});

test('a VM does not start on a node that lacks its snippet', async () => {
  const { error, sim } = await labWith(['user']);
  const config = { ide2: 'local-lvm:vm-300-cloudinit,media=cdrom', cicustom: `user=${snippet('user')}` };
  sim.addGuest({ vmid: 300, name: 'mine', node: 'elm', config });
  expect(await error('pve_power', { vmid: 300, action: 'start' })).toContain(`'${snippet('user')}' does not exist`);
});
