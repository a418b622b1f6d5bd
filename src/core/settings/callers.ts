import type { Narrowing } from '../policy.ts';
import { didYouMean, quote } from '../text.ts';
import { readNarrowing } from './policy.ts';
import { type ResultForm, readResultForm } from './results.ts';
import { required, SettingsError, type Source } from './source.ts';
import { list, matching } from './values.ts';

/** The caller on stdio and in the shell. */
export const LOCAL_CALLER = 'local';
/** The caller who logs in with `PVE_HTTP_TOKEN`. */
export const TOKEN_CALLER = 'http';

export const CALLER_KEYS = ['token_sha256', 'subject', 'group', 'clusters', 'results'] as const;

/** One `[callers.NAME]` table: how the caller logs in, and the limits on its rights. */
export interface CallerSettings {
  name: string;
  /** In lower-case hex. */
  tokenSha256?: string;
  subject?: string;
  group?: string;
  /** Absent means all clusters. */
  clusters?: readonly string[];
  /** Absent means the server's own. */
  results?: ResultForm;
  policy: Narrowing;
}

/** What `sha256sum` prints for an unset variable, without and with a newline. */
const HASHES_OF_NOTHING = /^(e3b0c44298fc1c14|01ba4719c80b6fe9)/;

function parseHash(text: string): string {
  const hash = matching(/^[0-9a-f]{64}(?=\s|$)/, "the token's SHA-256, as 64 hex digits")(text.toLowerCase());
  if (HASHES_OF_NOTHING.test(hash)) throw new Error('it is the hash of an empty token');
  return hash;
}

function readCaller(name: string, source: Source, clusters: readonly string[]): CallerSettings {
  if (name === LOCAL_CALLER || name === TOKEN_CALLER)
    throw new SettingsError(`[callers.${name}] cannot be used: the server keeps that name for itself. Choose another`);
  const cluster = (wanted: string): string =>
    required(
      clusters.find((known) => known === wanted),
      `there is no cluster ${quote(wanted)}.${didYouMean(wanted, clusters)}`,
    );
  const identity = {
    tokenSha256: source.read('token_sha256', parseHash),
    subject: source.read('subject', String),
    group: source.read('group', String),
  };
  if (Object.values(identity).filter(Boolean).length !== 1)
    throw new SettingsError(`[callers.${name}] needs exactly one of token_sha256, subject and group`);
  // JavaScript puts such keys before all others, whatever their place in the file.
  if (identity.group && /^\d+$/.test(name))
    throw new SettingsError(`[callers.${name}] needs a letter in its name, or its place among the groups is lost`);
  return {
    name,
    ...identity,
    clusters: source.read('clusters', (text) => list(text).map(cluster)),
    results: readResultForm(source),
    policy: readNarrowing(source),
  };
}

export function readCallers(tables: ReadonlyMap<string, Source>, clusters: readonly string[]): CallerSettings[] {
  const seen = new Map<string, string>();
  return [...tables].map(([name, source]) => {
    const caller = readCaller(name, source, clusters);
    const identity = JSON.stringify([caller.tokenSha256, caller.subject, caller.group]);
    const twin = seen.get(identity);
    if (twin) throw new SettingsError(`[callers.${twin}] and [callers.${name}] are the same caller. Keep one`);
    seen.set(identity, name);
    return caller;
  });
}
