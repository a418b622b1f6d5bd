import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { SimOptions } from '../../src/sim/index.ts';
import {
  checkedSimulator,
  type Env,
  envFor,
  scratchFolder,
  tokenEnv,
  VERSIONS,
  withShortTasks,
} from '../support/lab.ts';
import { run } from './peers/programs.ts';

const SCRIPT = 'scripts/live/main.js';

async function cluster(options?: SimOptions) {
  const sim = withShortTasks(await checkedSimulator(options));
  sim.addGuest({ vmid: 300, name: 'pve-mcp-live-bystander', node: 'oak' }).pool = 'lab';
  const env = { ...envFor(sim, scratchFolder()), PVE_LIVE_TEMPLATE: 'tpl-deb', PVE_LIVE_POOL: 'lab' };
  const live = (more: Env = {}) => run(process.execPath, [SCRIPT], { ...env, ...more });
  return { sim, env, live, before: sim.state() };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('npm run test:live passes, and leaves the cluster as it found it', async () => {
    const { sim, env, before } = await cluster({ version });
    const npm = { PATH: process.env.PATH, HOME: scratchFolder(), npm_config_update_notifier: 'false' };
    const { code, output } = await run('npm', ['run', '-s', 'test:live'], { ...env, ...npm });
    expect(code, output).toBe(0);
    expect(output).toContain(`Proxmox VE ${version}.`);
    expect(output).toContain('21 passed, 0 failed');
    expect(output).not.toContain(sim.admin.tokenSecret);
    expect(sim.tasks.filter(({ type }) => type === 'qmdestroy')).toHaveLength(2);
    expect(sim.state()).toEqual(before);
  });
});

test('a container template passes without SSH, and the report says what was skipped', async () => {
  const { sim, live, before } = await cluster();
  const { code, output } = await live({ PVE_LIVE_TEMPLATE: 'tpl-ct' });
  expect(code, output).toBe(0);
  expect(output).toContain('skip   pve_agent_exec');
  expect(sim.state()).toEqual(before);
});

test('a failure is reported without secret, login or address, and is cleaned up', async () => {
  const { sim, live } = await cluster();
  const token = tokenEnv(sim, { '/': ['Administrator'] });
  const before = sim.state();
  const error = `no luck for ${token.PVE_TOKEN_ID} with ${token.PVE_TOKEN_SECRET} at 127.0.0.7 or ::1`;
  sim.taskFault({ type: 'qmstart', error, times: 2 });
  const { code, output } = await live(token);
  expect(code, output).toBe(1);
  expect(output).toMatch(/FAILED pve_power: start.*\n.*no luck for \[hidden\]/);
  for (const word of [token.PVE_TOKEN_SECRET, 'ops@pve', '127.0.0', '::1']) expect(output).not.toContain(word);
  expect(sim.state()).toEqual(before);
});

test('an interrupted run cleans up', async () => {
  const { sim, env, before } = await cluster();
  const child = spawn(process.execPath, [SCRIPT], { env, stdio: 'ignore' });
  onTestFinished(() => void child.kill('SIGKILL'));
  sim.fault({ method: 'POST', path: /agent\/exec$/, before: () => void child.kill('SIGINT') });
  expect(await once(child, 'close')).toEqual([1, null]);
  expect(sim.tasks.filter(({ type }) => type === 'qmdestroy')).toHaveLength(1);
  expect(sim.state()).toEqual(before);
});

test.each([
  [{ PVE_LIVE_TEMPLATE: undefined }, 'PVE_LIVE_TEMPLATE'],
  [{ PVE_LIVE_POOL: ' ' }, 'PVE_LIVE_POOL'],
  [{ PVE_LIVE_POOL: 'lab; type:vm' }, 'PVE_LIVE_POOL'],
  [{ PVE_ALLOW_WRITES: undefined }, 'PVE_ALLOW_WRITES'],
  [{ PVE_DENY: 'destroy' }, 'PVE_DENY'],
  [{ PVE_HOST: undefined }, 'PVE_HOST is not set'],
])('with %o it does nothing, and names the setting', async (env, named) => {
  const { sim, live } = await cluster();
  const { code, output } = await live(env);
  expect(code, output).toBe(2);
  expect(output).toMatch(new RegExp(`^Nothing was done.*${named}`, 's'));
  expect(sim.connections).toBe(0);
});
