import * as fs from 'node:fs';
import { devNull } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ConfigFile } from '../../../src/cli/setup/config-file.ts';
import { envFor, scratchFolder, startServer } from '../../support/lab.ts';
import { OTHER_PIN, relay, startBench } from './bench.ts';

type Bench = Awaited<ReturnType<typeof startBench>>;

function filesOf({ home }: Pick<Bench, 'home'>) {
  const paths = fs.readdirSync(home, { recursive: true, encoding: 'utf8' }).map((name) => join(home, name));
  return Object.fromEntries(
    paths.filter((path) => fs.statSync(path).isFile()).map((path) => [path, fs.readFileSync(path, 'utf8')]),
  );
}

function tokensOf({ sim }: Bench) {
  return Object.keys(sim.state().principals).filter((id) => /^mcp-.*!/.test(id));
}

async function asAdministrator({ sim, clock }: Bench, method: string, path: string, params?: object) {
  const root = await startServer(clock, envFor(sim, scratchFolder()), {});
  expect(await root.confirmed('pve_api', { method, path, params })).toMatchObject({ failed: false });
}

describe('the first run', () => {
  test('stores a working token owner-only, and shows neither it nor the password', async () => {
    const bench = await startBench();
    const { sim, host, path } = bench;
    const { stdout, stderr } = await bench.enrol('--level', 'operate', '--token-name', 'laptop');
    expect(bench.entry()).toEqual({
      host,
      fingerprint: sim.fingerprint,
      token_id: 'mcp-operate@pve!laptop',
      token_secret_file: 'tokens/grove-mcp-operate@pve_laptop',
      allow_writes: true,
    });
    const secretPath = join(dirname(path), bench.entry().token_secret_file);
    const modes = [secretPath, path, dirname(secretPath)].map((each) => fs.statSync(each).mode & 0o777);
    expect(modes).toEqual([0o600, 0o600, 0o700]);
    const files = filesOf(bench);
    expect(Object.keys(files).sort()).toEqual([path, secretPath]);
    expect(JSON.stringify([files, stdout, stderr])).not.toContain(sim.admin.password);
    expect(stdout + stderr).not.toContain(files[secretPath]?.trim());
    expect(sim.requests.filter(({ params }) => params.password === sim.admin.password)).toHaveLength(1);
    expect(stdout.match(/^# [\w ]+/gm)).toEqual([
      '# Claude Desktop',
      '# Claude Code',
      '# Cursor',
      '# VS Code',
      '# Codex',
      '# Gemini CLI',
      '# opencode',
    ]);
    expect((await (await bench.serve()).ok('pve_list')).total).toBe(5);
  });

  test.each([
    [['--dry-run'], undefined],
    [[], 'there is no terminal to ask "Go ahead?". Give --yes'],
  ])('with %j shows the plan and changes nothing', async (flags, stop) => {
    const bench = await startBench();
    const args = [...bench.trusting, '--password-file', '-', '--level', 'read', ...flags];
    const { stderr, error } = await bench.run(args, bench.sim.admin.password);
    expect(error).toBe(stop);
    expect(stderr).toMatch(/pveum role add McpRead.*pveum user add.*pveum acl modify.*token add.*\[clusters\.grove]/s);
    expect([bench.writes(), filesOf(bench)]).toEqual([[], {}]);
  });

  test('creates a pool to provision in, and names the pools when one to operate is missing', async () => {
    const bench = await startBench();
    expect((await bench.asRoot('--level', 'operate', '--pool', 'lba')).error).toMatch(
      /no pool "lba".*Did you mean lab/,
    );
    expect(bench.writes()).toEqual([]);
    await bench.enrol('--level', 'provision', '--pool', 'lab/ci');
    const { vmid } = await (await bench.serve()).ok('pve_clone', { vmid: 'tpl-deb' });
    expect(bench.sim.guest(vmid).pool).toBe('lab/ci');
  });

  test('makes no token whose secret it could not store', async () => {
    const bench = await startBench();
    fs.writeFileSync(dirname(bench.path), 'a file where the folder should be');
    expect((await bench.asRoot('--level', 'read')).error).toMatch(/^cannot write to .*PVE_CONFIG/);
    expect(bench.writes()).toEqual([]);
  });

  test('that is cut short goes on from there', async () => {
    const bench = await startBench();
    bench.sim.fault({ method: 'PUT', path: /^\/access\/acl/, effect: 'drop-reply' });
    expect((await bench.asRoot('--level', 'read')).error).toMatch(/pveum acl modify.*failed.*Run setup again/s);
    await bench.enrol('--level', 'read');
    expect(bench.writes().map(({ path }) => path.split('/')[2])).toEqual(['roles', 'users', 'acl', 'users']);
  });

  test('names the privilege that the administrator lacks', async () => {
    const { sim, run, trusting } = await startBench();
    const { password } = sim.addUser('viewer@pve', { '/': ['PVEAuditor'] });
    const flags = ['--username', 'viewer@pve', '--password-file', '-', '--level', 'read', '--yes'];
    expect((await run([...trusting, ...flags], password)).error).toMatch(/viewer@pve lacks Sys.Modify on \/access/);
  });
});

describe('the certificate', () => {
  test.each([
    [[], /no terminal to ask.*Give --fingerprint [0-9A-F:]{95} if/],
    [['--fingerprint', OTHER_PIN], /not the certificate in --fingerprint, so nothing was sent/],
  ])('with %j gets no request, --yes or not', async (flags, why) => {
    const { sim, run, host } = await startBench();
    const said = await run(['--host', host, '--password-file', '-', '--level', 'read', '--yes', ...flags], 'secret');
    expect(said.error).toMatch(why);
    expect(said.stderr).toContain(sim.fingerprint);
    expect(sim.requests).toEqual([]);
  });

  test('that has changed gets the stored token only once it is confirmed, and replaces the old pin', async () => {
    const bench = await startBench();
    await bench.enrol('--level', 'read');
    const original = bench.text();
    bench.write(original.replace(bench.sim.fingerprint, OTHER_PIN));
    const sent = bench.sim.requests.length;
    expect(await bench.run(['--name', 'grove', '--yes'])).toMatchObject({
      stderr: expect.stringContaining('NOT one that is pinned'),
      error: expect.stringContaining('--fingerprint'),
    });
    expect(bench.sim.requests).toHaveLength(sent);
    await bench.run([...bench.trusting, '--yes']);
    expect(bench.text()).toBe(original);
  });

  test('that a CA file vouches for stays unpinned', async () => {
    const bench = await startBench();
    bench.write(`[clusters.grove]\nhost = "${bench.host}"\nverify_ssl = "ca.pem"\n`);
    fs.writeFileSync(join(dirname(bench.path), 'ca.pem'), bench.sim.caPem);
    const args = ['--name', 'grove', '--password-file', '-', '--level', 'read', '--yes'];
    expect((await bench.run(args, bench.sim.admin.password)).error).toBeUndefined();
    expect(bench.entry()).toMatchObject({ verify_ssl: 'ca.pem' });
    expect(bench.entry()).not.toHaveProperty('fingerprint');
  });
});

describe('other nodes', () => {
  /** elm answers as itself; at ash's address, the certificate is not the one that the cluster reports. */
  async function withPeers(entryAddress: string) {
    const bench = await startBench();
    const { sim } = bench;
    sim.node('oak').ip = entryAddress;
    sim.node('elm').ip = '127.0.0.2';
    Object.assign(sim.node('ash'), { ip: '127.0.0.3', fingerprint: OTHER_PIN });
    const peers = [await relay('127.0.0.2', sim.port, sim.port), await relay('127.0.0.3', sim.port, sim.port)];
    const said = await bench.enrol('--level', 'read');
    return { ...bench, ...said, visited: peers.some((peer) => peer.visited()) };
  }

  test('are pinned, and listed where they answer with their own certificate', async () => {
    const { entry, sim, host } = await withPeers('127.0.0.1');
    expect(entry()).toMatchObject({
      host: [host, `127.0.0.2:${sim.port}`],
      fingerprint: [sim.fingerprint, OTHER_PIN].sort(),
    });
  });

  test('are not contacted when the host is not reached at its cluster address', async () => {
    const { entry, host, visited, stderr } = await withPeers('127.0.0.4');
    expect([entry().host, entry().fingerprint.length, visited]).toEqual([host, 2, false]);
    expect(stderr).toContain('No failover to elm, ash');
  });
});

describe('the login', () => {
  test.each([
    ['pass word ', ['--totp', '123 456'], undefined],
    ['pass word ', [], /Give --totp/],
    ['pass word ', ['--totp', '654321'], /rejected the second factor of ann@pve/],
    ['pass word', ['--totp', '123456'], /rejected the login of ann@pve.*realm/],
  ])('with the password %j and %j', async (password, flags, stop) => {
    const bench = await startBench();
    bench.sim.addUser('ann@pve', { '/': ['Administrator'] }, { password: 'pass word ', totp: '123456' });
    const file = join(scratchFolder(), 'password');
    fs.writeFileSync(file, `\ufeff${password}\r\n`, 'utf16le');
    const login = ['--username', 'ann@pve', '--password-file', file, ...flags];
    const { error } = await bench.run([...bench.trusting, ...login, '--level', 'read', '--yes']);
    expect(error).toEqual(stop && expect.stringMatching(stop));
    expect(tokensOf(bench)).toHaveLength(stop ? 0 : 1);
    expect(bench.sim.requests.filter(({ status }) => status === 401).length).toBeLessThan(2);
  });
});

test('a client is given the state folder of this shell, so that the pause file binds it', async () => {
  const { enrol, env } = await startBench();
  const { stdout } = await enrol('--level', 'operate', '--client', 'cursor');
  expect(JSON.parse(stdout.replace(/^#.*/, '')).mcpServers.proxmox.env).toEqual(env);
});

describe('a token that exists', () => {
  const flags = ['--token-secret-file', '-', '--yes', '--token-id'];

  test('is stored with the limits asked for, and changes nothing on the cluster', async () => {
    const { sim, run, trusting, entry, writes, serve } = await startBench();
    await run([...trusting, ...flags, sim.admin.tokenId, '--level', 'operate', '--pool', 'lab'], sim.admin.tokenSecret);
    expect(entry()).toMatchObject({ token_id: sim.admin.tokenId, allow_writes: true, scope: 'pool:lab' });
    expect(writes()).toEqual([]);
    expect(await (await serve()).error('pve_power', { vmid: 120, action: 'stop' })).toMatch(/^denied/);
  });

  test('is warned of a pool that it does not see', async () => {
    const { sim, run, trusting } = await startBench();
    const withPool = (pool: string) =>
      run([...trusting, ...flags, sim.admin.tokenId, '--level', 'operate', '--pool', pool], sim.admin.tokenSecret);
    expect((await withPool('lab')).stderr).not.toContain('Warning');
    expect((await withPool('lba')).stderr).toMatch(/Warning: .* sees no pool "lba".*Did you mean lab\?/);
  });

  test('is not stored if Proxmox rejects it', async () => {
    const bench = await startBench();
    const { error } = await bench.run([...bench.trusting, ...flags, 'admin@pve!sim', '--level', 'read'], 'wrong');
    expect(error).toMatch(/rejected admin@pve!sim/);
    expect(filesOf(bench)).toEqual({});
  });

  test('that may see nothing is stored, with a warning', async () => {
    const { sim, run, trusting, entry } = await startBench();
    const { tokenId, tokenSecret } = sim.addToken('ops@pve!bare', {});
    const { stderr } = await run([...trusting, ...flags, tokenId, '--level', 'read'], tokenSecret);
    expect(entry('pve').token_id).toBe(tokenId);
    expect(stderr).toMatch(/Warning: ops@pve!bare may see and do nothing.*pveum acl modify/s);
  });
});

describe('running it again', () => {
  test('changes nothing, with or without a login', async () => {
    const bench = await startBench();
    const flags = ['--level', 'provision', '--pool', 'lab'];
    const first = await bench.enrol(...flags);
    const before = [bench.writes(), filesOf(bench)];
    for (const again of [await bench.enrol(...flags), await bench.run(['--host', bench.host, ...flags])]) {
      expect(again).toMatchObject({ stdout: first.stdout, stderr: expect.stringContaining('nothing to change') });
      expect([bench.writes(), filesOf(bench)]).toEqual(before);
    }
  });

  test("on another computer leaves the first one's token alone", async () => {
    const bench = await startBench();
    await bench.enrol('--level', 'read');
    const [first = ''] = tokensOf(bench);
    const other = bench.computer();
    const sameName = await other.asRoot('--level', 'read', '--token-name', first.split('!')[1] ?? '');
    expect(sameName.error).toMatch(/exists, and its secret is not stored here.*pveum user token remove/);
    await other.enrol('--level', 'read');
    expect(tokensOf(bench)).toEqual([first, `${first}-2`]);
    for (const computer of [bench, other]) expect((await computer.doctor()).usable).toBe(true);
  });

  test('at another level widens no earlier token, and going back reuses it', async () => {
    const bench = await startBench();
    await bench.enrol('--level', 'read', '--pool', 'lab');
    const [original, rights] = [bench.entry(), bench.sim.state().principals['mcp-read-lab@pve']];
    const { stderr } = await bench.enrol('--level', 'provision');
    expect(stderr).toContain('# scope is removed');
    expect(stderr).toMatch(/no longer uses mcp-read-lab@pve!.*pveum user token remove/);
    expect([bench.entry().scope, bench.entry().allow_writes]).toEqual([undefined, true]);
    expect(bench.sim.state().principals['mcp-read-lab@pve']).toEqual(rights);
    await bench.enrol('--level', 'read', '--pool', 'lab');
    expect([bench.entry(), tokensOf(bench).length]).toEqual([original, 2]);
  });

  test.each(['revoked', 'lost'])('mends a token that was %s', async (mishap) => {
    const bench = await startBench();
    await bench.enrol('--level', 'read');
    const { token_id, token_secret_file } = bench.entry();
    if (mishap === 'lost') fs.rmSync(join(dirname(bench.path), token_secret_file));
    else await asAdministrator(bench, 'DELETE', `/access/users/${token_id.replace('!', '/token/')}`);
    expect((await bench.doctor()).usable).toBe(false);
    await bench.enrol('--level', 'read');
    expect((await bench.doctor()).usable).toBe(true);
  });

  test('adds what a role lacks, and reports what it has too many', async () => {
    const bench = await startBench();
    await asAdministrator(bench, 'POST', '/access/roles', { roleid: 'McpRead', privs: 'VM.Audit,VM.Console' });
    const { stderr } = await bench.enrol('--level', 'read');
    expect(stderr).toContain('more than this level, which setup leaves: VM.Console in the role McpRead');
    expect(bench.sim.state().roles.McpRead).toEqual(expect.arrayContaining(['VM.Console', 'Sys.Audit']));
  });

  test('does not get round a user that was disabled', async () => {
    const bench = await startBench();
    await asAdministrator(bench, 'POST', '/access/users', { userid: 'mcp-read@pve', enable: 0 });
    expect((await bench.asRoot('--level', 'read')).error).toMatch(/mcp-read@pve is disabled/);
  });
});

describe('a config file that exists', () => {
  const other = (name: string) =>
    `# Ours\n[clusters.${name}] # far away\nhost = "far.example.test"\ntoken_id = "a@pve!b"\ntoken_secret = "c"\n`;

  test('keeps its other entries, comments, limits, mode and link', async () => {
    const bench = await startBench();
    const rest = `protect = "tag:prod" # never\nscope = "tag:dev"\n`;
    const real = join(scratchFolder(), 'real.toml');
    const login = 'username = "root@pam"\npassword = "old"\nverify_ssl = false\n';
    fs.writeFileSync(real, `[clusters.home]\nhost = "${bench.host}"\n${login}${rest}\n${other('far')}`);
    fs.chmodSync(real, 0o640);
    fs.mkdirSync(dirname(bench.path));
    fs.symlinkSync(real, bench.path);
    const { stderr } = await bench.enrol('--level', 'operate', '--pool', 'lab');
    expect(stderr).toContain('The scope "tag:dev" stays');
    const text = fs.readFileSync(real, 'utf8');
    expect(text).toMatch(/^\[clusters.home]\nhost = .*\nprotect = "tag:prod" # never\nscope = "tag:dev"\nfingerprint/);
    expect(text.endsWith(`\n\n${other('far')}`)).toBe(true);
    expect(text).not.toMatch(/password|verify_ssl/);
    expect(fs.statSync(real).mode & 0o777).toBe(0o640);
  });

  test('with another cluster of the same name needs --name', async () => {
    const bench = await startBench();
    bench.write(other('grove'));
    expect((await bench.asRoot('--level', 'read')).error).toMatch(/another cluster named grove.*Give --name/);
    await bench.enrol('--level', 'read', '--name', 'near');
    expect(bench.text().startsWith(`${other('grove')}\n[clusters.near]\n`)).toBe(true);
  });

  test("says so before --name takes over another host's entry", async () => {
    const bench = await startBench();
    bench.write(other('far'));
    const { stderr } = await bench.asRoot('--level', 'read', '--name', 'far', '--dry-run');
    expect(stderr).toMatch(/Warning: far is at far\.example\.test.* replaces/);
  });

  test.each([
    ['host = = 1', /is not TOML at line 1/],
    ['clusters = { far = { host = "far.example.test" } }', /inline tables/],
    [Buffer.from('# café', 'latin1'), /not saved as UTF-8/],
  ])('that holds %s is left alone, and so is the cluster', async (text, why) => {
    const bench = await startBench();
    bench.write(text);
    expect((await bench.asRoot('--level', 'read')).error).toMatch(why);
    expect([fs.readFileSync(bench.path), bench.writes()]).toEqual([Buffer.from(text), []]);
  });

  test('must be a file', () => {
    expect(() => new ConfigFile(devNull).clusters()).toThrow('it is not a file');
  });
});

test.each([
  [[], /Give --host/],
  [['--password', 'hunter2'], /^other users can read a command line.*--password-file/],
  [['--level', 'root'], /^--level cannot be used: expected read, operate, provision.*admin/],
  [['--name', 'default'], /^--name cannot be used/],
  [['--pool', 'a;b'], /^--pool cannot be used/],
  [['--token-id', 'a@pve!b=hunter2'], /^--token-id cannot be used: .*without the secret$/],
  [['--pveum', '--totp', '1'], /two ways to a token/],
  [['--hots', 'x'], /--hots.*setup --help/],
])('%j is refused with its cause', async (args, why) => {
  const { error } = await (await startBench()).run(args);
  expect(error).toMatch(why);
  expect(error).not.toContain('hunter2');
});
