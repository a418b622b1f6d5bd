import * as z from 'zod';
import { Failure } from '../core/errors.ts';
import type { Policy } from '../core/policy.ts';
import { idRange, type Selectable, type SelectorKey, selects, type Term } from '../core/selector.ts';
import { quote } from '../core/text.ts';
import type { Reader } from './reader.ts';

const MAX_VMID = 999_999_999;

const permissions = z.record(z.string(), z.record(z.string(), z.unknown()));

/** What a new guest is given so that it lands in scope. */
export interface Placement {
  pool?: string;
  tags: string[];
}

function nameOf({ vmid, name }: Selectable): string {
  return name ? `${name} (${vmid})` : `guest ${vmid}`;
}

/** `PVE_SCOPE` and `PVE_PROTECT`: which guests may be touched. What cannot be established is refused. */
export class Bounds {
  constructor(private readonly policy: Pick<Policy, 'scope' | 'protect'>) {}

  /** The setting in force, if any. */
  get setting(): string | undefined {
    return this.policy.scope ? 'PVE_SCOPE' : this.policy.protect && 'PVE_PROTECT';
  }

  /** `copying` allows a template outside the scope. */
  objection(guest: Selectable, { copying = false } = {}): string | undefined {
    const { scope, protect } = this.policy;
    const unknowable = (setting: string): string =>
      `whether ${nameOf(guest)} matches ${setting} cannot be established. It may be absent, still being made, on an offline node, or hidden for lack of VM.Audit or Pool.Audit.`;
    const isProtected = protect ? selects(protect, guest) : false;
    if (isProtected)
      return `${nameOf(guest)} is protected by PVE_PROTECT=${quote(protect?.text)}, and is never changed, entered or copied.`;
    if (isProtected === undefined) return unknowable('PVE_PROTECT');
    const inScope = scope && !(copying && guest.template) ? selects(scope, guest) : true;
    if (inScope === undefined) return unknowable('PVE_SCOPE');
    return inScope ? undefined : `${nameOf(guest)} is outside PVE_SCOPE=${quote(scope?.text)}.`;
  }

  /** Proxmox leaves a guest's pool out of its list unless the login may audit that pool. */
  async poolsMayBeHidden(reader: Reader): Promise<boolean> {
    for (const pool of this.#values('pool')) {
      const path = `/pool/${pool}`;
      // The value says whether it reaches nested pools, which match too.
      if (!Number((await reader.get('/access/permissions', permissions, { path }))[path]?.['Pool.Audit'])) return true;
    }
    return false;
  }

  /** The lowest id from `from` on that `factsWith` puts within bounds. */
  firstId(from: number, factsWith: (vmid: number) => Selectable): number | undefined {
    const edges = this.#values('vmid')
      .map(idRange)
      .flatMap(([low, high]) => [low, high + 1]);
    const candidates = [from, ...edges.filter((edge) => edge > from && edge <= MAX_VMID)].sort((a, b) => a - b);
    return candidates.find((vmid) => !this.objection(factsWith(vmid)));
  }

  /** The least to add to a new guest so that it is within bounds. Its id is `wanted`, or any that works. */
  place(factsWith: (vmid: number) => Selectable, wanted: number | undefined): Placement {
    const asGiven = factsWith(wanted ?? 100);
    const firstValues = (terms: Term[], key: SelectorKey, has: (value: string) => boolean): string[] =>
      terms
        .filter((term) => term.key === key && !term.negated && !term.values.some(has))
        .flatMap((term) => term.values.slice(0, 1));
    const offers = (this.policy.scope?.alternatives ?? []).map((terms) => ({
      pool: asGiven.pool ?? firstValues(terms, 'pool', () => false)[0],
      tags: firstValues(terms, 'tag', (tag) => asGiven.tags?.includes(tag) ?? false),
    }));
    const placement = [{ pool: asGiven.pool, tags: [] }, ...offers].find(({ pool, tags }) => {
      const placed = (vmid: number): Selectable => ({
        ...factsWith(vmid),
        pool,
        tags: asGiven.tags && [...asGiven.tags, ...tags],
      });
      return wanted === undefined ? this.firstId(100, placed) !== undefined : !this.objection(placed(wanted));
    });
    if (placement) return placement;
    throw new Failure(
      'denied',
      `the new guest would be out of bounds: ${this.objection(asGiven)} Give it a name, id or pool that the policy allows.`,
    );
  }

  #values(key: SelectorKey): string[] {
    const terms = [this.policy.scope, this.policy.protect].flatMap((selector) => selector?.alternatives.flat() ?? []);
    return [...new Set(terms.filter((term) => term.key === key).flatMap((term) => term.values))];
  }
}
