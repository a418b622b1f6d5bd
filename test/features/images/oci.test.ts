import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readOciReference } from '../../../src/cluster/storage/oci.ts';
import { Failure } from '../../../src/core/errors.ts';
import { startLab } from '../../support/lab.ts';
import { allStored } from '../../support/state-files.ts';

const NGINX = 'docker.io/library/nginx:1.27';

test.each([
  ['nginx', 'docker.io/library/nginx:latest', 'docker.io_library_nginx_latest.tar'],
  ['nginx:1.27', NGINX, 'docker.io_library_nginx_1.27.tar'],
  ['docker://nginx:1.27', NGINX, 'docker.io_library_nginx_1.27.tar'],
  ['docker pull  Nginx:1.27', NGINX, 'docker.io_library_nginx_1.27.tar'],
  ['index.docker.io/nginx:1.27', NGINX, 'docker.io_library_nginx_1.27.tar'],
  ['team/nginx:1.27', 'docker.io/team/nginx:1.27', 'docker.io_team_nginx_1.27.tar'],
  [
    'registry.example.test:5000/app',
    'registry.example.test:5000/app:latest',
    expect.stringMatching(/app_latest__\w{8}/),
  ],
])('%s is the image %s', (typed, reference, filename) => {
  expect(readOciReference(typed)).toMatchObject({ reference, filename });
});

test('a reference reads back as itself, and no two share a file', () => {
  const owners = new Map<string, string>();
  const typed = fc.array(fc.constantFrom('a', '1', '/', ':', '_', '.', '-', 'docker.io', 'library'), { maxLength: 7 });
  fc.assert(
    fc.property(typed, (parts) => {
      const read = readOciReference(parts.join(''));
      if (read instanceof Failure) return;
      expect(readOciReference(read.reference)).toEqual(read);
      expect(owners.get(read.filename) ?? read.reference).toBe(read.reference);
      owners.set(read.filename, read.reference);
    }),
    { numRuns: 3000 },
  );
});

describe('pve_download', () => {
  test('pulls a version once, and never passes an old latest off as new', async () => {
    const { ok, error, writes } = await startLab({ version: 9 });
    const image = 'local:vztmpl/docker.io_library_nginx_1.27.tar';
    expect(await ok('pve_download', { oci: 'nginx:1.27', node: 'oak' })).toMatchObject({ status: 'done', image });
    expect(await ok('pve_download', { oci: `docker://${NGINX}` })).toMatchObject({ image, node: 'oak', already: true });
    expect((await ok('pve_download', { oci: 'team/nginx:1.27' })).already).toBeUndefined();
    await ok('pve_download', { oci: 'nginx' });
    expect(await error('pve_download', { oci: 'nginx:latest' })).toMatch(/^conflict: .*another filename/);
    expect((await ok('pve_download', { oci: 'nginx', filename: 'fresh.tar' })).image).toBe('local:vztmpl/fresh.tar');
    expect(await error('pve_download', { oci: 'redis:7', filename: 'fresh' })).toMatch(/^conflict/);
    expect(writes()).toHaveLength(4);
  });

  test("does not take the file that Proxmox names for any registry's nginx:1.27 for Docker Hub's", async () => {
    const { ok, error, writes } = await startLab({ version: 9 });
    await ok('pve_download', { oci: 'ghcr.io/other/nginx:1.27', filename: 'nginx_1.27' });
    const create = { type: 'container', name: 'web', image: 'nginx:1.27' };
    expect(await error('pve_create_guest', create)).toMatch(/^not_found.*nginx_1\.27\.tar/);
    expect((await ok('pve_download', { oci: 'nginx:1.27' })).already).toBeUndefined();
    expect(writes()).toHaveLength(2);
  });

  test.each([
    [{ oci: `nginx@sha256:${'ab'.repeat(32)}` }, /only by its tag/],
    [{ oci: 'me:hunter22@registry.example.test/app' }, /only public/],
    [{ oci: 'https://registry.example.test/_/nginx' }, /not by a URL/],
    [{ oci: 'nginx', checksum: 'ab'.repeat(32) }, /no checksum/],
    [{ url: 'docker://nginx' }, /as oci/],
  ])('refuses %j', async (args, why) => {
    const { error, writes, stateDir } = await startLab({ version: 9 });
    const text = await error('pve_download', args);
    expect(text).toMatch(why);
    expect(text + allStored(stateDir)).not.toContain('hunter22');
    expect(writes()).toEqual([]);
  });

  test("gives the registry's reason", async () => {
    const { error, sim } = await startLab({ version: 9 });
    sim.urls.set(`docker://${NGINX}`, { error: 'reading manifest 1.27: manifest unknown' });
    expect(await error('pve_download', { oci: NGINX })).toMatch(/name and tag.*manifest unknown/s);
  });

  test('refuses on 8 and on 9.0, and finds the node that is new enough', async () => {
    const eight = await startLab({ version: 8 });
    expect(await eight.error('pve_download', { oci: 'nginx' })).toMatch(/need Proxmox VE 9\.1.*runs 8/);
    const create = { type: 'container', name: 'web', image: 'nginx:1.27' };
    expect(await eight.error('pve_create_guest', create)).toMatch(/need Proxmox VE 9\.1/);
    const { ok, error, sim } = await startLab({ version: 9 });
    for (const [name, node] of sim.nodes) if (name !== 'elm') node.apt.installed['pve-manager'] = '9.0.10';
    expect(await error('pve_download', { oci: 'nginx', node: 'oak' })).toMatch(/oak runs 9\.0\.10/);
    expect(await ok('pve_download', { oci: 'nginx' })).toMatchObject({ node: 'elm' });
  });
});

describe('a container from an OCI image', () => {
  async function withImage(oci?: { env?: string[]; command?: string }) {
    const lab = await startLab({ version: 9 });
    lab.sim.urls.set(`docker://${NGINX}`, { oci });
    await lab.ok('pve_download', { oci: NGINX });
    return lab;
  }
  const config = { env: 'LANG=de_DE.UTF-8\nDB=hunter22 x', entrypoint: '/bin/app --port 80' };
  const kept = {
    entrypoint: config.entrypoint,
    env: expect.stringMatching(/^PATH=[^\0]+\0LANG=de_DE.UTF-8\0DB=hunter22 x$/),
  };

  test("has the caller's environment and command before it starts, and no record has the values", async () => {
    const { ok, sim, writes, stateDir } = await withImage();
    const args = { type: 'container', name: 'app', image: 'nginx:1.27', config, start: true };
    const plan = await ok('pve_create_guest', { ...args, dry_run: true });
    const { vmid } = await ok('pve_create_guest', args);
    expect(sim.guest(vmid).config).toMatchObject(kept);
    expect(writes().map(({ path }) => path.split('/').at(-1))).toEqual(['oci-registry-pull', 'lxc', 'config', 'start']);
    expect(JSON.stringify(plan) + allStored(stateDir)).not.toContain('hunter22');
  });

  test("gets its network from the node when only the caller gives a command, and else keeps the image's", async () => {
    const { ok, error, sim } = await withImage({ env: ['A=1'] });
    const args = { type: 'container', image: 'docker.io_library_nginx_1.27.tar' };
    const own = await ok('pve_create_guest', { ...args, name: 'own', config: { entrypoint: '/bin/app' } });
    expect(sim.guest(own.vmid).config).toMatchObject({ env: 'A=1', net0: expect.stringContaining('host-managed=1') });
    const odd = await error('pve_create_guest', { ...args, name: 'odd', config: { env: 'A=1\nhunter22' } });
    expect(odd).toMatch(/entry 2/);
    expect(odd).not.toContain('hunter22');
  });

  test('gets its settings once, though the reply is lost', async () => {
    const { ok, sim, writes } = await withImage();
    sim.fault({ method: 'PUT', path: /config$/, effect: 'drop-reply' });
    const { vmid } = await ok('pve_create_guest', { type: 'container', name: 'app', image: 'nginx:1.27', config });
    expect(sim.guest(vmid).config).toMatchObject(kept);
    expect(writes(/config$/)).toHaveLength(1);
  });

  test("does not take someone else's change for its variables", async () => {
    const { call, sim } = await withImage();
    const before = ({ path }: { path: string }) => void (sim.guest(Number(path.split('/')[4])).config.env = 'A=other');
    sim.fault({ method: 'PUT', path: /config$/, before, effect: 'drop-reply' });
    const args = { type: 'container', name: 'app', image: 'nginx:1.27', config: { env: 'A=1' }, start: true };
    expect((await call('pve_create_guest', args)).text).not.toMatch(/^done/);
    expect(sim.requests.filter(({ path }) => path.endsWith('/start'))).toEqual([]);
  });

  test('is provisioned, and has an address', async () => {
    const { ok, sim } = await withImage();
    const { results } = await ok('pve_provision', { from: 'nginx:1.27', name: 'app', config });
    expect(results[0]).toMatchObject({ state: 'running', verified: true, addresses: [expect.any(String)] });
    expect(sim.guest(results[0].vmid).config).toMatchObject(kept);
  });

  test('whose command ends at once is not ready', async () => {
    const { call, sim, clock } = await withImage();
    const before = ({ path }: { path: string }) =>
      void clock.sleep(sim.timings.start + 3000).then(() => (sim.guest(Number(path.split('/')[4])).state = 'stopped'));
    sim.fault({ method: 'POST', path: /status\/start$/, before });
    expect((await call('pve_provision', { from: 'nginx:1.27', name: 'app' })).text).toMatch(
      /ended just after the start/,
    );
  });
});
