import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { appendFileSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { plainStem } from '../../../src/features/images/upload/stored-name.ts';
import { scratchFolder, tokenEnv } from '../../support/lab.ts';
import { ISO, uploadLab } from '../../support/uploads.ts';

const MIB = 2 ** 20;
const QCOW2 = Buffer.from('QFI\xfb'.padEnd(512, '\0'), 'latin1');
const A = { file: 'a.iso' };

test('an ISO is verified and fit for a new guest, and a repeat sends nothing', async () => {
  const { ok, error, sim, writes, folder } = await uploadLab();
  const sha256 = createHash('sha256').update(ISO).digest('hex');
  const { image, ...rest } = await ok('pve_upload', A);
  expect(rest).toMatchObject({ status: 'done', node: 'oak', size: ISO.length, sha256 });
  expect(sim.tasks.at(-1).log).toContain('calculating checksum...OK, checksum verified');
  expect(await ok('pve_upload', { file: `"${join(folder, 'a.iso')}"` })).toMatchObject({ image, already: true });
  writeFileSync(join(folder, 'a.iso'), Buffer.alloc(ISO.length));
  expect(await error('pve_upload', A)).toMatch(/^conflict.*other content/);
  expect(writes()).toHaveLength(1);
  const { vmid } = await ok('pve_create_guest', { type: 'vm', name: 'fresh', image });
  expect(JSON.stringify(sim.guest(vmid).config)).toContain('nas:iso/a.iso');
});

test('names are normalised, and an .img is known by its bytes', async () => {
  const { ok, added } = await uploadLab({ 'Größe Café.ISO': 'x', 'cloud.img': QCOW2, 't.tgz': 'x' });
  expect(await ok('pve_upload', { file: 'Größe Café.ISO'.normalize('NFD') })).toMatchObject({
    image: 'nas:iso/Grosse_Cafe.iso',
  });
  await ok('pve_upload', { file: 'cloud.img', node: 'elm' });
  await ok('pve_upload', { file: 't.tgz', filename: 'base' });
  expect(added().sort()).toEqual([
    'local:import/cloud.qcow2@elm',
    'local:vztmpl/base.tar.gz@oak',
    'nas:iso/Grosse_Cafe.iso',
  ]);
  expect(plainStem('日本語')).not.toBe(plainStem('中文'));
  const isKept = (stem: string) => /^\w[\w.-]*$/.test(stem) && !`${stem}.`.includes('..') && plainStem(stem) === stem;
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme' }), (name) => isKept(plainStem(name))),
    { seed: 1 },
  );
});

test('what Proxmox would refuse after the transfer is refused before it', async () => {
  const gzip = Buffer.from('1f8b0800', 'hex');
  const files = {
    'a.ovf': 'x',
    'a.vhdx': 'x',
    'a.iso.gz': gzip,
    'b.qcow2': 'x',
    'c.qcow2': QCOW2,
    'e.iso': '',
    'a.iso': ISO,
  };
  const { error, writes, sim } = await uploadLab(files);
  sim.node('oak').rootUsed = sim.node('oak').rootTotal - 6 * MIB;
  sim.storage('local').usedBytes = sim.node('oak').rootUsed;
  for (const [args, why] of [
    [{ file: 'a.ovf' }, 'tar -cf'],
    [{ file: 'a.vhdx' }, 'qemu-img convert'],
    [{ file: 'a.iso.gz', filename: 'a.iso' }, 'Unpack it'],
    [{ file: 'b.qcow2' }, 'ends in .raw'],
    [{ file: 'c.qcow2', storage: 'nas' }, 'one of: local'],
    [{ file: 'e.iso' }, 'is empty'],
    [{ ...A, storage: 'local', node: 'oak' }, 'twice its size'],
  ] as const)
    expect(await error('pve_upload', args)).toContain(why);
  sim.node('oak').rootUsed += 4 * MIB;
  expect(await error('pve_upload', A)).toContain('/var/tmp of oak');
  expect(writes()).toEqual([]);
});

test('only files in the folder are read, and errors tell nothing of others', async () => {
  const { error, writes, folder, outside, connect, sim } = await uploadLab();
  writeFileSync(join(outside, 'real.iso'), 'x');
  symlinkSync(outside, join(folder, 'out'));
  execFileSync('mkfifo', [join(folder, 'pipe')]);
  for (const way of ['..', 'out', outside]) {
    const [real, fake] = [
      await error('pve_upload', { file: `${way}/real.iso` }),
      await error('pve_upload', { file: `${way}/fake.iso` }),
    ];
    expect(real.replace('real.iso', 'fake.iso')).toBe(fake);
    expect(real).toContain('Its images are: "a.iso".');
  }
  expect(await error('pve_upload', { file: 'pipe' })).toContain('is a pipe');
  expect(await error('pve_upload', { file: '.' })).toContain('is a folder');
  const blind = await connect({ env: tokenEnv(sim, { '/storage': ['Datastore.AllocateTemplate'] }) });
  expect(await blind.error('pve_upload', A)).toContain('Datastore.Audit');
  const unset = await connect({ env: { PVE_UPLOAD_DIR: '' } });
  expect(unset.tools.map(({ name }) => name)).not.toContain('pve_upload');
  expect(await unset.error('pve_upload', A)).toContain('PVE_UPLOAD_DIR');
  expect(writes()).toEqual([]);
});

test.each([
  ['a cut connection', () => ({ effect: 'cut' }), /broke off/],
  ['a wrong checksum', () => ({ effect: 'corrupt' }), /checksum mismatch/],
  ['a full storage', ({ sim }) => ({ before: () => (sim.storage('nas').totalBytes = 0) }), /No space left/],
  [
    'a file that changes',
    ({ folder }) => ({ before: () => appendFileSync(join(folder, 'a.iso'), 'x') }),
    /changed during/,
  ],
])('%s leaves no file', async (_, fault, why) => {
  const lab = await uploadLab({ 'a.iso': Buffer.alloc(16 * MIB) });
  lab.sim.uploadFault(fault(lab));
  const text = await lab.error('pve_upload', A);
  expect(text).toMatch(why);
  expect(text).toMatch(/nothing was stored/i);
  expect(lab.added()).toEqual([]);
});

test('a name that appears during the transfer is not overwritten', async () => {
  const { sim, error, writes } = await uploadLab();
  sim.uploadFault({ before: () => sim.addVolume({ volid: 'nas:iso/a.iso', size: 7 }) });
  expect(await error('pve_upload', A)).toMatch(/^conflict.*has appeared/);
  expect([sim.state().volumes['nas:iso/a.iso'].size, writes()]).toEqual([7, []]);
});

test('of two calls for one name, one stores its file', async () => {
  const { call, writes } = await uploadLab({ 'a.iso': ISO, 'b.iso': 'b' });
  const replies = await Promise.all(['a.iso', 'b.iso'].map((file) => call('pve_upload', { file, filename: 'c.iso' })));
  expect([replies.filter(({ failed }) => failed).length, writes().length]).toEqual([1, 1]);
});

test('a lost reply is traced on the connected node, and pve_wait follows', async () => {
  const { ok, sim, writes } = await uploadLab();
  sim.fault({ path: /upload$/, effect: 'drop-reply' });
  const { handle } = await ok('pve_upload', { ...A, node: 'elm', storage: 'local', timeout: 0 });
  expect(await ok('pve_wait', { handle })).toMatchObject({ status: 'done', image: 'local:iso/a.iso', node: 'elm' });
  expect(writes()).toHaveLength(1);
});

test('pve_cancel leaves no file', async () => {
  const { ok, error, added, sim } = await uploadLab({ 'a.iso': Buffer.alloc(16 * MIB) });
  sim.timings.uploadCopy = 60_000;
  const { handle } = await ok('pve_upload', { ...A, timeout: 0 });
  expect(await ok('pve_cancel', { handle })).toMatchObject({ cancelled: true });
  expect(await error('pve_wait', { handle })).toContain('cancelled');
  expect(added()).toEqual([]);
});

test('a call that times out gives a handle, and pve_wait gives its result', async () => {
  const { ok, sim, writes } = await uploadLab();
  sim.timings.uploadCopy = 60_000;
  const { handle, status } = await ok('pve_upload', { ...A, timeout: 5 });
  expect(status).toBe('running');
  expect(await ok('pve_wait', { handle, timeout: 120 })).toMatchObject({ status: 'done', image: 'nas:iso/a.iso' });
  expect([sim.state().volumes['nas:iso/a.iso'].size, writes().length]).toEqual([ISO.length, 1]);
});

test('a slow listing before the last bytes does not let the connection time out', async () => {
  const { ok, sim, clock } = await uploadLab();
  const began = clock.now();
  sim.uploadFault({ before: () => sim.fault({ path: /nas\/content$/, effect: 'stall' }) });
  expect(await ok('pve_upload', { ...A, timeout: 600 })).toMatchObject({ status: 'done' });
  expect(clock.now() - began).toBeGreaterThan(10_000);
  expect(sim.requests.find(({ file }) => file)?.file?.size).toBe(ISO.length);
});

test('a storage that cannot be listed before the last bytes gets no file', async () => {
  const { error, sim, writes } = await uploadLab();
  sim.uploadFault({ before: () => sim.fault({ path: /nas\/content$/, effect: 'stall', times: 99 }) });
  expect(await error('pve_upload', { ...A, timeout: 600 })).toMatch(/not stored|Nothing was stored/);
  expect(writes()).toEqual([]);
});

test.each(['sub', 'sub/a.iso'])('%s is not followed once it has become a link out of the folder', async (swapped) => {
  const { error, sim, writes, folder, outside } = await uploadLab({});
  for (const parent of [folder, outside]) {
    mkdirSync(join(parent, 'sub'));
    writeFileSync(join(parent, 'sub/a.iso'), 'x');
  }
  const before = () => {
    renameSync(join(folder, swapped), join(folder, 'old'));
    symlinkSync(join(outside, swapped), join(folder, swapped));
  };
  sim.fault({ path: /\/content$/, before });
  expect(await error('pve_upload', { file: 'sub/a.iso' })).toContain('Links that lead out of it do not count');
  expect(writes()).toEqual([]);
});

test('without the effect admin, a caller stops its own upload, but no copy that someone else began', async () => {
  const { ok, sim, connect, added, writes } = await uploadLab();
  sim.timings.uploadCopy = 600_000;
  const limited = await connect({ env: { PVE_DENY: 'admin' } });
  const stranger = await connect({
    env: { ...tokenEnv(sim, { '/': ['Administrator'] }), PVE_STATE_DIR: scratchFolder() },
  });
  await stranger.ok('pve_upload', { ...A, timeout: 5 });
  const handle = writes()[0]?.task;
  expect(await limited.error('pve_cancel', { handle })).toMatch(/^denied.*admin/);
  const own = await limited.ok('pve_upload', { ...A, filename: 'own', timeout: 5 });
  expect(await limited.ok('pve_cancel', { handle: own.handle })).toMatchObject({ cancelled: true });
  expect(added()).toEqual(['nas:iso/a.iso']);
  expect(await ok('pve_cancel', { handle })).toMatchObject({ cancelled: true });
});

test('a file on shared storage is recognised through any node, and one on local storage only on its own', async () => {
  const { ok, error, sim } = await uploadLab();
  await ok('pve_upload', { ...A, node: 'elm' });
  expect(await ok('pve_upload', { ...A, node: 'oak' })).toMatchObject({ image: 'nas:iso/a.iso', already: true });
  const local = { ...A, storage: 'local' };
  await ok('pve_upload', { ...local, node: 'elm' });
  const { ctime } = sim.storage('local').files.find(({ name }) => name === 'iso/a.iso') ?? {};
  Object.assign(sim.addVolume({ volid: 'local:iso/a.iso', size: ISO.length, node: 'oak' }), { ctime });
  expect(await error('pve_upload', { ...local, node: 'oak' })).toContain('cannot be compared');
});
