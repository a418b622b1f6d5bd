// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../support/lab.ts';

const GIB = 2 ** 30;

/** Where a dry run would take the guest. Ash has the most free memory, then elm. */
async function planned({ ok }: Pick<Lab, 'ok'>, args: Record<string, unknown>) {
  const { plan, warnings = [] } = await ok('pve_migrate', { ...args, dry_run: true });
  return { node: plan[0].after, warnings: warnings.join(' ') };
}

function addReplicated({ sim }: Lab, spec: { kind?: 'lxc'; state?: 'running'; ha?: boolean } = {}) {
  sim.storage('local-zfs').nodes = undefined;
  sim.node('oak').replication.push({ guest: 300, target: 'elm' });
  return sim.addGuest({ vmid: 300, name: 'copy', node: 'oak', storage: 'local-zfs', ...spec });
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a VM that cannot move live is offered an offline move, which works', async () => {
    const lab = await startLab({ version });
    const { sim, ok, error } = lab;
    const { config } = sim.guest(120);
    sim.mappings.pci.set('gpu', { map: ['node=oak,path=0000:01:00.0', 'node=elm,path=0000:02:00.0'] });
    sim.mappings.dir.set('media', { map: ['node=oak,path=/srv', 'node=ash,path=/srv'] });
    for (const [key, value, reason, nodes] of [
      ['virtiofs0', 'media', 'virtiofs0', 'ash'],
      ['vga', 'std,clipboard=vnc', 'clipboard=vnc', 'ash, elm'],
      ['amd-sev', 'std', 'amd-sev', 'ash, elm'],
      ['hostpci0', 'mapping=gpu', 'hostpci0', 'elm'],
    ] as const) {
      config[key] = value;
      expect(await error('pve_migrate', { vmid: 120 })).toContain(
        `live with ${reason}. It can move offline to ${nodes}:`,
      );
      delete config[key];
    }
    config.hostpci0 = 'mapping=gpu';
    expect(await error('pve_migrate', { vmid: 120, target: 'ash' })).toMatch(
      /Even while it is stopped.*no entry for ash/,
    );
    config.usb0 = 'host=1-2';
    expect(await error('pve_migrate', { vmid: 120 })).not.toContain('offline');
    expect(lab.writes()).toEqual([]);

    delete config.usb0;
    await ok('pve_power', { vmid: 120, action: 'shutdown' });
    expect(await ok('pve_migrate', { vmid: 120 })).toMatchObject({ node: 'elm', mode: 'offline' });
  });

  test('only the snapshots that hold a local volume keep a VM on its node', async () => {
    const lab = await startLab({ version });
    const { config } = lab.sim.guest(130);
    lab.sim.addSnapshot(130, 'shared-only');
    config.scsi1 = 'local-lvm:vm-130-disk-1,size=1G';
    expect((await planned(lab, { vmid: 130 })).node).toBe('elm');

    lab.sim.addSnapshot(130, 'with-disk');
    delete config.scsi1;
    expect(await lab.error('pve_migrate', { vmid: 130 })).toContain('snapshots (with-disk) cannot leave local-lvm');

    lab.sim.guest(130).snapshots.pop();
    config.ide2 = 'local:iso/debian-12-netinst.iso,media=cdrom';
    lab.sim.addSnapshot(130, 'installing');
    config.ide2 = 'none,media=cdrom';
    expect(await lab.error('pve_migrate', { vmid: 130 })).toMatch(
      /netinst\.iso exists only on ash.*\(installing\).*pve_snapshot/,
    );
  });

  test('a replicated guest goes to its replica, whose space it does not need, and back', async () => {
    const lab = await startLab({ version });
    const guest = addReplicated(lab, { state: 'running' });
    const zfs = lab.sim.storage('local-zfs');
    zfs.usedBytes = zfs.totalBytes - GIB;
    lab.sim.addSnapshot(300, 'before');
    const { change, node, warnings } = await lab.ok('pve_migrate', { vmid: 300 });
    expect({ node, warnings }).toEqual({ node: 'elm', warnings: undefined });
    await lab.confirmed('pve_undo', { change });
    expect(guest.node).toBe('oak');
    expect(await lab.error('pve_migrate', { vmid: 300, target: 'ash' })).toMatch(
      /replicated to \(elm\).*offline to ash/,
    );
  });

  test.each([undefined, 'lxc'] as const)('an HA guest (%s) leaves its replica only with a warning', async (kind) => {
    const lab = await startLab({ version });
    addReplicated(lab, { kind, ha: true });
    expect(await planned(lab, { vmid: 300 })).toEqual({ node: 'elm', warnings: '' });
    expect((await planned(lab, { vmid: 300, target: 'ash' })).warnings).toContain('failover copy is lost');
    const { warnings } = await lab.ok('pve_drain', { node: 'oak', targets: ['ash'], dry_run: true });
    expect(warnings.join()).toContain('failover copy is lost');
  });

  test('a node in maintenance mode takes no HA guest, and another only by name', async () => {
    const lab = await startLab({ version });
    lab.sim.guest(130).ha = true;
    lab.sim.node('elm').maintenance = true;
    expect((await planned(lab, { vmid: 130 })).node).toBe('oak');
    expect(await lab.error('pve_migrate', { vmid: 130, target: 'elm' })).toContain('elm: it is in HA maintenance mode');
    expect((await planned(lab, { vmid: 120, target: 'elm' })).warnings).toContain('elm is in HA maintenance mode');
    const { warnings } = await lab.ok('pve_clone', { vmid: 9000, target: 'elm', dry_run: true });
    expect(warnings.join()).toContain('elm is in HA maintenance mode');
  });

  test("a migration follows HA's priorities, and stays within a restricted group or strict rule", async () => {
    const lab = await startLab({ version });
    const { sim } = lab;
    sim.guest(120).ha = true;
    const rule = {
      nodes: 'oak:2,elm:1',
      ...(version === 8 ? { group: 'two' } : { rule: 'two', type: 'node-affinity', resources: 'vm:120' }),
    };
    (version === 8 ? sim.haGroups : sim.haRules).push(rule);
    if (version === 8) sim.guest(120).haSettings.group = 'two';
    expect(await planned(lab, { vmid: 120 })).toEqual({
      node: 'elm',
      warnings: expect.stringContaining('HA prefers oak'),
    });
    expect((await planned(lab, { vmid: 120, target: 'ash' })).node).toBe('ash');
    Object.assign(rule, version === 8 ? { restricted: 1 } : { strict: 1 });
    expect(await lab.error('pve_migrate', { vmid: 120, target: 'ash' })).toContain('two allows only oak, elm');
  });

  test('connection states move where both nodes support that', async () => {
    const lab = await startLab({ version });
    await lab.ok('pve_migrate', { vmid: 120, target: 'elm' });
    await lab.ok('pve_migrate', { vmid: 9000, target: 'elm' });
    lab.sim.fault({ path: /capabilities/, effect: { status: 501, reason: 'not implemented' } });
    const { warnings = [] } = await lab.ok('pve_migrate', { vmid: 120, target: 'ash' });
    const sent = lab.writes(/migrate/).map(({ params }) => 'with-conntrack-state' in params);
    expect(sent).toEqual([version === 9, false, false]);
    expect(/may drop the open connections/.test(warnings.join())).toBe(version === 9);
  });

  test('Ceph is checked although the node that answers has none', async () => {
    const { sim, ok, error } = await startLab({ version });
    sim.node('oak').hasCeph = false;
    sim.cephChecks.OSD_DOWN = { severity: 'HEALTH_WARN', message: '1 osds down' };
    expect(await error('pve_drain', { node: 'ash', reboot: true })).toMatch(/^conflict: Ceph is at HEALTH_WARN/);
    expect((await ok('pve_status')).ceph.health).toBe('HEALTH_WARN');
  });
});

test('nodes with negative affinity are avoided, and the guests of a node rule are not tied to each other', async () => {
  const lab = await startLab();
  const { sim } = lab;
  for (const vmid of [120, 210]) sim.guest(vmid).ha = true;
  const rule = { rule: 'off', type: 'node-affinity', affinity: 'negative', nodes: 'ash', resources: 'vm:120,ct:210' };
  sim.haRules.push(rule);
  expect(await planned(lab, { vmid: 120 })).toEqual({ node: 'elm', warnings: '' });
  const { plan } = await lab.ok('pve_drain', { node: 'oak', dry_run: true });
  expect(plan.find(({ vmid }: { vmid: number }) => vmid === 120).after).toBe('elm');
  expect((await planned(lab, { vmid: 120, target: 'ash' })).warnings).toContain('HA rule off avoids ash');
  Object.assign(rule, { strict: 1 });
  expect(await lab.error('pve_migrate', { vmid: 210, target: 'ash' })).toContain('HA rule off keeps it off ash');
  const weak = await lab.connect({ env: tokenEnv(sim, { '/vms': ['VM.Audit', 'VM.Migrate'] }) });
  expect(await weak.error('pve_migrate', { vmid: 210, target: 'ash' })).toContain('ct:210 (node affinity)');

  rule.affinity = 'positive';
  expect(await lab.ok('pve_migrate', { vmid: 120 })).toEqual(expect.not.objectContaining({ taken_along: [] }));
  expect([sim.guest(120).node, sim.guest(210).node]).toEqual(['ash', 'elm']);
});

test('qcow2 snapshots leave a directory, unless they are a volume chain', async () => {
  const lab = await startLab();
  const storage = lab.sim.addStorage({ id: 'files', type: 'dir' });
  lab.sim.addGuest({ vmid: 300, name: 'chain', node: 'oak', storage: 'files' });
  lab.sim.addSnapshot(300, 'before');
  expect((await planned(lab, { vmid: 300 })).node).toBe('ash');
  storage.volumeChain = true;
  expect(await lab.error('pve_migrate', { vmid: 300 })).toContain(
    'cannot leave files, which has snapshot-as-volume-chain',
  );
});

test('a standalone node is rebooted by the call that the refused drain names', async () => {
  const { sim, ok, error, confirmed } = await startLab({ estate: 'homelab' });
  const [{ node }] = (await ok('pve_status')).nodes;
  const { bootedAt } = sim.node(node);
  const [call = ''] = /\{.*\}/.exec(await error('pve_drain', { node, reboot: true })) ?? [];
  expect((await confirmed('pve_maintain', { ...JSON.parse(call), timeout: 600 })).data.status).toBe('done');
  expect(sim.node(node).bootedAt).toBeGreaterThan(bootedAt);
  const starting = [...sim.guests.values()].filter(({ config }) => Number(config.onboot) && !config.lock);
  expect(new Set(starting.map(({ state }) => state))).toEqual(new Set(['running']));
});

test('a clone or a migration to a full storage is refused, also where the clone is only made', async () => {
  const { sim, error, writes } = await startLab();
  const storage = sim.storage('local-lvm');
  storage.usedBytesOn.oak = storage.totalBytes;
  for (const args of [{}, { full: true }, { target: 'elm' }])
    expect(await error('pve_clone', { vmid: 9000, ...args })).toMatch(/^conflict: .*local-lvm is full on oak/);
  expect(await error('pve_migrate', { vmid: 210, target: 'oak' })).toMatch(/^conflict: .*local-lvm is full on oak/);
  expect(writes()).toEqual([]);
});
