import { askNodes } from '../../../../cluster/gaps.ts';
import { getVersion } from '../../../../pve/api/cluster.ts';
import type { Check } from '../checks/check.ts';
import { onNodes } from '../checks/finding.ts';

/** The last month of support for each major version, from the FAQ of Proxmox VE. That of 9 is not announced. */
const LAST_MONTHS = new Map([
  [6, '2022-09'],
  [7, '2024-07'],
  [8, '2026-08'],
]);

/** An upgrade to the next major version takes planning. */
const NOTICE_MS = 180 * 86_400_000;

function endOf(month: string): number {
  const end = new Date(`${month}-01T00:00:00Z`);
  return end.setUTCMonth(end.getUTCMonth() + 1);
}

export const endOfLife: Check = {
  name: 'end_of_life',
  async run(context, { live }) {
    const releases = await askNodes(context, live, 'version', (node) => getVersion(context.api, node));
    return [...LAST_MONTHS].flatMap(([major, month]) => {
      const left = endOf(month) - context.clock.now();
      if (left > NOTICE_MS) return [];
      const signs = [...releases]
        .filter(([, { version }]) => Number.parseInt(version, 10) === major)
        .map(([node, { version }]) => ({ node, seen: `version ${version}` }));
      return onNodes(signs, () => ({
        severity: left > 0 ? 'info' : 'critical',
        problem:
          left > 0
            ? `Proxmox VE ${major} gets no more security updates after ${month}`
            : `Proxmox VE ${major} is past its end of life (${month}), and gets no security updates`,
        fix: { tool: 'pve_diagnose', args: { focus: 'upgrade', ...(live.node && { node: live.node }) } },
        advice: `Upgrade to Proxmox VE ${major + 1} by Proxmox's guide. The call looks for obstacles.`,
      }));
    });
  },
};
