// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, scratchFolder, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { GIB, movesIn, startEmptyLab } from './balance-scenes.ts';

const RUN = { timeout: 3600 };
const MINUTE = 60_000;

/** Oak has three guests of 20 points, and the other nodes have none. */
async function startUneven(options?: Parameters<typeof startEmptyLab>[0]) {
  const lab = await startEmptyLab(options);
  for (const vmid of [301, 302, 303]) lab.add(vmid, 'oak', 20);
  return { ...lab, places: () => [301, 302, 303].map(lab.nodeOf).sort() };
}

/** HA reports on its nodes only once it has a guest. */
function closeAsh(sim: Lab['sim']) {
  sim.addGuest({ vmid: 400, name: 'spare', node: 'oak', ha: true });
  sim.node('ash').maintenance = true;
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('it makes the moves that it showed, then none, and undo reverts them', async () => {
    const { ok, call, places, nodeOf, writes } = await startUneven({ version });
    const shown = await call('pve_balance', { dry_run: true });
    expect(shown.text).toContain('- load of oak: memory 65%, CPU 2% → memory 25%, CPU 2%');
    expect(writes()).toEqual([]);

    const { data, text } = await call('pve_balance', RUN);
    expect(places()).toEqual(['ash', 'elm', 'oak']);
    for (const move of movesIn(shown.data)) expect(move).toContain(nodeOf(Number.parseInt(move, 10)));
    expect(data).toMatchObject({ status: 'done', moved: 2, spread: { before: { mem_percent: 60 } } });
    expect(data.nodes).toContainEqual({
      node: 'elm',
      before: { mem_percent: 5, cpu_percent: 2 },
      after: { mem_percent: 25, cpu_percent: 2 },
    });
    expect(text).toContain('oak\t65%\t25%');

    expect(await ok('pve_balance', RUN)).toMatchObject({ moved: 0, reason: expect.stringContaining('within 10') });
    expect(writes()).toHaveLength(2);
    await ok('pve_undo', { change: data.change, ...RUN });
    expect(places()).toEqual(['oak', 'oak', 'oak']);
    expect((await ok('pve_balance', RUN)).moved).toBe(2);
  });
});

describe('load', () => {
  test("others' moves count at once, and for as long as the history has the old load", async () => {
    const { ok, planned, clock } = await startUneven();
    await ok('pve_migrate', { vmid: 301, target: 'elm' });
    expect(await planned()).toEqual(['302 ash']);
    await ok('pve_migrate', { vmid: 303, target: 'ash' });
    for (const minutes of [0, 20, 25, 25]) {
      await clock.during(clock.sleep(minutes * MINUTE));
      expect(await planned()).toEqual([]);
    }
  });

  test('a run that max_moves cut short goes on', async () => {
    const { ok, places } = await startUneven();
    const first = await ok('pve_balance', { max_moves: 1, ...RUN });
    expect([first.moved, first.warnings]).toEqual([1, [expect.stringContaining('Repeat the call')]]);
    expect((await ok('pve_balance', { max_moves: 1, ...RUN })).moved).toBe(1);
    expect((await ok('pve_balance', { max_moves: 1, ...RUN })).moved).toBe(0);
    expect(places()).toEqual(['ash', 'elm', 'oak']);
  });

  test('a spike moves nothing, and lasting CPU load does', async () => {
    const { sim, clock, add, planned } = await startEmptyLab();
    for (const [index, node] of ['oak', 'elm', 'ash'].entries()) {
      add(310 + index, node, 1, { cores: 2 });
      add(320 + index, node, 10);
    }
    sim.addLoad('oak', { memory: 60 * GIB, cores: 12 }, clock.now() - 4 * MINUTE);
    expect(await planned()).toEqual([]);
    sim.addLoad('elm', { cores: 6 }, 0);
    expect(await planned()).toEqual([expect.stringMatching(/^311 /)]);
  });

  test('a guest that has just stopped no longer counts', async () => {
    const { sim, clock, add, planned } = await startEmptyLab();
    for (const [index, node] of ['oak', 'elm', 'ash'].entries()) add(310 + index, node, 10);
    const large = add(300, 'oak', 40);
    Object.assign(large, { state: 'stopped', load: { ...large.load, until: clock.now() } });
    sim.addLoad('oak', { memory: -40 * GIB });
    sim.refreshResources();
    expect(await planned()).toHaveLength(1);
    sim.addTask({ node: 'oak', type: 'qmstop', id: '300', hoursAgo: 0 });
    expect(await planned()).toEqual([]);
  });

  test("nodes are compared by their own size, without ZFS's cache, and with load that is no guest's", async () => {
    const { sim, add, planned } = await startEmptyLab();
    sim.node('oak').memoryTotal = 300 * GIB;
    for (const [index, node] of ['oak', 'oak', 'oak', 'elm', 'ash'].entries()) add(310 + index, node, 20);
    sim.addLoad('elm', { memory: 45 * GIB }, 0);
    sim.node('elm').arc = 45 * GIB;
    expect(await planned()).toEqual([]);
    sim.node('elm').arc = 0;
    expect(await planned()).toEqual(['313 oak']);
  });

  test('a node or guest with a short history is unknown, not idle', async () => {
    const { sim, clock, ok } = await startUneven();
    sim.node('ash').recordedSince = clock.now() - 5 * MINUTE;
    for (const vmid of [301, 302]) sim.guest(vmid).createdAt = clock.now() - 5 * MINUTE;
    const result = await ok('pve_balance', { dry_run: true });
    expect(movesIn(result)).toEqual(['303 elm']);
    expect(result.warnings.join('\n')).toMatch(
      /load of ash is unknown.*app-301 \(301\) stays on oak: it has under 10/s,
    );
  });

  test('after the move of a guest without history, its nodes wait for new samples', async () => {
    const { sim, clock, ok, planned } = await startUneven();
    await ok('pve_migrate', { vmid: 301, target: 'elm' });
    sim.guest(301).createdAt = Infinity;
    expect(await planned()).toEqual([]);
    await clock.during(clock.sleep(12 * MINUTE));
    expect(await planned()).toEqual(['302 ash']);
  });

  test('a live migration leaves out its two nodes, and an offline one none', async () => {
    const { sim, add, ok, error, planned } = await startUneven({ extraNodes: 2 });
    sim.timings.migrate = 600_000;
    add(310, 'oak', 1, { state: 'stopped', storage: 'local-lvm' });
    add(311, 'node-4', 1);
    expect((await ok('pve_migrate', { vmid: 310, target: 'elm', timeout: 5 })).status).toBe('running');
    expect(await planned({ select: 'type:vm' })).not.toEqual([]);
    await ok('pve_migrate', { vmid: 311, target: 'node-5', timeout: 20 });
    expect(await error('pve_balance')).toMatch(/^conflict: guest 311 is migrating/);
    sim.addTask({ node: 'node-5', type: 'qmstart', id: '311', hoursAgo: 0 });
    const result = await ok('pve_balance', { dry_run: true });
    expect(
      movesIn(result)
        .map((move) => move.split(' ')[1])
        .sort(),
    ).toEqual(['ash', 'elm']);
    expect(result.warnings).toContain('no guest moves from or to node-4, node-5, since guest 311 is migrating there.');
  });

  test('a guest that has arrived counts with what it uses, so a second server finds nothing to move', async () => {
    const { sim, ok, connect } = await startEmptyLab();
    sim.nodes.delete('ash');
    for (let vmid = 300; vmid < 308; vmid++)
      sim.addBusyGuest({ vmid, node: 'oak', storage: 'ceph', config: { memory: 40 * 1024 } }, { memory: 0.25, cpu: 0 });
    expect((await ok('pve_balance', RUN)).moved).toBe(4);
    const other = await connect({ env: { PVE_STATE_DIR: scratchFolder() } });
    expect((await other.ok('pve_balance', RUN)).moved).toBe(0);
  });

  test('a guest that becomes movable just after a run is moved', async () => {
    const { sim, ok } = await startUneven();
    for (const vmid of [302, 303]) sim.guest(vmid).config.lock = 'backup';
    expect((await ok('pve_balance', RUN)).moved).toBe(1);
    for (const vmid of [302, 303]) delete sim.guest(vmid).config.lock;
    expect((await ok('pve_balance', RUN)).moved).toBe(1);
  });

  test('a running migration refuses the call if it leaves one node', async () => {
    const { sim, ok, error } = await startUneven();
    sim.timings.migrate = 600_000;
    await ok('pve_migrate', { vmid: 301, target: 'elm', timeout: 5 });
    expect(await error('pve_balance')).toMatch(/^conflict: guest 301 is migrating/);
  });
});

describe('which guests move', () => {
  test('a live move on shared disks comes before a copy, and that before a restart', async () => {
    const { sim, add, planned, ok } = await startEmptyLab();
    sim.addLoad('ash', { memory: 40 * GIB }, 0);
    sim.addLoad('elm', { memory: 20 * GIB }, 0);
    add(301, 'oak', 20, { kind: 'lxc' });
    add(302, 'oak', 20, { storage: 'local-lvm' });
    add(303, 'oak', 20);
    expect(await planned()).toEqual(['303 elm']);
    expect(await planned({ select: '!vmid:303' })).toEqual(['302 elm']);
    const { warnings } = await ok('pve_balance', { select: 'type:container', ...RUN });
    expect(warnings.join()).toContain('app-301 (301) was restarted');
  });

  test('apart holds against guests that are there and guests that arrive', async () => {
    const { sim, add, planned } = await startEmptyLab();
    add(300, 'elm', 1, { config: { tags: 'dns' } });
    for (const vmid of [301, 302, 303, 304]) add(vmid, 'oak', 15, { config: { tags: 'dns' } });
    expect(await planned({ apart: ['tag:dns'] })).toEqual(['301 ash']);
    expect(sim.guest(301).node).toBe('oak');
  });

  test('a member of a set may go to a node that another has left, and undo reverts that', async () => {
    const { sim, add, planned, ok, nodeOf } = await startEmptyLab();
    sim.addLoad('oak', { memory: 30 * GIB }, 0);
    sim.addLoad('ash', { memory: 25 * GIB }, 0);
    add(301, 'oak', 30, { config: { tags: 'db' } });
    add(302, 'elm', 8, { config: { tags: 'db' } });
    const apart = ['tag:db'];
    expect(await planned({ apart })).toEqual(['302 ash', '301 elm']);
    const { change } = await ok('pve_balance', { apart, ...RUN });
    expect([301, 302].map(nodeOf)).toEqual(['elm', 'ash']);
    await ok('pve_undo', { change, ...RUN });
    expect([301, 302].map(nodeOf)).toEqual(['oak', 'elm']);
  });

  test('a replicated guest goes only to its replica', async () => {
    const { sim, add, planned } = await startEmptyLab();
    sim.storage('local-zfs').nodes = undefined;
    sim.addLoad('oak', { memory: 50 * GIB }, 0);
    sim.addLoad('elm', { memory: 10 * GIB }, 0);
    add(301, 'oak', 20, { kind: 'lxc', storage: 'local-zfs' });
    sim.node('oak').replication.push({ guest: 301, target: 'elm' });
    expect(await planned()).toEqual(['301 elm']);
  });

  test('HA gets no move that it forbids or would take back', async () => {
    const { sim, planned, ok } = await startUneven();
    for (const vmid of [301, 302, 303]) sim.guest(vmid).ha = true;
    sim.haRules.push(
      { rule: 'home', type: 'node-affinity', resources: 'vm:301,vm:302', nodes: 'oak:2,elm:1,ash:1' },
      { rule: 'licence', type: 'node-affinity', resources: 'vm:303', nodes: 'oak,elm', strict: 1 },
    );
    expect(await planned()).toEqual(['303 elm']);
    sim.options.crs = 'ha=dynamic,ha-auto-rebalance=1';
    const { moved, warnings } = await ok('pve_balance');
    expect([moved, warnings[0]]).toEqual([0, expect.stringContaining('HA rebalances its guests itself')]);
  });

  test('guests that HA keeps together move as one, and all count', async () => {
    const { sim, add, planned, ok, nodeOf } = await startEmptyLab();
    sim.addLoad('oak', { memory: 20 * GIB }, 0);
    sim.addLoad('ash', { memory: 20 * GIB }, 0);
    for (const vmid of [301, 302]) add(vmid, 'oak', 10, { ha: true });
    sim.haRules.push({ rule: 'pair', type: 'resource-affinity', affinity: 'positive', resources: 'vm:301,vm:302' });
    expect(await planned({ max_moves: 1 })).toEqual([]);
    expect(await planned({ select: '301' })).toEqual([]);
    expect(await planned()).toEqual(['301 elm', '302 elm']);
    const { moved, change } = await ok('pve_balance', RUN);
    expect([moved, nodeOf(301), nodeOf(302)]).toEqual([2, 'elm', 'elm']);
    await ok('pve_undo', { change, ...RUN });
    expect([nodeOf(301), nodeOf(302)]).toEqual(['oak', 'oak']);
  });

  test('protected guests, and those that the token may not move or see, stay', async () => {
    const { sim, add, connect, nodeOf } = await startUneven();
    add(304, 'oak', 20);
    const acl = {
      '/': ['PVEAuditor'],
      '/vms/301': ['PVEVMAdmin'],
      '/vms/303': ['NoAccess'],
      '/vms/304': ['PVEVMAdmin'],
    };
    const { ok } = await connect({ env: { ...tokenEnv(sim, acl), PVE_PROTECT: 'vmid:301' } });
    const { results, warnings } = await ok('pve_balance', RUN);
    expect(results).toMatchObject([{ vmid: 304, status: 'done' }]);
    expect([301, 302, 303].map(nodeOf)).toEqual(['oak', 'oak', 'oak']);
    expect(warnings.join('\n')).toMatch(/hidden guests.*is protected by.*needs VM\.Migrate/s);
  });
});

describe('which nodes take guests', () => {
  test.each(['is offline', 'is in HA maintenance mode'])('not one that %s', async (why) => {
    const { sim, ok } = await startUneven();
    if (why === 'is offline') sim.setNodeOnline('ash', false);
    else closeAsh(sim);
    const result = await ok('pve_balance', { dry_run: true });
    expect(movesIn(result)).toEqual(['301 elm']);
    expect(result.warnings).toContain(`ash is left out, since it ${why}.`);
  });

  test('not one that is being drained', async () => {
    const { sim, add, ok, planned } = await startUneven();
    add(310, 'ash', 1, { state: 'stopped' });
    sim.fault({ method: 'POST', path: /310\/migrate/, effect: 'stall' });
    await ok('pve_drain', { node: 'ash', timeout: 2 });
    expect(await planned()).toEqual(['301 elm']);
  });

  test('not one that is full now, whatever its history says', async () => {
    const { sim, planned } = await startUneven();
    sim.addLoad('ash', { memory: 80 * GIB });
    expect(await planned()).toEqual(['301 elm']);
  });

  test('a full node takes a guest only after another has left it', async () => {
    const { sim, add, planned, ok, nodeOf } = await startEmptyLab();
    sim.nodes.delete('ash');
    sim.addLoad('oak', { memory: 40 * GIB }, 0);
    sim.addLoad('elm', { memory: 25 * GIB }, 0);
    add(301, 'oak', 45);
    add(302, 'elm', 20);
    expect(await planned()).toEqual(['301 elm', '302 oak']);
    await ok('pve_balance', RUN);
    expect([301, 302].map(nodeOf)).toEqual(['elm', 'oak']);
  });

  test('a target that fills up during the run stops it', async () => {
    const { sim, ok, planned, places } = await startUneven();
    const [, second = ''] = await planned();
    sim.timings.migrate = 60_000;
    const { handle } = await ok('pve_balance', { timeout: 10 });
    sim.addLoad(second.split(' ')[1], { memory: 80 * GIB });
    const { status, results, nodes } = await ok('pve_wait', { handle, ...RUN });
    expect([status, results[0].error]).toEqual(['partial', expect.stringContaining('now has 15G free')]);
    expect(places().filter((node) => node === 'oak')).toHaveLength(2);
    expect(nodes.find(({ node }) => node === 'oak').after.mem_percent).toBe(45);
  });

  test('a single node has nothing to balance', async () => {
    const { ok } = await startLab({ estate: 'homelab' });
    expect(await ok('pve_balance')).toMatchObject({ status: 'done', moved: 0, reason: 'oak is the only node' });
  });
});

test('a run whose server ended goes on with the moves that were planned', async () => {
  const { sim, ok, stop, connect, places, writes } = await startUneven();
  sim.timings.migrate = 60_000;
  expect((await ok('pve_balance', { timeout: 10 })).status).toBe('running');
  await stop();
  expect(await (await connect()).ok('pve_balance', RUN)).toMatchObject({ status: 'done', moved: 2 });
  expect([places(), writes().length]).toEqual([['ash', 'elm', 'oak'], 2]);
});

describe('after a dry run', () => {
  test('a small drift does not change the moves', async () => {
    const { sim, ok, planned, nodeOf } = await startUneven();
    const [shown = ''] = await planned({ max_moves: 1 });
    const [vmid, target] = shown.split(' ');
    sim.addLoad(target, { memory: 3 * GIB }, 0);
    await ok('pve_balance', { max_moves: 1, ...RUN });
    expect(nodeOf(Number(vmid))).toBe(target);
  });

  test('other moves are named before they are made', async () => {
    const { sim, ok, error, planned, writes } = await startUneven();
    await planned();
    closeAsh(sim);
    expect(await error('pve_balance')).toMatch(/^conflict: the cluster has changed since the dry run.*\(301\) to elm/);
    expect(writes()).toEqual([]);
    expect((await ok('pve_balance', RUN)).moved).toBe(1);
  });
});

test('of many guests at most 100 are read, and a second call moves no more', { tags: 'slow' }, async () => {
  const { sim, add, confirmed, ok } = await startEmptyLab();
  for (let vmid = 300; vmid < 420; vmid++) add(vmid, 'oak', 0.25);
  const { data } = await confirmed('pve_balance', RUN);
  const read = sim.requests.filter(({ path }) => /qemu.*rrddata/.test(path)).map(({ path }) => path.split('/')[4]);
  expect(new Set(read).size).toBe(94);
  expect(data.status).toBe('done');
  expect(data.spread.after.mem_percent).toBeLessThanOrEqual(8);
  expect((await ok('pve_balance', RUN)).moved).toBe(0);
});

test('a cluster too large for one run gets a first step, and nothing more once that is even enough', {
  tags: 'slow',
}, async () => {
  const { add, confirmed, ok } = await startEmptyLab({ extraNodes: 33 });
  for (let vmid = 300; vmid < 420; vmid++) add(vmid, `node-${4 + (vmid % 10)}`, 1);
  const { data } = await confirmed('pve_balance', RUN);
  expect([data.status, data.moved > 20]).toEqual(['done', true]);
  expect(await ok('pve_balance', RUN)).toMatchObject({ moved: 0 });
});
