import { joinFirst } from '../../../../core/text.ts';
import { compareVersions } from '../../../../pve/debian-version.ts';
import type { Check } from '../checks/check.ts';
import type { Draft } from '../checks/finding.ts';
import { readPart, readReleases } from './packages.ts';

const MIGRATION = 'A live migration from a newer node to an older one can fail.';

/** The packages whose versions matter between nodes. */
const PACKAGES = [
  { name: 'pve-qemu-kvm', title: 'QEMU', risk: MIGRATION },
  { name: 'ceph', title: 'Ceph', risk: "Ceph's daemons should differ only during an upgrade." },
];

function mixed(title: string, risk: string, byNode: readonly (readonly [string, string])[]): Draft[] {
  const found = [...new Set(byNode.map(([, version]) => version))].sort(compareVersions);
  if (found.length < 2) return [];
  const nodesWith = (wanted: string): string[] => byNode.flatMap(([node, version]) => (version === wanted ? node : []));
  // Patch levels differ whenever nodes are updated on different days.
  const releases = new Set(found.map((version) => version.split(/[.-]/, 2).join('.')));
  return [
    {
      severity: releases.size > 1 ? 'warning' : 'info',
      subject: 'cluster',
      problem: `the nodes have different versions of ${title}`,
      evidence: found.map((version) => `${version} on ${joinFirst(nodesWith(version))}`),
      advice: `${risk} Update the older nodes.`,
    },
  ];
}

export const versions: Check = {
  name: 'versions',
  async run(context, target) {
    const [releases, cores] = await Promise.all([
      readReleases(context, target),
      readPart(context, target, 'core packages', ({ core }) => core),
    ]);
    const installed = (name: string): [string, string][] =>
      [...cores].flatMap(([node, core]) => {
        const version = core.installed.get(name);
        return version ? [[node, version]] : [];
      });
    return [
      ...mixed('Proxmox VE', MIGRATION, [...releases]),
      ...PACKAGES.flatMap(({ name, title, risk }) => mixed(title, risk, installed(name))),
    ];
  },
};
