import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const vmids = ({ items }: { items: { vmid: number }[] }) => items.map(({ vmid }) => vmid);

describe('kind ha', () => {
  test.each(VERSIONS)('on %i, gives the wanted and actual state, and what binds each guest', async (version) => {
    const { ok, sim } = await startLab({ estate: 'enterprise', version });
    sim.guest(202).haState = 'error';
    const list = (args = {}) => ok('pve_list', { kind: 'ha', ...args });
    const { items, warnings } = await list();
    expect(warnings).toBeUndefined();
    expect(items[0]).toEqual({
      vmid: 201,
      name: 'web-01',
      node: 'elm',
      type: 'vm',
      wanted: 'started',
      state: 'started',
      nodes: ['elm', 'ash', 'fir'],
      strict: true,
      ...(version === 8 ? { group: 'on-ceph' } : { rules: ['on-ceph', 'web-apart'], apart_from: [202] }),
    });
    expect((await list({ where: 'state!=started' })).items).toMatchObject([
      { vmid: 202, wanted: 'started', state: 'error' },
    ]);
    expect(vmids(await list({ select: 'tag:web', sort: '-vmid' }))).toEqual([202, 201]);
    expect(vmids(await list({ node: 'OAK' }))).toEqual([210]);
    expect(vmids(await list({ where: 'nodes=oak' }))).toEqual([210]);
  });

  test('a disabled rule binds nobody, and no rule binds an ignored guest', async () => {
    const { ok, sim } = await startLab({ estate: 'enterprise' });
    for (const rule of sim.haRules) if (rule.rule === 'web-apart') rule.disable = 1;
    sim.guest(210).haSettings.state = 'ignored';
    const { items } = await ok('pve_list', { kind: 'ha', select: 'vmid:201,210' });
    expect(items).toMatchObject([{ rules: ['on-ceph'] }, { wanted: 'ignored', state: 'ignored' }]);
    expect([items[0].apart_from, items[1].rules, items[1].nodes]).toEqual([undefined, undefined, undefined]);
  });

  test('says when a state is only what HA last knew, and is refused rather than empty', async () => {
    const { ok, sim, connect } = await startLab({ estate: 'enterprise' });
    sim.setNodeOnline('ash', false);
    expect((await ok('pve_list', { kind: 'ha' })).warnings).toEqual([expect.stringContaining('node ash')]);
    const limited = await connect({ env: tokenEnv(sim, { '/vms': ['PVEAuditor'] }) });
    expect(await limited.error('pve_list', { kind: 'ha' })).toMatch(/^forbidden: .*Sys.Audit/);
  });
});

describe('kind replication', () => {
  async function replicating() {
    const lab = await startLab();
    lab.sim
      .node('oak')
      .replication.push({ guest: 120, target: 'elm' }, { guest: 120, id: '120-1', target: 'ash', last_sync: 0 });
    lab.sim.node('ash').replication.push({ guest: 130, target: 'oak', fail_count: 4, error: 'out of space\n' });
    lab.sim.node('elm').replication.push({ guest: 210, target: 'oak', disable: 1, schedule: '02:00' });
    const list = (args = {}) => lab.ok('pve_list', { kind: 'replication', ...args });
    const ids = async (args: object) => (await list(args)).items.map(({ id }: { id: string }) => id);
    return { ...lab, list, ids };
  }

  test('gives each job with its last sync, and filters as other kinds do', async () => {
    const { list, ids } = await replicating();
    expect((await list()).items).toMatchObject([
      { id: '120-0', name: 'web-a', node: 'oak', target: 'elm', state: 'ok', schedule: '*/15', age: 300, failures: 0 },
      { id: '120-1', state: 'pending', age: 'none' },
      {
        id: '130-0',
        state: 'failed',
        last_sync: '2026-06-01T09:55:00Z',
        age: 7500,
        failures: 4,
        error: 'out of space',
      },
      { id: '210-0', state: 'disabled', schedule: '02:00' },
    ]);
    expect(await ids({ where: 'age>1h', sort: '-age' })).toEqual(['120-1', '130-0']);
    expect(await ids({ where: 'failures>0' })).toEqual(['130-0']);
    expect(await ids({ where: 'last_sync<2026-06-01T11:00Z' })).toEqual(['130-0']);
    expect(await ids({ node: 'oak' })).toEqual(['120-0', '120-1']);
    expect(await ids({ select: 'type:container' })).toEqual(['210-0']);
  });

  test('a job that has missed its run is overdue, and none runs next in the past', async () => {
    const { ok, sim, clock } = await startLab();
    const now = clock.now() / 1000;
    // Proxmox counts the next run from the last try, which is 0 for a new job and after "Schedule now".
    sim
      .node('oak')
      .replication.push(
        { guest: 120, target: 'elm', last_sync: now - 86_400, next_sync: now - 85_500 },
        { guest: 120, id: '120-1', target: 'ash', last_sync: 0, next_sync: 900 },
      );
    sim.node('ash').replication.push({ guest: 130, target: 'oak', next_sync: 900 });
    expect((await ok('pve_list', { kind: 'replication' })).items).toMatchObject(
      ['overdue', 'pending', 'ok'].map((state) => ({ state, next_run: expect.stringMatching(/^2026-06-01T12:00/) })),
    );
  });

  test.each(['offline', 'hung'])('the jobs of a node that is %s are unknown', async (how) => {
    const { list, sim } = await replicating();
    if (how === 'offline') sim.setNodeOnline('ash', false);
    else sim.fault({ path: /^\/nodes\/ash\//, effect: 'stall', times: Infinity });
    const { items, warnings } = await list({ where: 'state=unknown' });
    expect(items).toEqual([
      { id: '130-0', vmid: 130, name: items[0].name, node: 'ash', target: 'oak', state: 'unknown', schedule: '*/15' },
    ]);
    expect(warnings).toEqual([expect.stringContaining('replication unknown on ash')]);
  });

  test('says that the jobs of hidden guests are missing', async () => {
    const { sim, connect } = await replicating();
    const { ok } = await connect({ env: tokenEnv(sim, { '/vms/130': ['PVEAuditor'] }) });
    const listed = await ok('pve_list', { kind: 'replication' });
    expect([vmids(listed), listed.warnings]).toEqual([[130], [expect.stringContaining('VM.Audit')]]);
  });
});
