import type { Context } from '../../../cluster/context.ts';
import { isSwitchedOn, known, nicsOf, policyOf } from '../../../cluster/firewall/model.ts';
import { describeUnread, formatRule, placedRules } from '../../../cluster/firewall/rules.ts';
import { type GuestSummary, label, readConfig } from '../../../cluster/guest.ts';
import { isOutOfSight, type ListedGuest, readInventory } from '../../../cluster/inventory.ts';
import { whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import { getFirewallOptions } from '../../../pve/api/firewall.ts';
import { type Firewalls, placesOf } from './firewalls.ts';
import { FAMILIES, follow, packetsOf } from './packets.ts';

/** What turning a firewall on means, in words for the question. */
export interface Exposure {
  /** Short enough for the question's first line. */
  brief: string;
  filtered: string;
  reachable: string;
  /** The guests that the cluster's switch begins to filter. */
  guests: GuestSummary[];
}

const HOST_SERVICES =
  'the API, SSH, consoles and migration from the local network and the IP set management, and corosync';

/** The guests whose own switches are on, so that only the cluster's keeps them unfiltered. */
async function readArmedGuests(context: Context): Promise<GuestSummary[]> {
  const inventory = await readInventory(context, { ask: 'none' });
  const isArmed = async (guest: ListedGuest): Promise<boolean> =>
    isSwitchedOn('guest', await getFirewallOptions(context.api, { kind: 'guest', guest })) &&
    nicsOf(await readConfig(context, guest)).some(({ firewall }) => firewall);
  const guests = inventory.guests.filter(({ template }) => !template);
  const states = await mapLimited(guests, 8, async (guest) =>
    isOutOfSight(inventory, guest.node) ? undefined : attempt(isArmed(guest)),
  );
  const unread = guests.filter((_, index) => states[index] === undefined || states[index] instanceof Failure);
  if (unread.length > 0) context.warn(`${joinFirst(unread.map(label))} may be filtered too, which could not be read.`);
  const hidden = await whyGuestsMayBeHidden(context);
  if (hidden) context.warn(`guests that are hidden may be filtered too: ${hidden}`);
  return guests.filter((_, index) => states[index] === true);
}

/** The rules that accept some inbound traffic, less those that earlier ones hide. */
function openings(firewalls: Firewalls): string[] {
  const found = placesOf(firewalls).flatMap(({ configs, steps }) =>
    placedRules(configs).flatMap((placed) => {
      if ('unread' in placed) return describeUnread(placed);
      const { rule, skipped } = placed;
      if (skipped || rule.type !== 'in' || rule.action !== 'ACCEPT') return [];
      const isReached = FAMILIES.some((family) => {
        const rules = steps('in', family).filter(({ cause }) => cause.kind === 'rule');
        return follow(rules, packetsOf(configs, rule, family)).hits.some(({ action }) => action === 'ACCEPT');
      });
      const text = formatRule(rule).replace(/^IN (ACCEPT ?)?|\(ACCEPT\)/g, '') || 'all traffic';
      return isReached ? text + (placed.level === 'node' ? ` on ${configs.node?.node}` : '') : [];
    }),
  );
  return [...new Set(found)];
}

/** `firewalls` has the switch on already. */
export async function readExposure(context: Context, firewalls: Firewalls): Promise<Exposure> {
  const { owner, cluster, nodes, guest } = firewalls;
  const options = known((guest ?? cluster).options) ?? {};
  const [inbound, outbound] = [policyOf(options, 'in'), policyOf(options, 'out')];
  const isOff = (name: string): boolean =>
    guest
      ? !known(guest.nics)?.some(({ key, firewall }) => key === name && firewall)
      : nodes.some(({ node, options: own }) => node === name && !isSwitchedOn('node', known(own) ?? {}));
  const places = placesOf(firewalls).flatMap(({ name }) => (isOff(name) ? [] : name));
  const guests = owner.kind === 'cluster' ? await readArmedGuests(context) : [];
  const builtin = guest ? (options.dhcp === false ? [] : ['DHCP']) : [HOST_SERVICES];
  const rules = openings(firewalls);
  const open = inbound === 'ACCEPT' ? ['all that no rule blocks'] : [...rules, ...builtin];
  const subjects =
    owner.kind === 'cluster'
      ? `${plural(places.length, 'node')} and ${plural(guests.length, 'guest')}`
      : joinFirst(places, 4) || 'no NIC';
  const briefly = guest || inbound === 'ACCEPT' ? open : ['management', ...rules];
  const others = guests.length > 0 ? `, and by their own rules the guests ${joinFirst(guests.map(label), 20)}` : '';
  const ipFilter =
    guest?.guest.type === 'vm' && options.ipfilter
      ? '; ipfilter drops its IPv4 traffic unless an IP set ipfilter-netN lists its address'
      : '';
  return {
    guests,
    brief: `which filters ${subjects} and leaves open ${joinFirst(briefly, 2) || 'nothing'}`,
    filtered: `begins to be filtered: ${joinFirst(places) || 'nothing yet'} (without a rule: inbound ${inbound}, outbound ${outbound})${others}${ipFilter}`,
    reachable: `stays reachable: ${open.slice(0, 20).join('; ') || 'nothing'}${open.length > 20 ? `; and ${open.length - 20} more` : ''}`,
  };
}
