import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

test('values sent as strings are repaired', async () => {
  const { ok } = await startLab();
  expect(
    await ok('pve_agent_exec', { vmid: 120, command: '["id","-u"]', timeout: '20', dry_run: 'false' }),
  ).toMatchObject({ status: 'done', stdout: '0\n' });
});

test.each([
  ['hostname', ['hostname']],
  [
    ['sleep', 1],
    ['sleep', '1'],
  ],
])('the command %j is repaired', async (command, argv) => {
  const { ok, sim } = await startLab();
  await ok('pve_agent_exec', { vmid: ' web-a ', command });
  expect(sim.guest(120).executed).toMatchObject([{ argv }]);
});

test("an unknown key is refused with the nearest name; a host's key is dropped", async () => {
  const { ok, error, sim } = await startLab();
  expect(await error('pve_power', { vmid: 120, action: 'stop', dryrun: true })).toMatch(
    /^invalid_input: .*"dryrun".*Did you mean dry_run\?/,
  );
  expect(await error('pve_power', { vmid: 120, action: 'stop', dry_run: 'perhaps' })).toMatch(
    /^invalid_input: dry_run must be true or false/,
  );
  expect(sim.requests).toEqual([]);
  expect(await ok('pve_power', { vmid: 120, action: 'stop', toolCallId: 'x', sessionId: 'y' })).toMatchObject({
    state: 'stopped',
  });
});

const CHANGES = [
  ['pve_clone', { vmid: 9000 }],
  ['pve_power', { vmid: 120, action: 'stop' }],
  ['pve_agent_exec', { vmid: 120, command: ['id'] }],
] as const;

test.each(CHANGES)('by default, %s is neither listed nor run', async (name, args) => {
  const { error, tools, sim } = await startLab({ env: { PVE_ALLOW_WRITES: undefined } });
  expect(tools.filter((tool) => !tool.annotations?.readOnlyHint)).toEqual([]);
  expect(await error(name, args)).toMatch(/^denied: .*PVE_ALLOW_WRITES=true/);
  expect(sim.requests).toEqual([]);
});

test.each(CHANGES)('a dry run of %s only reads', async (name, args) => {
  const { call, sim } = await startLab();
  const { data, text } = await call(name, { ...args, dry_run: 'true' });
  expect(data).toMatchObject({ status: 'planned', plan: [{ action: expect.any(String) }] });
  expect(text).toMatch(/^planned: nothing was changed\n- /);
  expect(new Set(sim.requests.map(({ method }) => method))).toEqual(new Set(['GET']));
});

test('an unknown tool is a protocol error that suggests a name', async () => {
  await expect((await startLab()).call('pve_clon')).rejects.toMatchObject({
    code: -32602,
    message: expect.stringContaining('pve_clone'),
  });
});

test('a credential that Proxmox echoes is redacted from the error', async () => {
  const { error, sim } = await startLab();
  sim.fault({ path: /resources/, effect: { status: 500, reason: `bad header ${sim.admin.tokenSecret}` } });
  expect(await error('pve_list')).toBe('failed: Proxmox answered: bad header [redacted].');
});
