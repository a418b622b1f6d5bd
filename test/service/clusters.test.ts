import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { readSettings } from '../../src/core/settings/index.ts';
import { Service } from '../../src/service/service.ts';
import { startLab } from '../support/lab.ts';
import { clusterTable, configFile, startTeam, writesTo } from '../support/team.ts';

test('cluster is on every tool with several clusters, and on none with one', async () => {
  for (const { inputSchema } of (await startLab()).tools) expect(inputSchema.properties).not.toHaveProperty('cluster');
  const { tools } = await startTeam();
  for (const { inputSchema } of tools)
    expect(inputSchema.properties?.cluster).toMatchObject({ enum: ['east', 'west'] });
  const optional = tools.filter(({ inputSchema }) => !inputSchema.required?.includes('cluster'));
  expect(optional.map(({ name }) => name)).toEqual(['pve_status', 'pve_list', 'pve_logs', 'pve_wait']);
});

describe('a change', () => {
  test('must name its cluster', async () => {
    const { error, east, west } = await startTeam();
    expect(await error('pve_power', { vmid: 120, action: 'stop' })).toBe(
      'invalid_input: cluster is required (east, west).',
    );
    expect(await error('pve_power', { vmid: 120, action: 'stop', cluster: 'north' })).toMatch(/one of east, west/);
    expect([...east.requests, ...west.requests]).toEqual([]);
  });

  test("goes there alone, with that cluster's login, and is journalled under its name", async () => {
    const { ok, east, west, echoed } = await startTeam();
    await ok('pve_clone', { cluster: 'west', vmid: 'tpl-deb', name: 'web-b' });
    expect(west.guests.get(100)?.config.name).toBe('web-b');
    expect(east.requests).toEqual([]);
    expect(new Set(echoed.map((line) => JSON.parse(line).cluster))).toEqual(new Set(['west']));
  });

  test('is not joined with the same one on another cluster', async () => {
    const { ok, east, west } = await startTeam();
    await Promise.all(['east', 'west'].map((cluster) => ok('pve_clone', { cluster, vmid: 9000, name: 'web-b' })));
    expect([east, west].map((sim) => sim.guests.get(100)?.config.name)).toEqual(['web-b', 'web-b']);
  });

  test('is confirmed for one cluster only', async () => {
    const { ok, error, east, connect } = await startTeam();
    const args = { vmid: 120, stop: true };
    const { confirm } = await ok('pve_destroy', { ...args, cluster: 'west' });
    expect(await error('pve_destroy', { ...args, cluster: 'east', confirm })).toMatch(/^denied: .*not given for this/);
    const questions: string[] = [];
    const asking = await connect({ person: (question) => (questions.push(question), { action: 'decline' }) });
    await asking.error('pve_destroy', { ...args, cluster: 'east' });
    expect(questions[0]).toMatch(/^On the cluster east, /);
    expect(writesTo(east)).toEqual([]);
  });

  test('is found again by its handle, and undone on its own cluster only', async () => {
    const { ok, error, east } = await startTeam();
    const { handle } = await ok('pve_power', { cluster: 'west', vmid: 120, action: 'stop', timeout: 0 });
    const { change } = await ok('pve_wait', { handle });
    expect((await ok('pve_logs', { handle })).total).toBeGreaterThan(0);
    expect(await error('pve_wait', { handle, cluster: 'east' })).toMatch(/^not_found/);
    expect(await error('pve_wait', { handle: 'aaaaaaaaaa' })).toMatch(/^not_found/);
    expect(await error('pve_undo', { change, cluster: 'east' })).toMatch(/^not_found/);
    expect((await ok('pve_undo', { change, cluster: 'west' })).results).toMatchObject([{ state: 'running' }]);
    expect(east.requests).toEqual([]);
  });
});

test('a UPID does not tell its cluster', async () => {
  const { ok, error, west } = await startTeam();
  await ok('pve_power', { cluster: 'west', vmid: 120, action: 'stop' });
  const handle = west.tasks.at(-1)?.upid;
  expect(await error('pve_wait', { handle })).toMatch(/^invalid_input: cluster is required \(east, west\)/);
  expect(await ok('pve_wait', { handle, cluster: 'west' })).toMatchObject({ exit_status: 'OK' });
});

test('each cluster has its own policy, and the environment narrows them all', async () => {
  const { ok, error, east, west, connect } = await startTeam({ east: { allow_writes: false } });
  const stop = { vmid: 120, action: 'stop' };
  expect(await error('pve_power', { ...stop, cluster: 'east' })).toMatch(
    /^denied: pve_power is not offered on east: .*allow_writes=true in \[clusters.east\]/,
  );
  const post = { method: 'POST', path: '/nodes/oak/qemu/120/status/stop' };
  expect(await error('pve_api', { ...post, cluster: 'east' })).toMatch(/^denied/);
  expect((await ok('pve_api', { path: '/version', cluster: 'east' })).data.version).toMatch(/^9/);

  const narrowed = await connect({ env: { PVE_ALLOW_WRITES: 'true', PVE_PROTECT: 'vmid:120' } });
  expect(await narrowed.error('pve_power', { vmid: 210, action: 'stop', cluster: 'east' })).toMatch(/read-only/);
  expect(await narrowed.error('pve_power', { ...stop, cluster: 'west' })).toMatch(/^denied: .*protected/);
  expect([...writesTo(east), ...writesTo(west)]).toEqual([]);
});

describe('without cluster', () => {
  test('pve_status covers all', async () => {
    const { call, ok } = await startTeam();
    const { data, text } = await call('pve_status');
    expect(data.clusters.map(({ cluster, version }) => [cluster, version[0]])).toEqual([
      ['east', '9'],
      ['west', '8'],
    ]);
    expect(text).toMatch(/^cluster east, Proxmox VE 9[^]*\n\ncluster west, Proxmox VE 8/);
    expect(await ok('pve_status', { cluster: 'west' })).toMatchObject({ cluster: 'west', quorate: true });
  });

  test('pve_list sorts, filters and pages across all', async () => {
    const { ok, west } = await startTeam();
    expect((await ok('pve_list')).total).toBe(13);
    const page = await ok('pve_list', { sort: 'vmid', limit: 3, offset: 1 });
    expect(page.items.map(({ cluster, vmid }) => `${cluster} ${vmid}`)).toEqual(['west 120', 'east 130', 'west 130']);
    expect(page.next_offset).toBe(4);
    Object.assign(west.guests.get(120)?.config ?? {}, { cores: 7 });
    const big = await ok('pve_list', { fields: ['cores'], where: 'cores>6', select: 'name:web-a' });
    expect(big.items).toMatchObject([{ cluster: 'west', vmid: 120, cores: 7 }]);
    expect((await ok('pve_list', { cluster: 'east' })).total).toBe(5);
  });

  test('the newest rows come first, whichever cluster has them', async () => {
    const { ok, clock } = await startTeam();
    for (const cluster of ['east', 'west']) {
      await ok('pve_power', { cluster, vmid: 120, action: 'stop' });
      await clock.pass(5000);
    }
    expect((await ok('pve_list', { kind: 'changes' })).items.map(({ cluster }) => cluster)).toEqual(['west', 'east']);
  });

  test.each(['closed', 'silent'])('a cluster that is %s is a warning', async (how) => {
    const { ok, east, clock } = await startTeam();
    if (how === 'closed') await east.close();
    else east.fault({ path: /./, effect: 'stall', times: 1000 });
    const began = clock.now();
    const [list, status] = await Promise.all([ok('pve_list'), ok('pve_status')]);
    expect([list.total, status.clusters.length]).toEqual([8, 1]);
    for (const { warnings } of [list, status])
      expect(warnings).toEqual([expect.stringMatching(/cluster east is left out/)]);
    expect(clock.now() - began).toBeLessThanOrEqual(10_000);
  });

  test('a cluster that is only slow is waited for', async () => {
    const { ok, east } = await startTeam();
    east.fault({ path: /resources/, effect: 'stall' });
    expect((await ok('pve_list')).total).toBe(13);
  });

  test("all clusters down is an error, and a node's trouble names its cluster", async () => {
    const { ok, error, east, west } = await startTeam();
    west.setNodeOnline('ash', false);
    expect((await ok('pve_list')).warnings).toEqual([expect.stringMatching(/^west: .*ash/)]);
    expect(await error('pve_list', { select: 'colour:red' })).toMatch(/^invalid_input: selector/);
    expect(await error('pve_list', { node: 'yew' })).toMatch(/^not_found: there is no node/);
    await Promise.all([east.close(), west.close()]);
    expect(await error('pve_list')).toMatch(/^unreachable: east: .*\nwest: /);
  });
});

test("a finding's next call names its cluster", async () => {
  const { ok } = await startTeam();
  const fixes = (await ok('pve_diagnose', { cluster: 'west' })).findings.flatMap(({ fix }) => fix ?? []);
  expect(new Set(fixes.map(({ args }) => args.cluster))).toEqual(new Set(['west']));
});

test('a guest resource, a prompt and their completion take a cluster', async () => {
  const { client, clock, west } = await startTeam();
  const [{ uriTemplate }] = (await client.listResourceTemplates()).resourceTemplates;
  Object.assign(west.guests.get(120)?.config ?? {}, { name: 'web-west' });
  await clock.pass(15_000);
  const uri = uriTemplate.replace('{cluster}', 'west').replace('{vmid}', '120');
  expect((await clock.during(client.readResource({ uri }))).contents).toMatchObject([
    { text: expect.stringContaining('web-west') },
  ]);

  const name = 'restore-drill';
  await expect(client.getPrompt({ name, arguments: { vmid: '120' } })).rejects.toThrow('cluster is required');
  const { messages } = await client.getPrompt({ name, arguments: { vmid: '120', cluster: 'west' } });
  expect(messages).toMatchObject([{ content: { text: expect.stringContaining('on the cluster "west"') } }]);

  const complete = async (argument, given = {}) =>
    (
      await clock.during(
        client.complete({ ref: { type: 'ref/prompt', name }, argument, context: { arguments: given } }),
      )
    ).completion.values;
  expect(await complete({ name: 'cluster', value: 'w' })).toEqual(['west']);
  expect(await complete({ name: 'vmid', value: 'web' }, { cluster: 'west' })).toEqual(['web-west']);
});

test('a call across clusters that is cancelled before it begins leaves no rejection unhandled', async () => {
  const { stateDir, east, west } = await startTeam();
  const PVE_CONFIG = configFile({
    state_dir: stateDir,
    clusters: { east: clusterTable(east), west: clusterTable(west) },
  });
  const service = new Service(readSettings({ PVE_CONFIG }));
  onTestFinished(() => service.close());
  const onStray = vi.fn();
  process.on('unhandledRejection', onStray);
  onTestFinished(() => void process.off('unhandledRejection', onStray));

  const dispatcher = service.dispatcher();
  const tools = dispatcher.offered.filter(({ name }) => name === 'pve_list' || name === 'pve_status');
  const replies = await Promise.all(tools.map((tool) => dispatcher.call(tool, {}, { signal: AbortSignal.abort() })));
  await new Promise(setImmediate);
  expect(replies.map(({ result }) => result)).toEqual([undefined, undefined]);
  expect(onStray).not.toHaveBeenCalled();
});
