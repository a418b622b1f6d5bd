// @module-tag slow
import { describe, expect, test } from 'vitest';
import { recentChanges } from '../../src/cluster/recent-changes.ts';
import { StateFolder } from '../../src/core/state-folder.ts';
import { type Lab, startLab } from '../support/lab.ts';

type Call = [tool: string, args: Record<string, unknown>];

const KINDS = ['storages', 'disks', 'images', 'backups', 'snapshots', 'tasks', 'networks', 'updates'];
const UPID = 'UPID:ash:00001000:00002000:6A1D0000:qmstart:130:root@pam:';

const NAMING_THE_GAP: Call[] = [
  ['pve_status', {}],
  ['pve_status', { node: 'ash' }],
  ...KINDS.map((kind): Call => ['pve_list', { kind }]),
  ['pve_list', { fields: ['addresses'] }],
  ['pve_list', { kind: 'disks', select: 'backup_age:>1d; storage:ceph' }],
  ['pve_guest', { vmid: 130 }],
  ['pve_metrics', {}],
  ['pve_metrics', { node: 'ash' }],
  ['pve_metrics', { vmid: 'name:*', since: '30m' }],
  ['pve_logs', { node: 'ash' }],
  ['pve_logs', { node: 'ash', service: 'pveproxy' }],
  ['pve_logs', { node: 'ash', source: 'firewall' }],
  ['pve_logs', { handle: UPID }],
  ['pve_power', { vmid: 'tag:prod', action: 'stop', dry_run: true }],
  ['pve_power', { vmid: 'no-such-guest', action: 'stop' }],
];

const OTHERS: Call[] = [
  ...['guests', 'nodes', 'backup_jobs', 'pools', 'changes'].map((kind): Call => ['pve_list', { kind }]),
  ['pve_guest', { vmid: 'web-a' }],
  ['pve_logs', {}],
];

const DEATHS: Record<string, (lab: Lab) => void> = {
  offline: ({ sim }) => sim.setNodeOnline('ash', false),
  stalling: ({ sim }) => sim.fault({ path: /^\/nodes\/ash\//, effect: 'stall', times: Infinity }),
};

describe.each(Object.entries(DEATHS))('a node that is %s', (_, kill) => {
  test.each([false, true])(
    'holds up no answer for over 5 s (lately changed: %s)',
    { timeout: 60_000 },
    async (changed) => {
      const lab = await startLab({ extraGuests: 45 });
      kill(lab);
      for (const call of [...NAMING_THE_GAP, ...OTHERS]) {
        // A recent change there makes the node be asked for its guests.
        if (changed) recentChanges(new StateFolder(lab.stateDir), lab.clock).mark({ node: 'ash', type: 'vm' });
        const began = lab.clock.now();
        const { text } = await lab.call(...call);
        expect(lab.clock.now() - began, JSON.stringify(call)).toBeLessThanOrEqual(5000);
        if (NAMING_THE_GAP.includes(call))
          expect(text, JSON.stringify(call)).toMatch(/node ash\b.* (offline|does not answer)/);
      }
    },
  );

  test('leaves the rest of the answer, and its own part unknown', async () => {
    const lab = await startLab();
    kill(lab);
    const status = await lab.ok('pve_status');
    expect(status.nodes[0]).toEqual({ node: 'ash', state: expect.stringMatching(/offline|unknown/) });
    expect(status.guests).toEqual({ running: 2, template: 2, unknown: 1 });
    expect(status.storages.at(-1)).toMatchObject({ node: 'ash', state: 'unknown' });
    // Shared storage is listed through another node.
    expect((await lab.ok('pve_list', { kind: 'backups' })).total).toBe(3);
    const stale = await lab.ok('pve_list', { select: 'backup_age:>7d vmid:100-999' });
    expect(stale).toMatchObject({
      items: [{ vmid: 210 }],
      warnings: expect.arrayContaining([expect.stringContaining('130 on ash')]),
    });
  });
});

test('one hung request is not taken for a dead node', async () => {
  const { ok, sim } = await startLab();
  sim.fault({ path: /120\/snapshot$/, effect: 'stall', times: Infinity });
  sim.fault({ path: /120\/agent\/network/, effect: 'stall' });
  const { warnings } = await ok('pve_guest', { vmid: 120 });
  expect(warnings).toHaveLength(2);
  expect(warnings.join()).not.toContain('node oak does not answer');
});

test('a hung storage is not taken for a dead node', async () => {
  const { ok, sim } = await startLab();
  sim.fault({ path: /storage\/nas\/content/, effect: 'stall', times: Infinity });
  expect(await ok('pve_list', { kind: 'images' })).toMatchObject({
    total: 3,
    warnings: [expect.stringMatching(/^images unknown in nas:/)],
  });
});
