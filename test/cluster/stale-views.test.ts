import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../support/lab.ts';

describe.each(VERSIONS)('on version %i, a node that hangs while it is listed online', (version) => {
  describe.each([
    ['ash', 130],
    ['elm', 210],
  ])('such as %s', (node, vmid) => {
    async function stalled() {
      const lab = await startLab({ version });
      lab.sim.pools.add('prod');
      lab.sim.guest(vmid).pool = 'prod';
      lab.sim.fault({ path: new RegExp(`^/nodes/${node}/`), effect: 'stall', times: Infinity });
      return lab;
    }

    test('has its guests and itself listed as unknown, without their old figures', async () => {
      const { ok } = await stalled();
      const guest = (await ok('pve_list')).items.find((item) => item.vmid === vmid);
      expect(guest).toMatchObject({ state: 'unknown', name: expect.any(String) });
      expect(guest.uptime).toBeUndefined();
      expect((await ok('pve_list', { kind: 'nodes' })).items).toContainEqual({ node, state: 'unknown' });
      expect((await ok('pve_list', { kind: 'pools' })).items).toContainEqual({ pool: 'prod', guests: 1 });
    });

    test('is said to be stale by each reading tool and resource', async () => {
      const { call, client, clock } = await stalled();
      for (const tool of ['pve_list', 'pve_status', 'pve_diagnose']) expect((await call(tool)).text).toContain('stale');
      for (const tool of ['pve_guest', 'pve_diagnose']) expect((await call(tool, { vmid })).text).toContain('stale');
      for (const uri of ['pve://guests', 'pve://cluster'])
        expect(JSON.stringify(await clock.during(client.readResource({ uri })))).toContain('stale');
    });

    test.each(['state:running', '!state:stopped'])('leaves %s undecided for its guests', async (select) => {
      const { ok, writes } = await stalled();
      const { items, warnings } = await ok('pve_list', { select });
      expect(items.map((item) => item.vmid)).not.toContain(vmid);
      expect(warnings.join()).toContain(`${vmid} on ${node}`);
      const { results } = await ok('pve_power', { vmid: select, action: 'reboot' });
      expect(results).toContainEqual(expect.objectContaining({ vmid, status: 'skipped' }));
      expect(writes(new RegExp(`/${vmid}/`))).toEqual([]);
    });

    test('costs nothing to a list of another node', async () => {
      const { ok, clock } = await stalled();
      const began = clock.now();
      expect((await ok('pve_list', { node: 'oak' })).warnings).toBeUndefined();
      expect(clock.now()).toBe(began);
    });
  });
});

describe.each([
  ['an administrator', undefined],
  ['a token that may not read the quorum', { '/vms': ['Administrator'], '/storage': ['Administrator'] }],
])('for %s, the only host is cut off', (_, acl) => {
  async function cutOff() {
    const lab = await startLab();
    lab.sim.setCutOff('oak', true);
    return { ...lab, ...(await lab.connect({ env: acl && tokenEnv(lab.sim, acl) })) };
  }

  test.each([
    ['pve_status', {}],
    ['pve_list', {}],
    ['pve_list', { kind: 'nodes' }],
    ['pve_list', { kind: 'storages' }],
    ['pve_diagnose', {}],
    ['pve_guest', { vmid: 130 }],
    ['pve_power', { vmid: 'dns-a', action: 'stop' }],
  ])('%s %j says so, and calls no node offline', async (tool, args) => {
    const { text } = await (await cutOff()).call(tool, args);
    expect(text).toMatch(/cut off/);
    expect(text).not.toMatch(/offline|left the cluster|stranded/);
  });
});

describe('a guest that someone has just given the name of another', () => {
  test.each([
    [130, 'name'],
    [210, 'hostname'],
  ])('makes a change by that name ambiguous (guest %i)', async (vmid, key) => {
    const { error, sim, writes } = await startLab();
    sim.guest(vmid).config[key] = 'Web-A';
    expect(await error('pve_power', { vmid: 'web-a', action: 'stop' })).toMatch(/^ambiguous: 2 guests/);
    expect(writes()).toEqual([]);
  });
});
