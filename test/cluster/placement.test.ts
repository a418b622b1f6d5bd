import { describe, expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

/** Elm has the most free memory, then ash. Guest 120, whose backup is on shared storage, has been deleted. */
async function startCluster() {
  const lab = await startLab();
  const { sim } = lab;
  for (const [index, node] of ['elm', 'ash', 'oak'].entries())
    sim.node(node).memoryUsed = sim.node(node).memoryTotal - (24 - 4 * index) * 2 ** 30;
  // HA reports on its nodes only once it has a guest.
  sim.guest(210).ha = true;
  sim.removeGuest(120);
  sim.storage('nas').content.push('import');
  sim.addVolume({ volid: 'nas:import/cloud.qcow2' });
  sim.refreshResources();
  return lab;
}

async function nodeChosen({ ok, sim }: Lab, tool: string, args: Record<string, unknown>) {
  const { vmid, results, warnings = [] } = await ok(tool, args);
  return { node: sim.guest(vmid ?? results[0].vmid).node, warnings: warnings.join(' ') };
}

describe.each<[string, Record<string, unknown>]>([
  ['pve_create_guest', { type: 'vm', name: 'new' }],
  ['pve_provision', { from: 'nas:import/cloud.qcow2', name: 'new' }],
  ['pve_restore', { vmid: 120 }],
])('%s', (tool, args) => {
  test('chooses the node with the most free memory', async () => {
    expect((await nodeChosen(await startCluster(), tool, args)).node).toBe('elm');
  });

  test('passes over a node in HA maintenance mode', async () => {
    const lab = await startCluster();
    lab.sim.node('elm').maintenance = true;
    expect(await nodeChosen(lab, tool, args)).toEqual({ node: 'ash', warnings: expect.not.stringContaining('HA') });
  });

  test('obeys a node in HA maintenance mode that is named', async () => {
    const lab = await startCluster();
    lab.sim.node('elm').maintenance = true;
    expect((await nodeChosen(lab, tool, { ...args, node: 'elm' })).node).toBe('elm');
  });

  test('refuses when only a node in HA maintenance mode can take the guest', async () => {
    const lab = await startCluster();
    lab.sim.node('ash').maintenance = true;
    lab.sim.storage('local-lvm').inactiveOn = ['oak', 'elm'];
    expect(await lab.error(tool, { ...args, storage: 'local-lvm' })).toMatch(
      /^conflict: .*ash is in HA maintenance mode; give node.*local-lvm/,
    );
    expect(lab.writes()).toEqual([]);
    expect(await nodeChosen(lab, tool, { ...args, storage: 'local-lvm', node: 'ash' })).toEqual({
      node: 'ash',
      warnings: expect.stringContaining('ash is in HA maintenance mode'),
    });
  });

  test('passes over a node that is listed as online but hangs', async () => {
    const lab = await startCluster();
    lab.sim.fault({ path: /^\/nodes\/elm\//, effect: 'stall', times: Infinity });
    expect((await nodeChosen(lab, tool, args)).node).toBe('ash');
  });
});

test('a provision that may not fit anywhere still passes over a node that hangs', async () => {
  const { ok, sim } = await startLab();
  sim.fault({ path: /^\/nodes\/ash\//, effect: 'stall', times: Infinity });
  const { warnings } = await ok('pve_provision', { from: '9000', name: 'big', disk: '20T', dry_run: true });
  expect(warnings.join()).toContain('may not fit');
});
