import MiniSearch from 'minisearch';
import type { Method } from '../request.ts';
import type { Endpoint, Schema } from './model.ts';
import { partsOf, placeholderOf } from './template.ts';
import { type Concept, termOf, understand, wordsOf } from './words.ts';

const BOOST = { leaf: 1.5, path: 1.5, name: 0.7, description: 1, parameters: 0.6, results: 0.3 };
const WEIGHT = {
  synonym: 0.9,
  general: 0.3,
  guess: 0.9,
  alsoMatched: 0.2,
  directory: 0.5,
  notAList: 0.8,
  unasked: 0.9,
};

/** What a query's verb makes of each method. */
const METHOD_WEIGHT: Record<Method, Record<Method, number>> = {
  GET: { GET: 1, POST: 0.55, PUT: 0.55, DELETE: 0.45 },
  POST: { GET: 0.6, POST: 1, PUT: 0.8, DELETE: 0.45 },
  PUT: { GET: 0.6, POST: 0.8, PUT: 1, DELETE: 0.45 },
  DELETE: { GET: 0.5, POST: 0.65, PUT: 0.65, DELETE: 1 },
};

type Document = Record<keyof typeof BOOST, string> & { id: number };

function fixedParts(path: string): string[] {
  return partsOf(path).filter((part) => !placeholderOf(part));
}

function documentOf({ path, name, description, parameters, returns }: Endpoint, id: number): Document {
  const fixed = fixedParts(path);
  const given = Object.entries(parameters).filter(([key]) => !path.includes(`{${key}}`));
  // Short lists of choices name kinds of things (nfs, bond, ldap); long ones are noise.
  const choices = Object.values(parameters).flatMap((field) =>
    field.enum && field.enum.length < 25 ? field.enum : [],
  );
  return {
    id,
    leaf: fixed.at(-1) ?? '',
    path: fixed.join(' '),
    name,
    description: description.slice(0, 300),
    parameters: [...given.map(([key]) => key), ...choices].join(' '),
    results: Object.keys((returns.items ?? returns).fields ?? {})
      .slice(0, 30)
      .join(' '),
  };
}

const indexes = new WeakMap<Schema, MiniSearch<Document>>();

function indexOf(schema: Schema): MiniSearch<Document> {
  let index = indexes.get(schema);
  if (!index) {
    index = new MiniSearch<Document>({
      fields: Object.keys(BOOST),
      tokenize: wordsOf,
      processTerm: termOf,
      searchOptions: { boost: BOOST, processTerm: (term) => term },
    });
    index.addAll(schema.map(documentOf));
    indexes.set(schema, index);
  }
  return index;
}

/** How well each endpoint matches one concept. Many synonyms count for little more than the best one. */
function scoresOf(index: MiniSearch<Document>, { terms, synonyms, general }: Concept): Map<number, number> {
  const scores = new Map<number, number>();
  for (const term of new Set([...terms, ...synonyms])) {
    let weight = (terms.includes(term) ? 1 : WEIGHT.synonym) * (general ? WEIGHT.general : 1);
    let hits = index.search(term);
    if (hits.length === 0 && synonyms.length === 0 && term.length > 3) {
      hits = index.search(term, { prefix: true, fuzzy: 0.25 });
      weight *= WEIGHT.guess;
    }
    for (const hit of hits) {
      const [score, before] = [hit.score * weight, scores.get(Number(hit.id)) ?? 0];
      scores.set(Number(hit.id), Math.max(score, before) + WEIGHT.alsoMatched * Math.min(score, before));
    }
  }
  return scores;
}

/** Proxmox runs words together, as in `wipedisk` and `fstrim`: a word that begins or ends one also stands for it. */
function withCompounds(concept: Concept, pathTerms: readonly string[]): Concept {
  const words = concept.general || concept.synonyms.length > 0 ? [] : concept.terms.filter((term) => term.length > 3);
  const compounds = pathTerms.filter((term) => words.some((word) => term.startsWith(word) || term.endsWith(word)));
  return { ...concept, synonyms: [...concept.synonyms, ...compounds] };
}

/** The endpoints that match an administrator's words, best first. */
export function search(schema: Schema, text: string): Endpoint[] {
  const { concepts: said, method } = understand(text);
  const pathWords = new Set(wordsOf(schema.map(({ path }) => path).join()));
  const pathTerms = [...pathWords].flatMap((word) => termOf(word) ?? []);
  const concepts = said.map((concept) => withCompounds(concept, pathTerms));
  const scores = concepts.map((concept) => scoresOf(indexOf(schema), concept));
  const asked = new Set(concepts.flatMap(({ terms, synonyms }) => [...terms, ...synonyms]));
  const ranked = schema.flatMap((endpoint, id) => {
    const matched = scores.flatMap((byId) => byId.get(id) ?? []);
    if (matched.length === 0) return [];
    // A path that goes on into things nobody asked about is less likely the one.
    const unasked = fixedParts(endpoint.path).filter(
      (part) => !wordsOf(part).some((word) => asked.has(termOf(word) ?? '')),
    );
    // The root keeps one rare word from outweighing all the others.
    const score =
      matched.reduce((sum, part) => sum + Math.sqrt(part), 0) *
      (method ? METHOD_WEIGHT[method][endpoint.method] : 1) *
      (endpoint.directory ? WEIGHT.directory : 1) *
      (asked.has('list') && endpoint.returns.type !== 'array' ? WEIGHT.notAList : 1) *
      WEIGHT.unasked ** unasked.length;
    return [{ endpoint, score }];
  });
  return ranked.sort((a, b) => b.score - a.score).map(({ endpoint }) => endpoint);
}
