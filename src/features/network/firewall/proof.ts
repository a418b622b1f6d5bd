import * as z from 'zod';
import { known } from '../../../cluster/firewall/model.ts';
import type { Step } from '../../../cluster/firewall/steps.ts';
import { joinFirst } from '../../../core/text.ts';
import { type Firewalls, type Place, placesOf } from './firewalls.ts';
import type { Intent } from './intent.ts';
import { FAMILIES, follow, type Hit, mayAccept, mayBlock, packetsOf } from './packets.ts';

export const verdict = z.enum(['allowed', 'blocked', 'partly', 'unknown']);

/** What the firewalls do with the traffic of an intent. */
export interface Proof {
  verdict: z.infer<typeof verdict>;
  /** What decides as the intent asks, and what does not. Each is named with its places, unless it holds at all. */
  agreeing: string[];
  opposing: string[];
}

export interface PlacedHit extends Hit {
  place: string;
}

export function opposes({ allows }: Intent, step: Step): boolean {
  return allows ? mayBlock(step) : mayAccept(step);
}

/** The IP filter only keeps a guest from sending under another's address, unless it leaves the guest none. */
function stopsOnlyForgery({ cause }: Hit, hits: readonly Hit[]): boolean {
  return cause.kind === 'builtin' && cause.name === 'ipfilter' && hits.some((hit) => hit.cause.kind !== 'builtin');
}

/** Follows the intent's traffic at each place. `isLeft` says that some of it passed all of the chosen steps. */
export function followIntent(
  firewalls: Firewalls,
  { rules, direction }: Intent,
  chosen: (step: Step) => boolean = () => true,
): { hits: PlacedHit[]; isLeft: boolean } {
  const at = ({ name, configs, steps }: Place): { hits: PlacedHit[]; isLeft: boolean }[] =>
    FAMILIES.map((family) => {
      const packets = rules.flatMap((rule) => packetsOf(configs, rule, family));
      const { hits, rest } = follow(steps(direction, family).filter(chosen), packets);
      const relevant = hits.filter((hit) => !stopsOnlyForgery(hit, hits));
      return { hits: relevant.map((hit) => ({ ...hit, place: name })), isLeft: rest.length > 0 };
    });
  const all = placesOf(firewalls).flatMap(at);
  return { hits: all.flatMap(({ hits }) => hits), isLeft: all.some(({ isLeft }) => isLeft) };
}

export function nameHits(firewalls: Firewalls, hits: readonly PlacedHit[]): string[] {
  const everywhere = placesOf(firewalls).length;
  return [...new Set(hits.map(({ cause }) => cause.text))].map((text) => {
    const same = hits.filter(({ cause }) => cause.text === text);
    const places = [...new Set(same.map(({ place }) => place))];
    const doubt = same.find(({ isSure, cause }) => !isSure && cause.kind !== 'unread')?.match.doubt;
    return `${text}${places.length < everywhere ? ` on ${joinFirst(places)}` : ''}${doubt ? `, if it applies (${doubt})` : ''}`;
  });
}

export function prove(firewalls: Firewalls, intent: Intent): Proof {
  const { hits } = followIntent(firewalls, intent);
  const against = hits.filter((hit) => opposes(intent, hit));
  const agreeing = hits.filter((hit) => !opposes(intent, hit));
  const [wanted, opposite] = intent.allows ? (['allowed', 'blocked'] as const) : (['blocked', 'allowed'] as const);
  const isDoubtful = hits.length === 0 || (against.length > 0 && !against.some(({ isSure }) => isSure));
  const hasNoNic = firewalls.guest && known(firewalls.guest.nics)?.length === 0;
  const mixed = agreeing.some(({ isSure }) => isSure) ? 'partly' : opposite;
  return {
    verdict: isDoubtful || hasNoNic ? 'unknown' : against.length === 0 ? wanted : mixed,
    agreeing: nameHits(firewalls, agreeing),
    opposing: nameHits(firewalls, against),
  };
}
