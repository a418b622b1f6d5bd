import { Failure } from './errors.ts';
import { didYouMean, globMatches, quote } from './text.ts';
import { parseDuration } from './units.ts';

/** What a selector can ask about a guest. What is absent is unknown, except that no `pool` or `ha` means none. */
export interface Selectable {
  vmid: number;
  name?: string;
  type?: 'vm' | 'container';
  template?: boolean;
  tags?: readonly string[];
  pool?: string;
  poolUnknown?: boolean;
  node?: string;
  state?: string;
  ha?: string;
  /** The storages that hold its disks. */
  storages?: readonly string[];
  /**
   * Seconds since its newest backup, infinite without one.
   * If some backups may be hidden, only `atMost` is reliable.
   */
  backupAge?: { atLeast: number; atMost: number };
  /** For each enabled backup job, whether it covers the guest. */
  backupJobs?: ReadonlyMap<string, Verdict>;
}

/** `undefined` when the known facts do not decide it. */
export type Verdict = boolean | undefined;

interface Key {
  matches(guest: Selectable, value: string): Verdict;
  /** The pattern that a value must match, and its description for errors. */
  form?: [RegExp, string];
  /** The values that are our own keywords, and so are case-insensitive. */
  words?: RegExp;
}

const KEYS = {
  vmid: {
    form: [/^\d{1,9}(-\d{1,9})?$/, 'an id or a range such as 200-299'],
    matches: (guest, value) => {
      const [low, high] = idRange(value);
      return guest.vmid >= low && guest.vmid <= high;
    },
  },
  name: { matches: (guest, value) => (guest.name === undefined ? undefined : globMatches(value, guest.name)) },
  tag: {
    form: [/^\w[\w+.-]*$/, 'a tag: letters, digits and _ + . -'],
    matches: (guest, value) => guest.tags?.some((tag) => tag.toLowerCase() === value.toLowerCase()),
  },
  pool: {
    form: [/^[\w.-]+(\/[\w.-]+)*$/, 'a pool name'],
    matches: (guest, value) => (guest.poolUnknown ? undefined : `${guest.pool ?? ''}/`.startsWith(`${value}/`)),
  },
  type: {
    words: /./,
    form: [/^(vm|container|template)$/, 'vm, container or template'],
    matches: (guest, value) => {
      if (value !== 'template' && guest.type && value !== guest.type) return false;
      return guest.template === undefined ? undefined : guest.template === (value === 'template');
    },
  },
  node: { matches: (guest, value) => globMatches(value, guest.node ?? '') },
  state: {
    words: /./,
    form: [
      /^(running|stopped|paused|hibernated|io-error|unknown)$/,
      'running, stopped, paused, hibernated, io-error or unknown',
    ],
    matches: (guest, value) => (guest.state === 'unknown' && value !== 'unknown' ? undefined : guest.state === value),
  },
  ha: {
    words: /./,
    matches: (guest, value) => (value === 'any' ? guest.ha !== undefined : (guest.ha ?? 'none') === value),
  },
  storage: { matches: (guest, value) => guest.storages?.some((storage) => globMatches(value, storage)) },
  backup_age: {
    // Minutes stay case-sensitive, since M could mean months.
    words: /^none$|[hdw]$/i,
    form: [/^([<>]\d{1,6}[mhdw]|none)$/, 'an age such as >48h or <7d (units m, h, d, w), or none'],
    matches: ({ backupAge }, value) => {
      if (!backupAge) return undefined;
      const limit = parseDuration(value.slice(1)) ?? Number.MAX_VALUE;
      const older = backupAge.atLeast > limit || (backupAge.atMost > limit ? undefined : false);
      return value.startsWith('<') ? not(older) : older;
    },
  },
  backup_job: {
    words: /^(none|any)$/i,
    form: [/^[\w.:-]+$/, "none, any or a job's id"],
    matches: ({ backupJobs }, value) => {
      if (!backupJobs) return undefined;
      if (value !== 'none' && value !== 'any') {
        const id = spelling(value, [...backupJobs.keys()]);
        return backupJobs.has(id) && backupJobs.get(id);
      }
      const covered = anyOf([...backupJobs.values()]);
      return value === 'any' ? covered : not(covered);
    },
  },
} satisfies Record<string, Key>;

export type SelectorKey = keyof typeof KEYS;

export interface Term {
  key: SelectorKey;
  values: string[];
  negated: boolean;
}

/** A guest is selected when all terms of any one alternative hold. */
export interface Selector {
  text: string;
  alternatives: Term[][];
}

const ALL_KEYS = Object.keys(KEYS) as SelectorKey[];

/** A policy may not use keys such as `state` or `node`, which change in ordinary work. */
export const POLICY_KEYS: readonly SelectorKey[] = ['vmid', 'name', 'tag', 'pool', 'type'];

export function idRange(value: string): [number, number] {
  const [low = 0, high = low] = value.split('-').map(Number);
  return [low, high];
}

export function isSelector(text: string): boolean {
  return text.includes(':');
}

export function parseSelector(text: string, keys: readonly SelectorKey[] = ALL_KEYS): Selector {
  const refuse = (why: string): never => {
    throw new Failure('invalid_input', `selector ${quote(text)}: ${why}`);
  };
  const parseTerm = (word: string): Term => {
    const [, bang, name = '', list = ''] =
      /^(!?)([^:]+):(.*)$/.exec(word) ??
      refuse(`${quote(word)} is not key:value. Write, for example, tag:web,db !vmid:200-299.`);
    const key =
      keys.find((known) => known === name.toLowerCase()) ??
      refuse(`${quote(name)} is not a key here; the keys are ${keys.join(', ')}.${didYouMean(name, keys)}`);
    const [form, expected]: [RegExp, string] = (KEYS[key] as Key).form ?? [/^[\w.*?-]+$/, 'a name or a glob'];
    const values = list
      .split(',')
      .map((value) => ((KEYS[key] as Key).words?.test(value) ? value.toLowerCase() : value));
    for (const value of values) {
      if (!form.test(value)) refuse(`${key} takes ${expected}, not ${quote(value)}.`);
      if (key === 'vmid' && idRange(value)[0] > idRange(value)[1]) refuse(`the range ${value} runs backwards.`);
    }
    return { key, values, negated: bang === '!' };
  };
  if (text.length > 10_000) refuse('it is longer than 10,000 characters. Use ranges, tags or globs.');
  const alternatives = text.split(';').map((part) => {
    const words = part
      .replace(/\s+/g, ' ')
      .replace(/ ?([,:]) ?/g, '$1')
      .trim();
    // An empty alternative would hold for every guest.
    return words
      ? words.split(' ').map(parseTerm)
      : refuse('a part of it is empty. Remove the stray ";", or give a term.');
  });
  return { text, alternatives };
}

export function onlyTerm(key: SelectorKey, values: string[]): Selector {
  return { text: `${key}:${values.join()}`, alternatives: [[{ key, values, negated: false }]] };
}

export function valuesIn({ alternatives }: Selector, key: SelectorKey): string[] {
  return [...new Set(alternatives.flat().flatMap((term) => (term.key === key ? term.values : [])))];
}

/** A paused guest is listed as running, so such a selector needs each guest's exact state. */
export function selectsByState(text: string): boolean {
  return isSelector(text) && valuesIn(parseSelector(text), 'state').length > 0;
}

/** These names are case-sensitive in Proxmox, so the wrong case is accepted only if exactly one name matches. */
export function spelling(value: string, names: readonly string[]): string {
  const [fit = value, rival] = names.filter((name) => name.toLowerCase() === value.toLowerCase());
  return rival === undefined ? fit : value;
}

/** The pools and all their parent pools, without duplicates. */
export function withAncestors(pools: readonly string[]): string[] {
  const lineOf = (pool: string): string[] =>
    pool.split('/').map((_, index, parts) => parts.slice(0, index + 1).join('/'));
  return [...new Set([...new Set(pools)].flatMap(lineOf))];
}

/** The selector with its pools spelt as in `pools`. Its text stays as it was written. */
export function respellPools(selector: Selector, pools: readonly string[]): Selector {
  const respelt = (term: Term): Term =>
    term.key === 'pool' ? { ...term, values: term.values.map((value) => spelling(value, pools)) } : term;
  return { ...selector, alternatives: selector.alternatives.map((terms) => terms.map(respelt)) };
}

function anyOf(verdicts: Verdict[]): Verdict {
  return verdicts.includes(true) || (verdicts.includes(undefined) ? undefined : false);
}

function not(verdict: Verdict): Verdict {
  return verdict === undefined ? undefined : !verdict;
}

export function selects(selector: Selector, guest: Selectable): Verdict {
  const fails = ({ key, values, negated }: Term): Verdict => {
    const matched = anyOf(values.map((value) => KEYS[key].matches(guest, value)));
    return negated ? matched : not(matched);
  };
  return anyOf(selector.alternatives.map((terms) => not(anyOf(terms.map(fails)))));
}
