import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { spawnServer } from '../../support/binary.ts';
import { checkedSimulator, envFor, type Lab, scratchFolder, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { fakeSsh, startSshLab } from '../../support/ssh.ts';
import { allStored } from '../../support/state-files.ts';

const FILE = 'pve_guest_file';
const EXEC = /\/agent\/exec$/;
const STATUS = /\/agent\/exec-status$/;
const MOTD = { vmid: 120, path: '/etc/motd' };
const OLD = Buffer.from('old\n');

const noise = (bytes: number) => createHash('shake256', { outputLength: bytes }).digest();
const writing = (bytes: Buffer) => ({ action: 'write', content: bytes.toString('base64'), encoding: 'base64' });

async function readAll({ ok }: Pick<Lab, 'ok'>, file: object) {
  const pages: Buffer[] = [];
  const sizes = new Set<number>();
  const encodings = new Set<string>();
  for (let offset = 0; offset !== undefined; ) {
    const page = await ok(FILE, { ...file, offset });
    pages.push(Buffer.from(page.content, page.encoding));
    sizes.add(page.size);
    encodings.add(page.encoding);
    offset = page.next_offset;
  }
  return { hex: Buffer.concat(pages).toString('hex'), sizes: [...sizes], encodings: [...encodings] };
}

async function labWithMotd(options: Parameters<typeof startLab>[0] = {}) {
  const lab = await startLab(options);
  const { files } = lab.sim.guest(120);
  files.set(MOTD.path, OLD);
  return { ...lab, files };
}

describe.each(VERSIONS)('pve_guest_file on Proxmox VE %i', (version) => {
  test('text is written as UTF-8, and read back the same', async () => {
    const { ok, error, files } = await labWithMotd({ version });
    const written = await ok(FILE, { ...MOTD, action: 'write', content: 'Grüße ✓\n' });
    expect(written).toMatchObject({ status: 'done', name: 'web-a', path: '/etc/motd', size: 12 });
    expect([...files]).toEqual([['/etc/motd', Buffer.from('Grüße ✓\n')]]);
    const read = await ok(FILE, MOTD);
    expect(read).toMatchObject({ content: 'Grüße ✓\n', encoding: 'utf8', size: 12 });
    expect([read.next_offset, read.change]).toEqual([undefined, undefined]);
    expect(await error('pve_undo', { change: written.change })).toContain('old content is not kept');
  });

  test.each([
    ['linux', '/tmp/日本語 é.bin'],
    ['windows', "C:\\Windows\\Temp\\日本語 it's.bin"],
  ] as const)('%s: binary content passes in parts, and its path never reaches the agent', async (os, path) => {
    const lab = await startLab({ version });
    const { files } = lab.sim.addGuest({ vmid: 300, name: 'any', node: 'oak', state: 'running', os });
    const bytes = noise(140_000);
    await lab.ok(FILE, { vmid: 300, path, ...writing(bytes) });
    expect([...files.keys()]).toEqual([path]);
    expect(await readAll(lab, { vmid: 300, path })).toEqual({
      hex: bytes.toString('hex'),
      sizes: [140_000],
      encodings: ['base64'],
    });
    expect(JSON.stringify(lab.writes().map(({ params }) => params.command))).toMatch(/^[ -~]+$/);
  });

  test('a container is written and read over SSH', async () => {
    const lab = await startSshLab({ version });
    const folder = scratchFolder();
    const file = { vmid: 210, path: join(folder, "it's $HOME é") };
    await lab.ok(FILE, { ...file, action: 'write', content: 'Grüße ✓\n' });
    expect(readFileSync(file.path, 'utf8')).toBe('Grüße ✓\n');
    expect(await lab.ok(FILE, { ...file, offset: 2 })).toMatchObject({ content: 'üße ✓\n', size: 12 });
    expect(readdirSync(folder)).toHaveLength(1);
  });

  test('a token without the privilege is refused before any request to the agent', async () => {
    const { sim, connect, writes } = await startLab({ version });
    const { error } = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) });
    expect(await error(FILE, MOTD)).toMatch(version === 8 ? /^forbidden: .*VM.Monitor/ : /^forbidden: .*FileRead/);
    expect(writes()).toEqual([]);
  });
});

test('VM.GuestAgent.FileRead is enough to read, but FileWrite is not enough to write', async () => {
  const { sim, connect, writes } = await labWithMotd({ version: 9 });
  const { ok, error } = await connect({ env: tokenEnv(sim, { '/': ['PVEVMUser'] }) });
  expect(await ok(FILE, { ...MOTD, offset: 1 })).toMatchObject({ content: 'ld\n', size: 4 });
  expect(await error(FILE, { ...MOTD, path: '/etc/none' })).toMatch(/^not_found/);
  expect(await error(FILE, { ...MOTD, path: '/etc/éé' })).toMatch(/^forbidden: .*Unrestricted/);
  expect(await error(FILE, { ...MOTD, ...writing(OLD) })).toMatch(/^forbidden: .*Unrestricted/);
  expect(writes()).toEqual([]);
});

test('pages of any text are text, and join to the file', async () => {
  const lab = await labWithMotd();
  const unit = fc.constantFrom('a', 'é', '✓', '🎉', '\n', '"', '`', '\x1b', '\ufeff');
  await fc.assert(
    fc.asyncProperty(fc.string({ unit, minLength: 1 }), async (text) => {
      const bytes = Buffer.from(text.repeat(Math.ceil(45_000 / Buffer.byteLength(text))));
      lab.files.set(MOTD.path, bytes);
      expect(await readAll(lab, MOTD)).toEqual({
        hex: bytes.toString('hex'),
        sizes: [bytes.length],
        encodings: ['utf8'],
      });
    }),
    { numRuns: 8 },
  );
  expect(await lab.ok(FILE, { ...MOTD, offset: 1e6 })).toMatchObject({
    content: '',
    size: lab.files.get(MOTD.path)?.length,
  });
});

test('content is exact, also through pve_wait, and what is written is kept nowhere', async () => {
  const { ok, call, sim, stateDir, echoed, connect } = await startLab();
  const content = `\x1b[31mhunter2 ${sim.admin.tokenSecret}\r\npassword: x https://a:b@c`;
  await ok(FILE, { ...MOTD, action: 'write', content });
  const kept = allStored(stateDir) + echoed.join();
  for (const trace of ['hunter2', createHash('sha256').update(content).digest('hex')])
    expect(kept).not.toContain(trace);
  const { data, text } = await call(FILE, MOTD);
  expect(data.content).toBe(content);
  expect(text).toContain(`no final newline\n\`\`\`\n${content}\n`);
  const handle = JSON.parse(echoed.at(-1) ?? '').change;
  expect((await (await connect()).ok('pve_wait', { handle })).content).toBe(content);
  expect(allStored(join(stateDir, 'journal'))).not.toContain('hunter2');
});

test('empty content empties the file, and a read ignores it', async () => {
  const { ok, files } = await labWithMotd();
  expect(await ok(FILE, { ...MOTD, content: '', encoding: 'base64' })).toMatchObject({
    content: OLD.toString('base64'),
  });
  await ok(FILE, { ...MOTD, action: 'write', content: '' });
  expect([...files]).toEqual([[MOTD.path, Buffer.alloc(0)]]);
});

test.each([
  [{ action: 'write' }, /^invalid_input: a write needs content/],
  [{ content: 'x' }, /^invalid_input: .*Add action write/],
  [{ action: 'write', content: 'x', offset: 3 }, /^invalid_input: offset is for reading/],
  [{ action: 'write', content: 'no!', encoding: 'base64' }, /^invalid_input: content is not base64/],
  [{ action: 'write', content: '\ud800' }, /^invalid_input: content must be valid Unicode/],
  [{ action: 'write', content: 'x'.repeat(2 ** 24 + 1) }, /^invalid_input: .*16 MiB/],
  [{ path: 'motd' }, /^invalid_input: path must be absolute/],
  [{ path: 'C:\\a.txt' }, /^invalid_input: .*runs Unix/],
  [{ vmid: 210 }, /^denied: .*PVE_SSH_ENABLED/],
  [{ vmid: 130 }, /^denied: .*PVE_PROTECT/],
])('refusal %# comes before any write', async (args, expected) => {
  const { error, writes } = await startLab({ env: { PVE_PROTECT: 'tag:db' } });
  expect(await error(FILE, { ...MOTD, ...args })).toMatch(expected);
  expect(writes()).toEqual([]);
});

test('reading is exec too', async () => {
  const { error } = await startLab({ env: { PVE_DENY: 'exec' } });
  expect(await error(FILE, MOTD)).toMatch(/^denied: .*PVE_DENY/);
});

test('a missing file, a missing folder and a folder are told apart', async () => {
  const { error } = await startLab();
  expect(await error(FILE, MOTD)).toMatch(/^not_found: there is no file/);
  expect(await error(FILE, { vmid: 120, path: '/no/such', ...writing(OLD) })).toMatch(/^not_found: the folder of/);
  expect(await error(FILE, { vmid: 120, path: '/etc' })).toMatch(/^invalid_input: .*not a regular file/);
});

describe('a write that meets trouble', () => {
  const NEW = noise(100_000);
  const args = { ...MOTD, ...writing(NEW) };

  test('leaves the old file and no draft when the disk fills', async () => {
    const { error, sim, files } = await labWithMotd();
    sim.fault({ path: EXEC, skip: 1, before: () => Object.assign(sim.guest(120), { filesystemUse: 1 }) });
    expect(await error(FILE, args)).toMatch(/^failed: .*No space left.*The file is unchanged/);
    expect([...files]).toEqual([[MOTD.path, OLD]]);
  });

  test.each([0, 1, 2].flatMap((skip) => [EXEC, STATUS].map((path) => ({ path, skip }))))(
    'gets over a lost reply: $path after $skip',
    async (fault) => {
      const { ok, sim, files } = await labWithMotd();
      sim.fault({ ...fault, effect: 'drop-reply' });
      await ok(FILE, args);
      expect([...files.keys()]).toEqual([MOTD.path]);
      expect(files.get(MOTD.path)?.equals(NEW)).toBe(true);
    },
  );

  test.each([
    [1, /^unreachable: .*The file is unchanged/],
    [2, /^outcome_unknown: .*old or the new one/],
  ])('says what is known if contact stays lost at step %i', async (skip, expected) => {
    const { error, sim, files } = await labWithMotd();
    sim.fault({ path: EXEC, skip, times: 3, effect: 'drop-request' });
    expect(await error(FILE, { ...args, timeout: 600 })).toMatch(expected);
    expect([...files]).toEqual([[MOTD.path, OLD]]);
  });

  test('takes smaller parts where Proxmox limits a request to 64 KiB', async () => {
    const { ok, sim, files, writes } = await labWithMotd({ version: 8 });
    sim.fault({ path: EXEC, effect: { status: 501, reason: 'for data too large' } });
    await ok(FILE, { ...MOTD, ...writing(Buffer.alloc(70_000)) });
    expect(files.get(MOTD.path)?.equals(Buffer.alloc(70_000))).toBe(true);
    for (const { params } of writes().slice(1)) expect(JSON.stringify(params).length).toBeLessThan(65_536);
  });

  test('is resumed by the same call after its server has gone', async () => {
    const { ok, stop, connect, files, sim } = await labWithMotd();
    sim.fault({ path: EXEC, skip: 1, effect: 'stall' });
    const { handle } = await ok(FILE, { ...args, timeout: 0 });
    await stop();
    expect(files.get(MOTD.path)).toEqual(OLD);
    const next = await connect();
    expect(await next.ok('pve_wait', { handle })).toMatchObject({ status: 'interrupted' });
    expect(await next.ok(FILE, { ...args, timeout: 600 })).toMatchObject({ status: 'done', change: handle });
    expect([...files.keys()]).toEqual([MOTD.path]);
    expect(files.get(MOTD.path)?.equals(NEW)).toBe(true);
  });
});

test('16 MiB pass through the stdio of the built server', { tags: 'slow' }, async () => {
  const { env } = fakeSsh();
  const { ok } = await spawnServer({
    ...envFor(await checkedSimulator(), scratchFolder()),
    ...env,
    PATH: `${process.env.PATH}`,
  });
  const [path, bytes] = [join(scratchFolder(), 'big'), noise(2 ** 24)];
  expect(await ok(FILE, { vmid: 210, path, ...writing(bytes) })).toMatchObject({ status: 'done', size: 2 ** 24 });
  expect(readFileSync(path).equals(bytes)).toBe(true);
});

test('16 MiB pass through the agent', { tags: 'slow' }, async () => {
  const { ok, files } = await labWithMotd({ version: 8 });
  const bytes = noise(2 ** 24);
  expect(await ok(FILE, { ...MOTD, ...writing(bytes), timeout: 600 })).toMatchObject({ status: 'done', size: 2 ** 24 });
  expect(files.get(MOTD.path)?.equals(bytes)).toBe(true);
});
