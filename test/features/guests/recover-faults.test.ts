// @module-tag slow
import { expect, test } from 'vitest';
import { Random } from '../../faults/runs/random.ts';
import { startLab } from '../../support/lab.ts';

const CALL = { vmid: 'node:ash', recover: true, timeout: 3600 };
const GUESTS = [130, 131, 132];
const SEEDS = Array.from({ length: 40 }, (_, index) => index + 1);

test.each(SEEDS)('seed %i: whatever fails, a result is true, and a live node keeps its guests', async (seed) => {
  const random = new Random(seed);
  const lab = await startLab({ ssh: true, person: () => ({ action: 'accept', content: { confirm: true } }) });
  const { sim } = lab;
  sim.addGuest({ vmid: 131, name: 'ct', node: 'ash', kind: 'lxc', state: 'running', storage: 'ceph' });
  sim.addGuest({ vmid: 132, name: 'tpl', node: 'ash', template: true, storage: 'ceph' });
  sim.setNodeOnline('ash', false);
  sim.refreshResources();
  const stranded = () => GUESTS.filter((vmid) => sim.guest(vmid).node === 'ash');

  let whenItWoke: number[] | undefined;
  const wake = () => {
    whenItWoke = stranded();
    sim.setNodeOnline('ash', true);
  };
  if (random.chance(0.3)) sim.ssh.fault({ skip: random.between(0, 11), before: wake });
  sim.ssh.fault({
    name: random.pick(['read-configs', 'probe', 'move-config']),
    skip: random.between(0, 2),
    times: random.between(1, 4),
    effect: random.pick([
      'unreachable',
      'drop-request',
      'drop-reply',
      { exitCode: 1, stderr: 'planted fault' },
    ] as const),
  });
  const path = random.pick([/cluster\/status$/, /cluster\/resources$/, /status\/current$/, /\/storage$/]);
  sim.fault({ method: 'GET', path, skip: random.between(0, 5), effect: { status: 500, reason: 'planted fault' } });

  for (let calls = 0; calls < 6 && stranded().length > 0 && !whenItWoke; calls++) {
    const { data, text } = await lab.call('pve_migrate', { ...CALL, parallel: random.between(1, 3) });
    expect(text).not.toContain('unexpected error');
    for (const { vmid, node, status } of data?.results ?? [])
      if (status === 'done') expect(sim.guest(vmid)).toMatchObject({ node, state: 'stopped' });
    if (data?.status === 'done') expect(stranded()).toEqual([]);
  }
  expect(stranded()).toEqual(whenItWoke ?? []);
  expect(lab.writes()).toEqual([]);
});
