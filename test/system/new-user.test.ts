import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { BINARY } from '../support/binary.ts';
import { checkedSimulator, scratchFolder, VERSIONS } from '../support/lab.ts';
import { run } from './peers/programs.ts';
import { newComputer } from './peers/terminal.ts';

test.each(VERSIONS)('a new user goes from nothing to a command in a clone, on Proxmox VE %i', async (version) => {
  const { home, open } = newComputer();
  const cluster = open('cluster');
  cluster.start(`pve-mcp sim --pve ${version}`);
  const [, host = '', password = ''] = await cluster.sees(/setup --host (\S+).*with the password (\w+)\s*\n/s);

  const user = open('user');
  expect(await user.start('pve-mcp doctor')()).toEqual({ code: 1, shown: expect.stringContaining('pve-mcp setup') });
  const setup = user.start('pve-mcp setup');
  await user.sees(/Proxmox host/);
  user.enter(`https://${host}/#v1:0:18`);
  const [, fingerprint = ''] = await user.sees(/([0-9A-F:]{95}).*show this fingerprint/s);
  await cluster.sees(new RegExp(fingerprint));
  user.press('y');
  await user.sees(/Create one for me/);
  user.press('Enter');
  await user.sees(/What may the assistant do/);
  user.press('Down', 'Down', 'Enter');
  await user.sees(/Only in one pool/);
  user.press('Enter');
  await user.sees(/Log in as/);
  user.press('Enter');
  await user.sees(/Password of root@pam/);
  user.enter(password);
  await user.sees(/pveum role add McpProvision.*Go ahead/s);
  user.press('Enter');
  const { code, shown } = await setup();
  expect(code, shown).toBe(0);
  expect(shown).not.toContain(password);

  expect(await user.start('pve-mcp doctor')()).toEqual({ code: 0, shown: expect.stringContaining('Ready.') });
  for (const command of ['clone tpl-deb --name web-b', 'power web-b --action start'])
    expect(await user.start(`pve-mcp ${command}`)()).toMatchObject({ code: 0 });
  expect(await user.start('pve-mcp agent-exec web-b -- uname -a')()).toEqual({
    code: 0,
    shown: expect.stringContaining('Linux web-b'),
  });

  // A desktop client has only what was printed.
  const { mcpServers } = JSON.parse(/^\{.*?^\}/ms.exec(shown)?.[0] ?? '');
  const client = new Client({ name: 'desktop', version: '0' });
  onTestFinished(() => client.close());
  const env = { ...mcpServers.proxmox.env, HOME: home, PATH: '' };
  await client.connect(new StdioClientTransport({ ...mcpServers.proxmox, env, stderr: 'ignore' }));
  const { structuredContent } = await client.callTool({ name: 'pve_guest', arguments: { vmid: 'web-b' } });
  expect(structuredContent).toMatchObject({ state: 'running' });
});

test('a mistyped password and a second factor are asked for, and a no to the plan changes nothing', async () => {
  const sim = await checkedSimulator();
  sim.addUser('root@pam', {}, { password: 'correct horse', totp: '123456' });
  const before = sim.state();
  const { home, open } = newComputer();
  const user = open('user');
  const trusting = `--host 127.0.0.1:${sim.port} --fingerprint ${sim.fingerprint}`;
  const setup = user.start(`pve-mcp setup ${trusting} --level read --username root`);
  await user.sees(/Password of root@pam/);
  user.enter('wrong horse');
  await user.sees(/rejected the login.*Password of root@pam/s);
  user.enter('correct horse');
  await user.sees(/TOTP code/);
  user.enter('123456');
  await user.sees(/Go ahead/);
  user.press('n');
  expect(await setup()).toEqual({ code: 1, shown: expect.stringContaining('changed nothing') });
  expect([sim.state(), readdirSync(home)]).toEqual([before, []]);
});

test('a certificate that the system trusts is not pinned', async () => {
  const sim = await checkedSimulator();
  const home = scratchFolder();
  const [authority, password] = [join(home, 'ca.pem'), join(home, 'password')];
  writeFileSync(authority, sim.caPem);
  writeFileSync(password, sim.admin.password);
  const flags = ['--host', `127.0.0.1:${sim.port}`, '--password-file', password, '--level', 'read', '--yes'];
  const trusting = { HOME: home, NODE_EXTRA_CA_CERTS: authority };
  const { stdout, output } = await run(process.execPath, [BINARY, 'setup', ...flags, '--client', 'cursor'], trusting);
  expect(output).toContain('It is not pinned');
  const { env } = JSON.parse(stdout.replace(/^#.*/, '')).mcpServers.proxmox;
  const doctor = await run(process.execPath, [BINARY, 'doctor', '--json'], { ...env, HOME: home });
  expect(JSON.parse(doctor.stdout).clusters[0].findings).toContainEqual(
    expect.objectContaining({ check: 'tls', detail: expect.stringContaining('signed by Simulated cluster CA') }),
  );
});
