import type { Context } from '../../../../cluster/context.ts';
import { askNodes } from '../../../../cluster/gaps.ts';
import { strayRemedy } from '../../../../cluster/guests/stray.ts';
import { awaitsRecovery } from '../../../../cluster/health/ha.ts';
import { isOffline, isUnknownNode, type ListedGuest } from '../../../../cluster/inventory.ts';
import { formatTime } from '../../../../core/units.ts';
import { getSyslog } from '../../../../pve/api/logs.ts';
import type { Check, Target } from './check.ts';
import { type Draft, type Evidence, onGuests, selectorWithout } from './finding.ts';

const LOOK_BACK_MS = 7 * 86_400_000;
const RECOVERED = /recover service '(?:vm|ct):(\d+)' from fenced node '([^']+)' to node/;

/** Finds the guests that HA recovered from each node. Only the log of the HA master at that time records this. */
async function readRecoveries(context: Context, { live }: Target): Promise<Set<string>> {
  const since = formatTime(context.clock.now() - LOOK_BACK_MS).slice(0, 10);
  const logs = await askNodes(context, { inventory: live.inventory }, 'recoveries by HA', (node) =>
    getSyslog(context.api, node, { service: 'pve-ha-crm', since, limit: 50_000 }),
  );
  return new Set([...logs.values()].flat().flatMap((line) => RECOVERED.exec(line)?.slice(1).join(' ') ?? []));
}

function leftBehind({ api }: Context, node: string, guests: ListedGuest[]): Draft[] {
  const sign = (guest: ListedGuest): Evidence => ({
    guest,
    seen: guest.ha ? `HA state ${guest.ha}` : 'not managed by HA',
  });
  const fix = { tool: 'pve_list', args: { node } };
  return [
    ...onGuests(guests.filter((guest) => !awaitsRecovery(guest)).map(sign), (stranded, _, leftOut) => ({
      severity: 'critical',
      problem: `stranded on offline node ${node}: nothing will start it elsewhere`,
      fix: api.sshObjection
        ? fix
        : {
            tool: 'pve_migrate',
            args: { vmid: selectorWithout(`node:${node}`, stranded, leftOut), recover: true, dry_run: true },
          },
      advice: `Bring ${node} back, or give its guests to other nodes with pve_migrate and recover, which needs SSH, or restore a backup to a new id with pve_restore. A node that is only cut off still runs its guests, so make sure that it is off first.`,
    })),
    ...onGuests(guests.filter(awaitsRecovery).map(sign), () => ({
      severity: 'critical',
      problem: `not yet recovered by HA from offline node ${node}`,
      fix,
      advice: 'Recovery takes a few minutes. It needs quorum, and a node that its HA group or rules allow.',
    })),
  ];
}

function recovered(node: string, guests: ListedGuest[]): Draft[] {
  return onGuests(
    guests.map((guest) => ({ guest, seen: `now ${guest.state} on ${guest.node}` })),
    (shown) => ({
      severity: shown.some(({ ha, state }) => state !== 'running' && !/^(stopped|disabled)$/.test(ha ?? ''))
        ? 'warning'
        : 'info',
      problem: `recovered by HA from offline node ${node}`,
    }),
  );
}

export const recovery: Check = {
  name: 'recovery',
  async run(context, target) {
    const { inventory, guest: only, live } = target;
    // A recovered guest is no longer on the node that it came from.
    const offline = inventory.nodes
      .map(({ node }) => node)
      .filter((node) => isOffline(inventory, node) && (only !== undefined || node === (live.node ?? node)));
    const guests = only ? [only] : inventory.guests;
    const elsewhere = guests.filter(({ ha, node }) => ha && !isOffline(inventory, node));
    const moves = offline.length > 0 && elsewhere.length > 0 ? await readRecoveries(context, target) : undefined;
    return offline.flatMap((node) => [
      ...leftBehind(
        context,
        node,
        guests.filter((guest) => guest.node === node),
      ),
      ...recovered(
        node,
        elsewhere.filter(({ vmid }) => moves?.has(`${vmid} ${node}`)),
      ),
    ]);
  },
};

export const strays: Check = {
  name: 'strays',
  run: (_, { inventory, guests }) =>
    [...inventory.silent.keys()]
      .filter((node) => isUnknownNode(inventory, node))
      .flatMap((node) =>
        onGuests(
          guests.flatMap((guest) => (guest.node === node ? { guest, seen: `the cluster has no node ${node}` } : [])),
          (_, first) => ({
            severity: 'critical',
            problem: `config left under ${node}, a node that was renamed or removed: it cannot be started, changed or backed up`,
            advice: strayRemedy(inventory, first),
          }),
        ),
      ),
};
