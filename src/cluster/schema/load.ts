import { attempt, Failure } from '../../core/errors.ts';
import type { StateFolder } from '../../core/state-folder.ts';
import { getVersion } from '../../pve/api/cluster.ts';
import type { Schema } from '../../pve/schema/model.ts';
import { parseApidoc } from '../../pve/schema/parse.ts';
import type { SearchIndex } from '../../pve/schema/search.ts';
import type { Context } from '../context.ts';
import { cached } from './cache.ts';

/** The version is read again after this long, so that an upgrade of Proxmox is noticed. */
const RECHECK_MS = 5 * 60_000;
const RETRY_MS = 60_000;
const IMPORT_MS = 60_000;

/** What is known of the version that Proxmox runs. Each part is loaded when it is first needed. */
interface Known {
  version: string | Failure;
  schema?: Promise<Schema | Failure>;
  index?: Promise<SearchIndex | Failure>;
  /** When to ask Proxmox again. */
  until: number;
  failed?: true;
}

const memory = new WeakMap<StateFolder, Known>();

function stillValid({ state, clock }: Context): Known | undefined {
  const known = memory.get(state);
  return known && clock.now() < known.until ? known : undefined;
}

async function refresh(context: Context): Promise<Known> {
  // Calls do not share this request, so that cancelling one cannot fail another.
  const reply = await attempt(getVersion(context.api));
  const meanwhile = stillValid(context);
  if (meanwhile) return meanwhile;
  const earlier = memory.get(context.state);
  const usable = earlier?.failed ? undefined : earlier;
  let next: Known;
  if (reply instanceof Failure) {
    next = usable ?? { version: reply, failed: true, until: 0 };
    next.until = context.clock.now() + RETRY_MS;
  } else {
    const version = [reply.version, reply.repoid].filter(Boolean).join('-');
    next = usable?.version === version ? usable : { version, until: 0 };
    next.until = context.clock.now() + RECHECK_MS;
  }
  memory.set(context.state, next);
  return next;
}

function schemaOf({ api, state, clock }: Context, known: Known): Promise<Schema | Failure> {
  const load = async ({ version }: Known): Promise<Schema | Failure> => {
    if (version instanceof Failure) return version;
    const schema = await attempt(cached(state, 'endpoints', version, async () => parseApidoc(await api.schemaFile())));
    if (schema instanceof Failure) Object.assign(known, { failed: true, until: clock.now() + RETRY_MS });
    return schema;
  };
  return (known.schema ??= load(known));
}

function required<T>(part: T | Failure): T {
  if (!(part instanceof Failure)) return part;
  throw new Failure(
    part.code,
    `the API schema could not be read: ${part.message} It is tried again after a minute; pve_api works without it.`,
  );
}

/** The cluster's API schema, or why it cannot be had. It is the same object until Proxmox is upgraded. */
export async function loadSchema(context: Context): Promise<Schema | Failure> {
  return schemaOf(context, stillValid(context) ?? (await refresh(context)));
}

export async function requireSchema(context: Context): Promise<Schema> {
  return required(await loadSchema(context));
}

/** Returns the search index. Once that is cached, neither the schema nor the library that builds it is loaded. */
export async function requireSearchIndex(context: Context): Promise<SearchIndex> {
  const known = stillValid(context) ?? (await refresh(context));
  const build = async (): Promise<SearchIndex> => {
    const schema = await schemaOf(context, known);
    if (schema instanceof Failure) throw schema;
    const { buildSearchIndex } = await context.clock.limit(IMPORT_MS, () => import('../../pve/schema/search-index.ts'));
    return buildSearchIndex(schema);
  };
  known.index ??= attempt(cached(context.state, 'search', required(known.version), build));
  return required(await known.index);
}
