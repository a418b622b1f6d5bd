import { expect, onTestFinished, test } from 'vitest';
import { readSettings, withSshStandIn } from '../../src/core/settings/index.ts';
import { StateFolder } from '../../src/core/state-folder.ts';
import { Gateway } from '../../src/guard/gateway.ts';
import { Guard } from '../../src/guard/guard.ts';
import { Redactor } from '../../src/guard/redaction.ts';
import {
  fixedRequest,
  haMaintenanceRequest,
  moveConfigRequest,
  upgradeRequest,
} from '../../src/pve/node-commands/requests.ts';
import { remoteLine, type SshRequest } from '../../src/pve/ssh-request.ts';
import { type Env, envFor, startLab } from '../support/lab.ts';

const CHECK = fixedRequest('oak', { name: 'check-upgrade' });
const GUEST = { vmid: 120, type: 'vm', node: 'oak' } as const;
const CHANGES = [upgradeRequest('oak'), haMaintenanceRequest('oak', false), moveConfigRequest(GUEST, 'elm')];

/** A guard by itself, since no tool would send the requests that it must refuse. */
async function start(env: Env = {}) {
  const { sim, clock, stateDir } = await startLab();
  const given = readSettings({ ...envFor(sim, stateDir), PVE_SSH_ENABLED: 'true', ...env });
  const cluster = withSshStandIn(given, async (call) => sim.ssh.run(call)).clusters[0]!;
  const journalled: Record<string, unknown>[] = [];
  const echo = (line: string) => void journalled.push(JSON.parse(line));
  const gateway = new Gateway(cluster, { state: new StateFolder(stateDir), clock, redactor: new Redactor(), echo });
  onTestFinished(() => gateway.close());
  const guard = new Guard(gateway, cluster.policy);
  const options = { signal: new AbortController().signal, caller: 'test' };
  const api = guard.open(options);
  async function jobFor(...planned: SshRequest[]) {
    const { approval } = await api.approve(planned);
    const jobApproval = { approval, made: new Map(), altered: new Set<number>() };
    return guard.open({ ...options, job: { author: { caller: 'test', tool: 'test' }, jobApproval } });
  }
  return { sim, api, jobFor, journalled };
}

test('a command that reads works with writes off, and one that changes does not', async () => {
  const { sim, api, journalled } = await start({ PVE_ALLOW_WRITES: 'false' });
  expect((await api.ssh(CHECK)).stdout.toString()).toBe('state none\n');
  for (const request of CHANGES) await expect(api.ssh(request)).rejects.toThrow(/read-only/);
  expect([sim.ssh.changes, journalled]).toEqual([[], []]);
});

test('with SSH off, every command is refused with the setting', async () => {
  const { sim, api } = await start({ PVE_SSH_ENABLED: 'false' });
  await expect(api.ssh(CHECK)).rejects.toThrow(/needs SSH.*PVE_SSH_ENABLED/);
  for (const request of CHANGES) await expect(api.approve([request])).rejects.toThrow(/needs SSH.*PVE_SSH_ENABLED/);
  expect(sim.ssh.commands).toEqual([]);
});

test('policy judges a command by its own effects', async () => {
  const lenient = await start({ PVE_DENY: 'exec,destroy' });
  expect((await lenient.api.approve(CHANGES)).approval.concerns).toEqual([
    'upgrade the packages of node oak',
    'treat oak as POWERED OFF (say yes only if you made sure), and give its guests to other nodes',
  ]);
  for (const env of [{ PVE_DENY: 'admin' }, { PVE_PROTECT: 'vmid:130' }]) {
    const { api } = await start(env);
    for (const request of CHANGES) await expect(api.approve([request])).rejects.toThrow(/effect admin/);
  }
});

test('a job may send only the commands of its plan, for their own nodes and guests', async () => {
  const { sim, jobFor, journalled } = await start();
  const job = await jobFor(...CHANGES);
  const others = [
    upgradeRequest('elm'),
    haMaintenanceRequest('oak', true),
    haMaintenanceRequest('elm', false),
    moveConfigRequest(GUEST, 'ash'),
    moveConfigRequest({ ...GUEST, vmid: 130 }, 'elm'),
    { node: 'oak', argv: upgradeRequest('oak').argv },
  ];
  for (const request of others) await expect(job.ssh(request)).rejects.toThrow(/not what the plan showed/);
  const shell = await jobFor({ node: 'oak', argv: ['true'] });
  await expect(shell.ssh(upgradeRequest('oak'))).rejects.toThrow(/not what the plan showed/);
  expect(sim.ssh.commands).toEqual([]);
  await job.ssh(haMaintenanceRequest('oak', false, 'elm'));
  expect(journalled).toMatchObject([
    { event: 'ssh', node: 'elm', argv: ['pve-mcp-ha-maintenance', 'disable', 'oak'], effects: ['admin'] },
    { event: 'exit', code: 0 },
  ]);
});

test('nothing else runs under the rule of a fixed command', async () => {
  const { sim, api } = await start();
  await expect(api.ssh({ node: 'oak', argv: CHECK.argv })).rejects.toThrow(/may only read/);
  await api.ssh({ ...CHECK, container: 210, argv: ['reboot'] });
  expect(sim.ssh.commands).toMatchObject([{ name: 'check-upgrade', args: [] }]);
});

test('maintenance mode reaches the running HA guests of its node, also one that came after the plan', async () => {
  const { sim, api, jobFor } = await start();
  const request = haMaintenanceRequest('ash', true);
  for (const guest of sim.guests.values()) guest.ha = false;
  const add = (vmid: number, state: 'running' | 'stopped', ha: boolean) =>
    Object.assign(sim.addGuest({ vmid, node: 'ash' }), { state, ha });
  add(901, 'running', true);
  add(902, 'stopped', true);
  add(903, 'running', false);
  expect((await api.approve([request])).approval.requests).toMatchObject([{ guests: [901] }]);
  const job = await jobFor(request);
  add(904, 'running', true);
  await expect(job.ssh(request)).rejects.toThrow(/not what the plan showed/);
});

test.each(['oak; reboot', '$(id)', '../priv', '-h', 'a b', 'a\nb', ''])('%j reaches no command', (text) => {
  const builders = [
    () => upgradeRequest(text),
    () => upgradeRequest('oak', text),
    () => haMaintenanceRequest(text, true, 'oak'),
    () => moveConfigRequest({ ...GUEST, node: text }, 'elm'),
    () => fixedRequest('oak', { name: 'read-configs', of: text }),
    () => fixedRequest('oak', { name: 'probe', addresses: [text] }),
  ];
  for (const build of builders) expect(build).toThrow(/no command was run/);
});

test('a user other than root runs it through sudo', () => {
  expect(remoteLine(CHECK, 'ops', 'mark')).toMatch(/^sudo -n \/bin\/sh /);
  expect(remoteLine(CHECK, 'root', 'mark')).toMatch(/^\/bin\/sh /);
});
