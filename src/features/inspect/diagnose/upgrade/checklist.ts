import { askNodes } from '../../../../cluster/gaps.ts';
import { readUpgradeChecklist } from '../../../../cluster/node-commands/reads.ts';
import type { ChecklistFinding } from '../../../../pve/node-commands/output.ts';
import type { Check } from '../checks/check.ts';
import { type Draft, onNodes } from '../checks/finding.ts';
import { readReleases } from './packages.ts';

const MEANINGS: Record<ChecklistFinding['level'], Pick<Draft, 'severity' | 'problem'>> = {
  failure: { severity: 'critical', problem: 'pve8to9 finds an obstacle to the upgrade to Proxmox VE 9' },
  warning: { severity: 'warning', problem: 'pve8to9 warns of a risk in the upgrade to Proxmox VE 9' },
  notice: { severity: 'info', problem: 'pve8to9 has a notice on the upgrade to Proxmox VE 9' },
};

/** Each of its findings becomes one of ours, so that none is cut from a list of evidence. */
export const checklist: Check = {
  name: 'pve8to9',
  async run(context, target) {
    const { inventory, node: only } = target.live;
    const releases = await readReleases(context, target);
    const nodes = inventory.nodes.filter(({ node }) => releases.get(node)?.startsWith('8.'));
    const lists = await askNodes(
      context,
      { inventory: { ...inventory, nodes }, node: only },
      'readiness for Proxmox VE 9',
      (node) => readUpgradeChecklist(context, node),
    );
    const signs = [...lists].flatMap(([node, { findings }]) =>
      findings.map(({ level, text }) => ({ node, level, seen: text })),
    );
    return [...new Map(signs.map(({ seen, level }) => [seen, level]))].flatMap(([text, level]) =>
      onNodes(
        signs.filter(({ seen }) => seen === text),
        () => MEANINGS[level],
      ),
    );
  },
};
