import { Failure } from '../core/errors.ts';
import type { Policy } from '../core/policy.ts';
import {
  idRange,
  respellPools,
  type Selectable,
  type Selector,
  type SelectorKey,
  selects,
  spelling,
  type Term,
  valuesIn,
  withAncestors,
} from '../core/selector.ts';
import { quote } from '../core/text.ts';
import { getPools } from '../pve/api/cluster.ts';
import type { Reader } from '../pve/api/reader.ts';
import { AUDIT } from '../pve/privileges.ts';
import { hiddenPools } from './visibility.ts';

const MAX_VMID = 999_999_999;

/** What a new guest is given so that it lands in scope. */
export interface Placement {
  pool?: string;
  tags: string[];
}

function nameOf({ vmid, name }: Selectable): string {
  return name ? `${name} (${vmid})` : `guest ${vmid}`;
}

/** One setting's selector. */
export interface Limit {
  kind: 'protect' | 'scope';
  setting: string;
  selector: Selector;
}

/** As in `PVE_SCOPE="pool:lab"` or `scope="pool:lab" in [callers.ci]`. */
function cite({ setting, selector }: Limit): string {
  return setting.replace(/^\w+/, (name) => `${name}=${quote(selector.text)}`);
}

/** `scope` and `protect`: which guests may be touched. What cannot be established is refused. */
export class Bounds {
  /** As they were written. */
  readonly #written: Limit[];
  #limits: Limit[];
  #pools: string[] = [];

  constructor(private readonly policy: Pick<Policy, 'scope' | 'origins'>) {
    this.#written = (['protect', 'scope'] as const).flatMap((kind) =>
      policy.origins.flatMap(({ setting, [kind]: selector }) => (selector ? { kind, setting, selector } : [])),
    );
    this.#limits = this.#written;
  }

  /** The protections first, with pools spelt as the cluster last did. */
  get limits(): readonly Limit[] {
    return this.#limits;
  }

  /** A setting in force, if any. */
  get setting(): string | undefined {
    return (this.#limits.find(({ kind }) => kind === 'scope') ?? this.#limits[0])?.setting;
  }

  /** `copying` allows a template outside the scope. */
  objection(guest: Selectable, { copying = false } = {}): string | undefined {
    let doubted: Limit | undefined;
    for (const limit of this.#limits) {
      if (limit.kind === 'scope' && copying && guest.template) continue;
      const matches = selects(limit.selector, guest);
      if (matches === undefined) doubted ??= limit;
      else if (limit.kind === 'scope' && !matches) return `${nameOf(guest)} is outside ${cite(limit)}.`;
      else if (limit.kind === 'protect' && matches)
        return `${nameOf(guest)} is protected by ${cite(limit)}, and is never changed, entered or copied.`;
    }
    return (
      doubted &&
      `whether ${nameOf(guest)} matches ${doubted.setting} cannot be established. It may be absent, still being made, on an offline node, or hidden for lack of ${AUDIT.guest} or ${AUDIT.pool}.`
    );
  }

  /** Takes note of all the pools that the login may see, by which the case of a pool's name is forgiven. */
  learnPools(pools: readonly string[]): void {
    this.#pools = withAncestors(pools);
    this.#limits = this.#written.map((limit) => ({ ...limit, selector: respellPools(limit.selector, this.#pools) }));
  }

  /**
   * Learns the pools afresh, given those that guests are in. Gives a test for whether a guest's pool, as it is listed,
   * leaves open what the policy says of it.
   */
  async readPools(reader: Reader, inUse: readonly string[]): Promise<(pool: string | undefined) => boolean> {
    const named = this.#values('pool');
    const occupied = withAncestors(inUse);
    const isSpeltRight = named.every((pool) => occupied.includes(pool));
    const others = isSpeltRight ? [] : await getPools(reader);
    const hidden = await hiddenPools(reader, named);
    this.learnPools([...occupied, ...others.map(({ poolid }) => poolid)]);
    // A hidden pool may exist just as it was written, so its twin in another case is not surely the one meant.
    const twins = hidden.map((pool) => spelling(pool, this.#pools)).filter((pool) => !named.includes(pool));
    return (pool) =>
      pool === undefined ? hidden.length > 0 : withAncestors([pool]).some((name) => twins.includes(name));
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
    const scope = this.policy.scope && respellPools(this.policy.scope, this.#pools);
    const offers = (scope?.alternatives ?? []).map((terms) => ({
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
    return [...new Set(this.#written.flatMap(({ selector }) => valuesIn(selector, key)))];
  }
}
