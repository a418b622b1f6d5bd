import { describe, expect, test } from 'vitest';
import { startTeam, writesTo } from '../support/team.ts';

const cluster = 'east';

async function annAndBob(keys = {}) {
  const team = await startTeam({ callers: { ann: {}, bob: {} }, ...keys });
  return { ...team, ann: await team.connect({ caller: 'ann' }), bob: await team.connect({ caller: 'bob' }) };
}

describe("a caller's policy", () => {
  test('gives it its own tools and clusters', async () => {
    const callers = { viewer: { allow_writes: false }, ci: { tools: ['clone', 'list'], clusters: ['west'] } };
    const { connect, east } = await startTeam({ callers });
    expect((await connect({ caller: 'viewer' })).tools.every(({ annotations }) => annotations?.readOnlyHint)).toBe(
      true,
    );
    const ci = await connect({ caller: 'ci' });
    expect(ci.tools.map(({ name }) => name)).toEqual(['pve_list', 'pve_clone']);
    expect(await ci.error('pve_power', { cluster: 'west', vmid: 120, action: 'stop' })).toMatch(
      /tools in \[callers.ci\]/,
    );
    expect(await ci.error('pve_clone', { cluster, vmid: 9000 })).toMatch(
      /^invalid_input: cluster must be one of west,/,
    );
    expect((await ci.ok('pve_list')).total).toBe(8);
    expect(east.requests).toEqual([]);
  });

  test("cannot widen the cluster's", async () => {
    const { connect, east } = await startTeam({
      east: { scope: 'vmid:120,130', deny: 'exec' },
      west: { allow_writes: false },
      callers: { bold: { allow_writes: true, scope: 'vmid:120,210', deny: [], confirm: 'off', ssh_enabled: true } },
    });
    const { ok, error, tools } = await connect({ caller: 'bold' });
    expect(tools.map(({ name }) => name)).not.toContain('pve_node_ssh');
    expect(await error('pve_power', { cluster: 'west', vmid: 120, action: 'stop' })).toMatch(/^denied/);
    for (const vmid of [130, 210])
      expect(await error('pve_power', { cluster, vmid, action: 'stop' })).toMatch(/outside/);
    expect(await error('pve_agent_exec', { cluster, vmid: 120, command: ['id'] })).toMatch(/^denied/);
    expect(await ok('pve_destroy', { cluster, vmid: 120, stop: true })).toMatchObject({ status: 'needs_confirmation' });
    expect(writesTo(east)).toEqual([]);
    expect(await ok('pve_power', { cluster, vmid: 120, action: 'stop' })).toMatchObject({ state: 'stopped' });
  });

  test('puts a new guest within both scopes', async () => {
    const { connect, east } = await startTeam({
      east: { scope: 'tag:managed' },
      callers: { ci: { scope: 'vmid:500-599' } },
    });
    const { vmid } = await (await connect({ caller: 'ci' })).ok('pve_clone', { cluster, vmid: 9000 });
    expect([vmid, east.guests.get(vmid)?.config.tags]).toEqual([500, expect.stringContaining('managed')]);
  });

  test('with a slip in its tools stops the start', async () => {
    await expect(startTeam({ callers: { ci: { tools: '-destory' } } })).rejects.toThrow(
      /tools in \[callers.ci\].*destory/,
    );
  });
});

describe("one caller cannot use another's", () => {
  test('handle or command output', async () => {
    const { ann, bob, east, clock } = await annAndBob();
    const command = ['sh', '-c', 'sleep 5; echo private'];
    const { handle } = await ann.ok('pve_agent_exec', { cluster, vmid: 120, command, timeout: 0 });
    const { pid } = ann.echoed.map((line) => JSON.parse(line)).find((record) => record.pid);
    const status = { cluster, path: '/nodes/oak/qemu/120/agent/exec-status', params: { pid } };
    expect(await bob.error('pve_api', status)).toMatch(/^denied: another caller/);
    await clock.pass(6000);
    for (const tool of ['pve_wait', 'pve_logs', 'pve_cancel'])
      expect(await bob.error(tool, { cluster, handle })).toMatch(/^not_found/);
    expect(await ann.ok('pve_wait', { handle })).toMatchObject({ stdout: 'private\n' });
    expect(writesTo(east).filter(({ path }) => path.endsWith('/exec'))).toHaveLength(1);

    const [row] = (await bob.ok('pve_list', { kind: 'changes', where: 'caller=ann' })).items;
    expect(row).toMatchObject({ caller: 'ann', tool: 'pve_agent_exec', guests: [120] });
    expect(JSON.stringify(row)).not.toContain('private');
    expect((await ann.call('pve_list', { kind: 'changes' })).text).toContain('private');
  });

  test('running job, by making the same call', async () => {
    const { ann, bob, east } = await annAndBob();
    const args = { cluster, vmid: 120, command: ['sleep', '5'] };
    const [first, second] = await Promise.all([ann.ok('pve_agent_exec', args), bob.ok('pve_agent_exec', args)]);
    expect(first.change).not.toBe(second.change);
    expect(writesTo(east).filter(({ path }) => path.endsWith('/exec'))).toHaveLength(2);
  });

  test('confirmation', async () => {
    const { ann, bob, east } = await annAndBob();
    const args = { cluster, vmid: 120, stop: true };
    const { confirm } = await ann.ok('pve_destroy', args);
    expect(await bob.error('pve_destroy', { ...args, confirm })).toMatch(/^denied/);
    expect(east.guests.has(120)).toBe(true);
    await ann.ok('pve_destroy', { ...args, confirm });
    expect(east.guests.has(120)).toBe(false);
  });

  test('undo', async () => {
    const { ann, bob } = await annAndBob();
    const { change } = await ann.ok('pve_power', { cluster, vmid: 120, action: 'stop' });
    expect((await bob.ok('pve_list', { kind: 'changes' })).items).toMatchObject([{ change, undoable: false }]);
    expect(await bob.error('pve_undo', { cluster, change })).toMatch(/^not_found/);
    expect((await ann.ok('pve_undo', { cluster, change })).results).toMatchObject([{ state: 'running' }]);
  });
});
