import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { parseReplicaSnapshots } from '../../src/pve/node-commands/output.ts';
import { READ_REPLICAS } from '../../src/pve/node-commands/scripts.ts';
import { Random } from '../faults/runs/random.ts';

/** Runs the script with a shell function in place of zfs. */
const run = (zfs: string, input = '') =>
  spawnSync('bash', ['-c', `zfs() { ${zfs}; }\n${READ_REPLICAS}`], { input, encoding: 'utf8' });

test('the snapshots of replication are read back from among any others', () => {
  const random = new Random(1);
  const wanted = Array.from({ length: 200 }, () => {
    const vmid = random.between(100, 999_999_999);
    const pool = random.pick(['rpool/data', 'tank', 'my pool/a.b:c']);
    const dataset = `${pool}/${random.pick(['vm', 'subvol', 'base'])}-${vmid}-disk-${random.between(0, 30)}`;
    return { dataset, job: `${vmid}-${random.between(0, 12)}`, time: random.between(1, 2 ** 32) };
  });
  const listing = wanted.flatMap(({ dataset, job, time }) => [
    `${dataset}@${random.pick(['__base__', '__migration__', 'daily', `__replicate_${job}_soon__`])}`,
    `${dataset}@__replicate_${job}_${time}__`,
  ]);
  expect(parseReplicaSnapshots(run('cat', listing.join('\n')).stdout)).toEqual(wanted);
});

test('a failure of zfs is not taken for a node without replicas', () => {
  expect([run('return 1').status, run('true').status]).toEqual([1, 0]);
});
