import { editDistance } from '../../core/text.ts';
import type { Method } from '../request.ts';
import { type Concept, parseQuery } from './words.ts';

export interface IndexedEndpoint {
  method: Method;
  path: string;
  summary: string;
  /** The terms of each fixed part of the path. */
  parts: string[][];
  directory: boolean;
  lists: boolean;
}

/** All that a search needs, as plain data that is quick to read from a file. */
export interface SearchIndex {
  endpoints: IndexedEndpoint[];
  pathTerms: string[];
  terms: string[];
  /** Has `endpoint:score,…` for each term. They stay text, since a search parses only a few of them. */
  hits: string[];
}

const WEIGHT = {
  synonym: 0.9,
  general: 0.3,
  beginning: 0.34,
  misspelt: 0.4,
  alsoMatched: 0.2,
  directory: 0.5,
  notAList: 0.8,
  unasked: 0.9,
};

/** The weight of each method, by the method that the query's verb suggests. */
const METHOD_WEIGHT: Record<Method, Record<Method, number>> = {
  GET: { GET: 1, POST: 0.55, PUT: 0.55, DELETE: 0.45 },
  POST: { GET: 0.6, POST: 1, PUT: 0.8, DELETE: 0.45 },
  PUT: { GET: 0.6, POST: 0.8, PUT: 1, DELETE: 0.45 },
  DELETE: { GET: 0.5, POST: 0.65, PUT: 0.65, DELETE: 1 },
};

/** The share of `term`'s score for a word that no endpoint has, and that may be a prefix or a misspelling of it. */
function likeness(word: string, term: string): number {
  const longer = term.length - word.length;
  if (term.startsWith(word)) return (WEIGHT.beginning * term.length) / (term.length + 0.3 * longer);
  const tolerance = Math.min(6, Math.round(word.length / 4));
  const slips = Math.abs(longer) > tolerance ? Infinity : editDistance(word, term);
  return slips > tolerance ? 0 : (WEIGHT.misspelt * term.length) / (term.length + slips);
}

/** Each endpoint's score for one term. */
function lookUp({ terms, hits }: SearchIndex, word: string, mayGuess: boolean): Map<number, number> {
  const scores = new Map<number, number>();
  const add = (at: number, share: number): void => {
    for (const hit of share > 0 ? (hits[at]?.split(',') ?? []) : []) {
      const [id = 0, score = 0] = hit.split(':').map(Number);
      scores.set(id, (scores.get(id) ?? 0) + score * share);
    }
  };
  add(terms.indexOf(word), 1);
  if (scores.size === 0 && mayGuess) terms.forEach((term, at) => add(at, likeness(word, term)));
  return scores;
}

/** How well each endpoint matches one concept. Many synonyms count for little more than the best one. */
function scoresOf(index: SearchIndex, { terms, synonyms, general }: Concept): Map<number, number> {
  const scores = new Map<number, number>();
  for (const term of new Set([...terms, ...synonyms])) {
    const weight = (terms.includes(term) ? 1 : WEIGHT.synonym) * (general ? WEIGHT.general : 1);
    for (const [id, found] of lookUp(index, term, synonyms.length === 0 && term.length > 3)) {
      const [score, before] = [found * weight, scores.get(id) ?? 0];
      scores.set(id, Math.max(score, before) + WEIGHT.alsoMatched * Math.min(score, before));
    }
  }
  return scores;
}

/** Proxmox joins words, as in `wipedisk` and `fstrim`, so a word also matches the terms that begin or end with it. */
function withCompounds(concept: Concept, pathTerms: readonly string[]): Concept {
  const words = concept.general || concept.synonyms.length > 0 ? [] : concept.terms.filter((term) => term.length > 3);
  const compounds = pathTerms.filter((term) => words.some((word) => term.startsWith(word) || term.endsWith(word)));
  return { ...concept, synonyms: [...concept.synonyms, ...compounds] };
}

/** The endpoints that match an administrator's words, best first. */
export function search(index: SearchIndex, text: string): IndexedEndpoint[] {
  const { concepts: said, method } = parseQuery(text);
  const concepts = said.map((concept) => withCompounds(concept, index.pathTerms));
  const scores = concepts.map((concept) => scoresOf(index, concept));
  const asked = new Set(concepts.flatMap(({ terms, synonyms }) => [...terms, ...synonyms]));
  const isUnasked = (part: string[]): boolean => !part.some((term) => asked.has(term));
  const ranked = index.endpoints.flatMap((endpoint, id) => {
    // The square root keeps one rare word from outweighing all the others.
    const matched = scores.reduce((sum, byId) => sum + Math.sqrt(byId.get(id) ?? 0), 0);
    if (matched === 0) return [];
    const score =
      matched *
      (method ? METHOD_WEIGHT[method][endpoint.method] : 1) *
      (endpoint.directory ? WEIGHT.directory : 1) *
      (asked.has('list') && !endpoint.lists ? WEIGHT.notAList : 1) *
      // Each part of the path that the query does not mention lowers the score.
      WEIGHT.unasked ** endpoint.parts.filter(isUnasked).length;
    return [{ endpoint, score }];
  });
  return ranked.sort((a, b) => b.score - a.score).map(({ endpoint }) => endpoint);
}
