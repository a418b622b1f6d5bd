import { describe, expect, it } from 'vitest';
import { type Bench, startBench } from './harness.ts';

const AGENT = '/nodes/oak/qemu/120/agent';

function launched(...argv: string[]) {
  const escaped = (byte: number) => `\\0${byte.toString(8).padStart(3, '0')}`;
  return [
    '/bin/sh',
    '-c',
    'any script',
    'pve-mcp',
    ...argv.map((word) => Array.from(Buffer.from(word), escaped).join('')),
  ];
}

function encoded(program: string, commandLine: string) {
  const term = (text: string) => `(d '${Buffer.from(text).toString('base64')}')`;
  const script = Buffer.from(`run ${term(program)} ${term(commandLine)}`, 'utf16le').toString('base64');
  return ['powershell.exe', '-NoProfile', '-EncodedCommand', script];
}

async function exec({ call }: Bench, command: string[], input?: string) {
  const { pid } = (await call('POST', `${AGENT}/exec`, { command, 'input-data': input })).data;
  return (await call('GET', `${AGENT}/exec-status?pid=${pid}`)).data;
}

describe('a Linux guest', () => {
  it('unwraps the launcher, and returns bytes as Latin-1', async () => {
    const bench = await startBench();
    const argv = ['printf', '%s\n', 'a b', '$HOME;\\', 'Grüße ✓', ''];
    const { 'out-data': output } = await exec(bench, launched(...argv));
    expect(Buffer.from(output, 'latin1').toString()).toBe('a b\n$HOME;\\\nGrüße ✓\n\n');
    expect(bench.sim.guest(120).executed).toEqual([{ argv, stdin: Buffer.alloc(0) }]);
  });

  it('tells a missing program, one that is not emulated, and a signal apart', async () => {
    const bench = await startBench();
    bench.sim.guest(120).programs.crash = () => ({ signal: 9 });
    expect(await exec(bench, launched('nope'))).toMatchObject({
      exitcode: 127,
      'err-data': expect.stringContaining('not found'),
    });
    expect(await exec(bench, launched('apt-get'))).toMatchObject({
      exitcode: 1,
      'err-data': expect.stringContaining('emulate'),
    });
    expect(await exec(bench, launched('crash'))).toEqual({ exited: 1, exitcode: 137 });
  });

  it.each([524_289, 524_290, 5_000_000])('keeps the head and tail of %i bytes', async (size) => {
    const bench = await startBench();
    const stdout = Buffer.alloc(size, '0123456');
    bench.sim.guest(120).programs.flood = () => ({ stdout });
    const { 'out-data': output } = await exec(bench, launched('flood'));
    expect(output === `${stdout.subarray(0, 262_144).toString()}${stdout.subarray(-262_145).toString()}`).toBe(true);
  });

  it.each([
    ['false || echo b && echo c', 'b\nc\n', 0],
    ['set -e\necho a # note\nfalse\necho b', 'a\n', 1],
    ['seq 3 | wc -l; exit 4', '3\n', 4],
    ['for a in b; do echo; done', undefined, 2],
  ])('runs the script %j', async (script, output, exitCode) => {
    const status = await exec(await startBench(), launched('sh'), script);
    expect([status['out-data'], status.exitcode]).toEqual([output, exitCode]);
  });

  it('has only loopback, link-local and extra addresses until its NIC gets one', async () => {
    const { sim, clock, call, run } = await startBench();
    Object.assign(sim.timings, { boot: 0, address: 8000 });
    Object.assign(sim.guest(120), {
      state: 'stopped',
      extraInterfaces: [{ name: 'docker0', addresses: ['198.51.100.1/24'] }],
    });
    await run('/nodes/oak/qemu/120/status/start');
    const addresses = async () =>
      (await call('GET', `${AGENT}/network-get-interfaces`)).body.match(/(?<="ip-address":")[^"]+/g);
    expect(await addresses()).toEqual(['127.0.0.1', '::1', '198.51.100.1', 'fe80::0:ff:fe00:120']);
    await clock.advance(8000);
    expect(await addresses()).toContain('192.0.2.20');
  });
});

describe('a Windows guest', () => {
  it('has no /bin/sh, and unwraps encoded PowerShell', async () => {
    const bench = await startBench();
    const guest = Object.assign(bench.sim.guest(120), { os: 'windows' as const });
    const { reason } = await bench.call('POST', `${AGENT}/exec`, { command: launched('echo') });
    expect(reason).toContain('Failed to execute child process');
    expect((await exec(bench, encoded('cmd.exe', '/c echo "é ü"'))).exitcode).toBe(0);
    expect(guest.executed.map(({ argv }) => argv)).toEqual([['cmd.exe', '/c', 'echo', 'é ü']]);
    expect((await exec(bench, encoded('nöpe.exe', ''))).exitcode).toBe(127);
  });
});
