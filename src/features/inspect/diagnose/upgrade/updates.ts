import type { Context } from '../../../../cluster/context.ts';
import type { NodePackages, Update } from '../../../../cluster/packages/node-packages.ts';
import { Failure } from '../../../../core/errors.ts';
import { joinFirst, plural } from '../../../../core/text.ts';
import { formatDuration } from '../../../../core/units.ts';
import type { Check } from '../checks/check.ts';
import { type Draft, type NodeEvidence, onNodes } from '../checks/finding.ts';
import { readPackages, readPart } from './packages.ts';

/** A fix stops nothing, so this one only shows its plan. */
function maintenance(nodes: string[], args: Record<string, unknown>): Pick<Draft, 'fix' | 'fixAdministers'> {
  return {
    fix: { tool: 'pve_maintain', args: { node: nodes.join(','), ...args, dry_run: true } },
    fixAdministers: true,
  };
}

function upgrading({ api }: Context, nodes: string[]): Pick<Draft, 'fix' | 'fixAdministers' | 'advice'> {
  if (api.sshObjection)
    return { advice: `On each node: apt dist-upgrade. pve_maintain could do that over SSH, but ${api.sshObjection}` };
  return {
    ...maintenance(nodes, { upgrade: true }),
    advice: 'pve_list with kind updates lists them. The call shows the plan; without dry_run it installs them.',
  };
}

/** Without the full list, the core packages still show some of the updates. */
function knownUpdates({ updates, core }: NodePackages): Update[] {
  if (!(updates instanceof Failure)) return updates;
  return core instanceof Failure ? [] : core.updates;
}

function describeUpdates({ clock }: Context, packages: NodePackages): string {
  const { updates, refreshes, comingKernel } = packages;
  const names = knownUpdates(packages).map((update) => update.package);
  const count = `${updates instanceof Failure ? 'at least ' : ''}${plural(names.length, 'package')}`;
  const refreshed = refreshes instanceof Failure ? undefined : refreshes.lastGood?.at;
  const age = refreshed === undefined ? 'an unknown time' : `${formatDuration(clock.now() / 1000 - refreshed)} ago`;
  const kernel = comingKernel ? `; kernel ${comingKernel} will need a reboot` : '';
  return `${count} as of ${age}${kernel}: ${joinFirst(names, 5)}`;
}

function isMajorUpgrade({ package: name, installed, available }: Update): boolean {
  return name === 'pve-manager' && !!installed && Number.parseInt(available, 10) > Number.parseInt(installed, 10);
}

export const updates: Check = {
  name: 'updates',
  async run(context, target) {
    await readPart(context, target, 'updates', (packages) => packages.updates);
    const cores = await readPart(context, target, 'core packages', ({ core }) => core);
    const unfinished = [...cores].flatMap(([node, core]) =>
      core.unfinished.length > 0 ? { node, seen: `not configured: ${joinFirst(core.unfinished)}` } : [],
    );
    const major: NodeEvidence[] = [];
    const pending: NodeEvidence[] = [];
    for (const [node, packages] of await readPackages(context, target)) {
      const known = knownUpdates(packages);
      const crossing = known.find(isMajorUpgrade);
      if (crossing) major.push({ node, seen: `pve-manager ${crossing.installed} would become ${crossing.available}` });
      else if (known.length > 0) pending.push({ node, seen: describeUpdates(context, packages) });
    }
    return [
      ...onNodes(unfinished, () => ({
        severity: 'critical',
        problem: 'an upgrade is still running, or was interrupted',
        advice: 'Do not reboot. If no apt or dpkg is running, on the node: dpkg --configure -a && apt-get -f install',
      })),
      ...onNodes(major, () => ({
        severity: 'warning',
        problem: 'the pending updates lead to the next major version of Proxmox VE',
        advice: "Follow Proxmox's upgrade guide at the node's console. pve_maintain does not cross a major version.",
      })),
      ...onNodes(pending, (nodes) => ({
        severity: 'warning',
        problem: 'updates are pending',
        ...upgrading(context, nodes),
      })),
    ];
  },
};

export const reboot: Check = {
  name: 'reboot',
  async run(context, target) {
    const kernels = await readPart(context, target, 'the need of a reboot', (packages) =>
      packages.needsReboot ? packages.kernels : undefined,
    );
    const signs = [...kernels].flatMap(([node, found]) =>
      found ? { node, seen: `it runs ${found.running}, and the newest installed is ${found.newest}` } : [],
    );
    return onNodes(signs, (nodes) => ({
      severity: 'warning',
      problem: 'a reboot is needed to run the installed kernel',
      ...maintenance(nodes, { upgrade: false, reboot: 'auto' }),
      advice:
        'A kernel that is pinned on purpose looks the same, and a reboot would not change it. On the node, this shows a pin: proxmox-boot-tool kernel list',
    }));
  },
};
