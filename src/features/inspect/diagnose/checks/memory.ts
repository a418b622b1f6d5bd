import type { ListedGuest } from '../../../../cluster/inventory.ts';
import { joinFirst } from '../../../../core/text.ts';
import { formatSize } from '../../../../core/units.ts';
import type { StatusFields } from '../../../../pve/api/guests.ts';
import { AUDIT } from '../../../../pve/privileges.ts';
import { type Check, liveNodes } from './check.ts';
import { type Draft, onGuests, percentOf, severityOfUse } from './finding.ts';

const GUEST_PERCENT = 95;

function use({ mem = 0, maxmem = 0 }: StatusFields): string {
  return `${formatSize(mem)} of ${formatSize(maxmem)} used (${percentOf(mem, maxmem)}%)`;
}

function tight(guests: ListedGuest[], type: ListedGuest['type']): Draft[] {
  const signs = guests
    .filter((guest) => guest.type === type && percentOf(guest.figures.mem, guest.figures.maxmem) >= GUEST_PERCENT)
    .map((guest) => ({ guest, seen: use(guest.figures) }));
  return onGuests(signs, (_, { vmid }) => ({
    severity: type === 'vm' ? 'info' : 'warning',
    problem: 'memory nearly full',
    fix: { tool: 'pve_metrics', args: { vmid: String(vmid) } },
    advice: type === 'vm' ? "A VM's figure includes its file cache, so look inside before adding memory." : undefined,
  }));
}

export const memory: Check = {
  name: 'memory',
  run(context, target) {
    const { live } = target;
    const nodes = liveNodes(target);
    const unknown = nodes.filter(({ figures }) => !figures.maxmem).map(({ node }) => node);
    if (unknown.length > 0)
      context.warn(
        `memory and root filesystem unknown on ${joinFirst(unknown)}: that needs ${AUDIT.node}, and pvestatd running.`,
      );
    const pressed = nodes.flatMap(({ node, figures }): Draft[] => {
      const severity = severityOfUse(percentOf(figures.mem, figures.maxmem), 90, 97);
      if (!severity) return [];
      return [
        {
          severity,
          subject: `node ${node}`,
          problem: 'memory pressure: the kernel may kill a guest',
          evidence: [use(figures)],
          fix: { tool: 'pve_list', args: { node, sort: '-mem', limit: 10 } },
          advice: "Move guests away with pve_migrate. ZFS's cache counts as used, and shrinks when needed.",
        },
      ];
    });
    return [...pressed, ...tight(live.guests, 'container'), ...tight(live.guests, 'vm')];
  },
};
