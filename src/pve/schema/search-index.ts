import MiniSearch from 'minisearch';
import type { Endpoint, Schema } from './model.ts';
import { opening } from './prose.ts';
import type { SearchIndex } from './search.ts';
import { partsOf, placeholderOf } from './template.ts';
import { termOf, termsOf, wordsOf } from './words.ts';

const BOOST = { leaf: 1.5, path: 1.5, name: 0.7, description: 1, parameters: 0.6, results: 0.3 };
const SUMMARY_CHARACTERS = 120;

type Document = Record<keyof typeof BOOST, string>;

function fixedParts(path: string): string[] {
  return partsOf(path).filter((part) => !placeholderOf(part));
}

function documentOf({ path, name, description, parameters, returns }: Endpoint): Document {
  const fixed = fixedParts(path);
  const given = Object.entries(parameters).filter(([key]) => !path.includes(`{${key}}`));
  // Short lists of choices name kinds of things (nfs, bond, ldap); long ones are noise.
  const choices = Object.values(parameters).flatMap((field) =>
    field.enum && field.enum.length < 25 ? field.enum : [],
  );
  return {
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

/** Scores every term against every endpoint by BM25, once, so that a search has only to look the scores up. */
export function buildSearchIndex(schema: Schema): SearchIndex {
  const documents = schema.map(documentOf);
  const scorer = new MiniSearch<Document & { id: number }>({
    fields: Object.keys(BOOST),
    tokenize: wordsOf,
    processTerm: termOf,
    searchOptions: { boost: BOOST, processTerm: (term) => term },
  });
  scorer.addAll(documents.map((document, id) => ({ ...document, id })));
  const terms = [...new Set(documents.flatMap((document) => termsOf(Object.values(document).join())))];
  const hitsOf = (term: string): string =>
    scorer
      .search(term)
      .map(({ id, score }) => `${Number(id)}:${score.toFixed(3)}`)
      .join();
  return {
    endpoints: schema.map(({ method, path, description, directory, returns }) => ({
      method,
      path,
      summary: opening(description, SUMMARY_CHARACTERS),
      parts: fixedParts(path).map(termsOf),
      directory,
      lists: returns.type === 'array',
    })),
    pathTerms: [...new Set(schema.flatMap(({ path }) => termsOf(path)))],
    terms,
    hits: terms.map(hitsOf),
  };
}
