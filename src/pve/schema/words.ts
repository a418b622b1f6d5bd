import { METHODS, type Method } from '../request.ts';
import { FILLER, METHOD_WORDS, SUBJECTS, SYNONYMS } from './vocabulary.ts';

export function wordsOf(text: string): string[] {
  return text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
}

const stems = new Map<string, string>();
const MAX_STEMS = 10_000;

/** A crude stemmer is enough, since index and query share it. Migrate, migrating and migration all give `migrat`. */
function stemOf(word: string): string {
  let stem = stems.get(word);
  if (stem === undefined) {
    stem = word
      .replace(/(?<=..)ies$/, 'y')
      .replace(/(?<=.[^su])s$/, '')
      .replace(/(?<=...)(ing|ed|(?<=t)ion|e)$/, '')
      .replace(/(?<=..)([gnpt])\1$/, '$1');
    if (stems.size < MAX_STEMS) stems.set(word, stem);
  }
  return stem;
}

const filler = new Set(wordsOf(FILLER));

/** The form in which a word is indexed, or `undefined` for one that is not. */
export function termOf(word: string): string | undefined {
  return filler.has(word) || /^\d+$/.test(word) ? undefined : stemOf(word);
}

export function termsOf(text: string): string[] {
  return wordsOf(text).flatMap((word) => termOf(word) ?? []);
}

const phraseOf = (text: string): string => wordsOf(text).map(stemOf).join(' ');
const entriesOf = (list: string): string[] => list.trim().split(/\s+/).map(phraseOf);

const synonyms = new Map<string, string[]>();
for (const line of SYNONYMS.trim().split('\n')) {
  const [theirs = '', ours = ''] = line.split(':');
  for (const phrase of entriesOf(theirs)) synonyms.set(phrase, [...(synonyms.get(phrase) ?? []), ...entriesOf(ours)]);
}

const subjects = new Set(entriesOf(SUBJECTS));

const methodWords = new Map(
  METHODS.flatMap((method) => entriesOf(METHOD_WORDS[method]).map((phrase): [string, Method] => [phrase, method])),
);

/** One word or phrase of a query. */
export interface Concept {
  terms: string[];
  synonyms: string[];
  /** A common verb or subject, which says little about the topic. */
  general: boolean;
}

export interface Query {
  concepts: Concept[];
  method?: Method;
}

const MAX_WORDS = 30;

export function parseQuery(text: string): Query {
  const words = wordsOf(text).slice(0, MAX_WORDS);
  const query: Query = { concepts: [] };
  while (words.length > 0) {
    const phraseWith = (count: number): string => words.slice(0, count).map(stemOf).join(' ');
    const length = [3, 2].find((count) => synonyms.has(phraseWith(count))) ?? 1;
    const phrase = phraseWith(length);
    const method = methodWords.get(phrase) ?? methodWords.get(phraseWith(1));
    const terms = words.splice(0, length).flatMap((word) => termOf(word) ?? []);
    query.method ??= method;
    if (terms.length > 0)
      query.concepts.push({
        terms,
        synonyms: synonyms.get(phrase) ?? [],
        general: method !== undefined || subjects.has(phrase),
      });
  }
  return query;
}
