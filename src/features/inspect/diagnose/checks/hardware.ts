import { SLOW_READ_MS } from '../../../../cluster/node-watch.ts';
import { attempt, Failure } from '../../../../core/errors.ts';
import { shellWord } from '../../../../core/text.ts';
import { formatSize } from '../../../../core/units.ts';
import { getDisks, getThinPools, getZfsPools } from '../../../../pve/api/disks.ts';
import { BARE_PERMISSION_CHECK, hasReason } from '../../../../pve/errors.ts';
import { AUDIT, lacksPrivilege } from '../../../../pve/privileges.ts';
import { path } from '../../../../pve/request.ts';
import { nodeCheck } from './check.ts';
import { percentOf, severityOfUse } from './finding.ts';

/** An SSD counts as worn out when this percentage of its life is left. */
const WORN_OUT = 10;

export const zfs = nodeCheck('zfs', 'ZFS health', async ({ api }, node) => {
  const pools = await attempt(getZfsPools(api, node));
  if (hasReason(pools, /not installed/)) return [];
  if (pools instanceof Failure) throw pools;
  return pools
    .filter(({ health }) => health !== 'ONLINE')
    .map(({ name, health }) => ({
      severity: 'critical',
      subject: `ZFS pool ${name} on ${node}`,
      problem: health === 'DEGRADED' ? 'has lost redundancy' : 'is not usable',
      evidence: [`health ${health}`],
      advice: `On the node, this names the failed device: zpool status -v ${shellWord(name)}`,
    }));
});

/** Checks only the metadata, since the storage check covers a thin pool's data. */
export const thinPools = nodeCheck('thin_pools', 'thin pool metadata', async ({ api }, node) => {
  const pools = await getThinPools(api, node);
  return pools.flatMap(({ vg, lv, metadata_used: used = 0, metadata_size: size = 0 }) => {
    const percent = percentOf(used, size);
    const severity = severityOfUse(percent, 80, 90);
    if (!severity) return [];
    return {
      severity,
      subject: `thin pool ${vg}/${lv} on ${node}`,
      problem: `metadata ${percent}% full`,
      evidence: [`${formatSize(used)} of ${formatSize(size)} used`],
      advice: `Full metadata can corrupt the pool. On the node: lvextend --poolmetadatasize +1G ${shellWord(`${vg}/${lv}`)}`,
    };
  });
});

export const smart = nodeCheck('smart', 'SMART', async ({ api }, node) => {
  const rows = await attempt(getDisks(api, node, SLOW_READ_MS));
  if (hasReason(rows, BARE_PERMISSION_CHECK))
    throw new Failure('forbidden', lacksPrivilege(api.login, '/', [AUDIT.node]));
  if (rows instanceof Failure) throw rows;
  return rows.flatMap(({ devpath, model = 'unknown', serial = 'unknown', health = 'UNKNOWN', wearout }) => {
    const failing = !/^(PASSED|OK|UNKNOWN|SMART Disabled)$/.test(health);
    if (!failing && !(Number.parseFloat(wearout ?? '') <= WORN_OUT)) return [];
    return {
      severity: failing ? 'critical' : 'warning',
      subject: `disk ${devpath} on ${node}`,
      problem: failing ? `SMART says ${health}` : `worn out: ${wearout}% of its life is left`,
      evidence: [`model ${model}, serial ${serial}`],
      fix: { tool: 'pve_api', args: { path: path`/nodes/${node}/disks/smart`, params: { disk: devpath } } },
      advice: 'Replace the disk.',
    };
  });
});
