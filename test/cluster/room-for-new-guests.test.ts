import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv } from '../support/lab.ts';

const GIB = 2 ** 30;

/** Ash has the most free memory, then elm. The backup is of a guest that is gone. */
async function startCluster(config: Record<string, string | number> = {}) {
  const lab = await startLab();
  const { sim } = lab;
  sim.storage('nas').content.push('import');
  sim.addVolume({ volid: 'nas:import/cloud.qcow2' });
  sim.addGuest({ vmid: 300, name: 'gone', node: 'oak', config });
  const backup = sim.addBackup({ vmid: 300, storage: 'nas', daysAgo: 1 });
  sim.removeGuest(300);
  for (const [index, node] of ['oak', 'elm', 'ash'].entries())
    sim.node(node).memoryUsed = sim.node(node).memoryTotal - 8 * (index + 1) * GIB;
  sim.refreshResources();
  const common = { storage: 'local-lvm', dry_run: true };
  const calls: Record<string, Record<string, unknown>> = {
    pve_create_guest: { ...common, type: 'vm', name: 'new', start: true, config },
    pve_provision: { ...common, from: 'nas:import/cloud.qcow2', name: 'new', disk: '20G', config },
    pve_restore: { ...common, backup, start: true },
  };
  return { ...lab, calls };
}

const nodeIn = ({ plan }: { plan: unknown }) => /\bon (oak|elm|ash)\b/.exec(JSON.stringify(plan))?.[1];

describe.each(['pve_create_guest', 'pve_provision', 'pve_restore'])('%s', (tool) => {
  test('passes over nodes without the space, and refuses a full storage even by name', async () => {
    const { sim, ok, error, calls } = await startCluster();
    const storage = sim.storage('local-lvm');
    storage.usedBytesOn = { ash: storage.totalBytes, elm: storage.totalBytes - GIB };
    expect(nodeIn(await ok(tool, calls[tool]))).toBe('oak');
    expect((await ok(tool, { ...calls[tool], node: 'elm' })).warnings.join()).toMatch(/may not fit.*local-lvm/);
    expect(await error(tool, { ...calls[tool], node: 'ash' })).toMatch(/^conflict: .*local-lvm is full on ash/);
  });

  test('starts a guest that no node has the memory for only on a named node', async () => {
    const { ok, error, calls } = await startCluster({ memory: 65536 });
    expect(await error(tool, calls[tool])).toMatch(/^conflict: no node has room.*of memory/);
    expect((await ok(tool, { ...calls[tool], node: 'elm' })).warnings.join()).toMatch(/may not fit.*of memory/);
  });

  test('chooses a node that has the mapped device', async () => {
    const { sim, ok, error, calls } = await startCluster({ hostpci0: 'mapping=gpu' });
    sim.mappings.pci.set('gpu', { map: ['node=oak,path=0000:01:00.0'] });
    expect(nodeIn(await ok(tool, calls[tool]))).toBe('oak');
    expect(await error(tool, { ...calls[tool], node: 'elm' })).toContain('the mapping gpu of hostpci0 has no entry');
  });

  test('does not start a VM that has more cores than any node', async () => {
    const { error, calls } = await startCluster({ cores: 64, sockets: 2 });
    expect(await error(tool, calls[tool])).toContain('it has 128 cores');
  });

  test('says that maintenance mode is unknown to a login without Sys.Audit on /', async () => {
    const { sim, connect, calls } = await startCluster();
    const acl = Object.fromEntries(['/vms', '/storage', '/sdn', '/nodes'].map((path) => [path, ['Administrator']]));
    const { ok } = await connect({ env: tokenEnv(sim, acl) });
    expect((await ok(tool, calls[tool])).warnings.join()).toMatch(
      /without knowing which are in HA maintenance.*Sys\.Audit/,
    );
  });
});
