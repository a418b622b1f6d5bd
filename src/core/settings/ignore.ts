import { CHECK_NAMES, CHECK_SUBJECTS, type CheckName } from '../check-names.ts';
import { parseSelector, type Selector } from '../selector.ts';
import { didYouMean, quote } from '../text.ts';
import type { Source } from './source.ts';

/** One entry of `PVE_IGNORE`. With neither `guests` nor `logins`, it accepts all findings of its check. */
export interface Ignored {
  /** The setting that holds it, for messages. */
  setting: string;
  check: CheckName;
  guests?: Selector;
  /** The ids of users and tokens. */
  logins?: string[];
}

/** A check, and the alternatives after its `=`. */
interface Entry {
  check: CheckName;
  parts?: string[];
}

const MOST_CHARACTERS = 10_000;
const LOGIN = /^[^\s:/]+@[a-z][\w.-]*(![a-z][\w.-]*)?$/i;
/** The start of `check=`. The `=` of an age, as in `>=7d`, follows no word. */
const NEXT_ENTRY = /(?<=^|[ ,])(?=[\w-]+=)/;

function checkNamed(word: string): CheckName | undefined {
  const fold = (name: string): string => name.toLowerCase().replace(/[-_]/g, '');
  return CHECK_NAMES.find((name) => fold(name) === fold(word));
}

function parseCheck(word: string): CheckName {
  const check = checkNamed(word);
  if (check) return check;
  if (word.includes(':')) throw new Error(`${quote(word)} needs its check and = before it, as in backups=tag:scratch`);
  const remedy = didYouMean(word, CHECK_NAMES) || ` The checks are ${CHECK_NAMES.join(', ')}.`;
  throw new Error(`there is no check ${quote(word)}.${remedy}`.replace(/\.$/, ''));
}

function wordsOf(text: string): string[] {
  return text.split(/[ ,]/).filter(Boolean);
}

/** Takes the names of checks off the end of a selector, where they cannot be a part of it. */
function withoutChecks(text: string): { part: string; checks: CheckName[] } {
  const words = [...text.matchAll(/[^ ,]+/g)];
  const at = words.findIndex(
    ({ 0: word, index }, position) =>
      position > 0 &&
      checkNamed(word) &&
      !/: ?$/.test(text.slice(0, index)) &&
      !text.startsWith(' :', index + word.length),
  );
  const first = words[at];
  if (!first) return { part: text.replace(/[ ,]+$/, ''), checks: [] };
  const before = text.slice(0, first.index);
  const part = before.replace(/[ ,]+$/, '');
  const takesNames = part.includes(':')
    ? /(^|[ !])(name|tag|pool|node|storage|backup_job) ?:[^:]*$/i.test(part)
    : !part.includes('@');
  if (takesNames && /, ?$/.test(before))
    throw new Error(
      `${quote(first[0])} after ${quote(part)} could be a check or a part of that selector. Put ; before a check, and give a value its own key, as in tag:a; tag:${first[0]}`,
    );
  return { part, checks: wordsOf(text.slice(first.index)).map(parseCheck) };
}

/** Adds the entries of a text that has no `;` or line break. It may begin with another alternative of the last entry. */
function addEntries(entries: Entry[], text: string, isNewLine: boolean): void {
  let previous = '';
  for (const piece of text.split(NEXT_ENTRY)) {
    const [, name, rest = piece] = /^([\w-]+)=(.*)$/.exec(piece) ?? [];
    if (name && /=.*[^,] $/.test(previous) && /^(ha|storage|vmid|name|tag|pool|type|node|state)$/i.test(name))
      throw new Error(`${quote(`${name}=`)} is within a selector, whose terms are key:value. Put ; before a check`);
    previous = piece;
    const goesOn = !name && entries.at(-1)?.parts && /^[^ ,]* ?[:@]|^\d/.test(piece);
    if (goesOn && isNewLine)
      throw new Error(`the line ${quote(piece)} has no check. Begin it with one, as in backups=tag:scratch`);
    if (!name && !goesOn) {
      entries.push(...wordsOf(piece).map((word) => ({ check: parseCheck(word) })));
      continue;
    }
    if (name) entries.push({ check: parseCheck(name), parts: [] });
    const { part, checks } = withoutChecks(rest);
    entries.at(-1)?.parts?.push(part);
    entries.push(...checks.map((check) => ({ check })));
  }
}

/** Ids and names without a key are given one, since a plain list cannot be mixed with terms. */
function withKeys(part: string): string {
  if (part.includes(':')) return part;
  return parseSelector(part)
    .alternatives.flat()
    .map(({ key, values }) => `${key}:${values.join()}`)
    .join('; ');
}

function narrowingOf({ check, parts }: Entry): Pick<Ignored, 'guests' | 'logins'> {
  if (!parts) return {};
  // An unfilled variable must not come to mean every guest.
  if (parts.includes('') || parts.some((part) => part.includes('=') && !/[<>]=/.test(part)))
    throw new Error(`${check}= needs a selector such as tag:scratch after it. To accept all its findings, omit the =`);
  if (parts.some((part) => /^(true|false|yes|no|on|off|all|none)$/i.test(part)))
    throw new Error(
      `${check}= takes a selector, not ${quote(parts.join('; '))}. To accept all its findings, omit the =`,
    );
  const subject = CHECK_SUBJECTS[check];
  if (subject === 'nothing')
    throw new Error(`the findings of ${check} are not about guests, so it takes no selector. Write ${check} alone`);
  if (subject === 'logins') {
    const logins = parts.flatMap(wordsOf);
    const odd = logins.find((login) => !LOGIN.test(login));
    if (odd) throw new Error(`${check} takes users or tokens, such as ci@pve!deploy, not ${quote(odd)}`);
    return { logins };
  }
  const guests = parseSelector(parts.map(withKeys).join('; '));
  if (guests.alternatives.length > 1 && guests.alternatives.some((terms) => terms.every(({ negated }) => negated)))
    throw new Error(`each ; adds guests, so a part that only excludes adds nearly all. Write ${check}=pool:a !tag:b`);
  return { guests };
}

/**
 * Entries are parted by `;`, line breaks, commas or spaces. Selectors hold those too, so a selector goes on until the
 * next name of a check.
 */
export function parseIgnore(text: string, setting: string): Ignored[] {
  if (text.length > MOST_CHARACTERS) throw new Error('it is longer than 10,000 characters. Use ranges, tags or globs');
  // No selector has quotes or brackets, so they come from a list in JSON or from a shell.
  const plain = text
    .replace(/["'“”‘’]\s*,\s*["'“”‘’]/g, ';')
    .replace(/["'“”‘’[\]]/g, '')
    .replace(/[^\S\n]+/g, ' ')
    .replace(/ ?= ?/g, '=');
  const entries: Entry[] = [];
  let isNewLine = false;
  for (const line of plain.split('\n')) {
    for (const [index, segment] of line.split(';').entries()) {
      const trimmed = segment.replace(/^[ ,]+/, '').trim();
      if (trimmed) addEntries(entries, trimmed, isNewLine && index === 0);
    }
    isNewLine = !/; ?$/.test(line);
  }
  return entries.map((entry) => ({ setting, check: entry.check, ...narrowingOf(entry) }));
}

export function readIgnore(source: Source<'ignore'>): Ignored[] {
  return source.read('ignore', (text) => parseIgnore(text, source.name('ignore'))) ?? [];
}

/** The entry as it was understood. */
export function describeIgnored({ check, guests, logins }: Ignored): string {
  const only = guests?.text ?? logins?.join();
  return only === undefined ? check : `${check}=${only}`;
}
