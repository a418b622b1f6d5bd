import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import type { StateFolder } from '../../core/state-folder.ts';
import type { Schema } from '../../pve/schema/model.ts';
import { parseApidoc } from '../../pve/schema/parse.ts';
import { maybe, text } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { readCached, writeCached } from './cache.ts';

/** How long an upgrade can go unnoticed. */
const RECHECK_MS = 5 * 60_000;
const RETRY_MS = 60_000;

const versionReply = z.object({ version: text, repoid: maybe(text) });

interface Known {
  /** Absent when the version could not be read. */
  version?: string;
  outcome: Promise<Schema | Failure>;
  /** When to ask Proxmox again. */
  until: number;
  failed?: true;
}

const memory = new WeakMap<StateFolder, Known>();

async function fetchSchema({ api, state }: Context, version: string): Promise<Schema> {
  const cached = readCached(state, version);
  if (cached) return cached;
  const schema = parseApidoc(await api.schemaFile());
  writeCached(state, version, schema);
  return schema;
}

function beginLoading(context: Context, version: string): Known {
  const known: Known = {
    version,
    until: context.clock.now() + RECHECK_MS,
    outcome: attempt(fetchSchema(context, version)).then((outcome) => {
      if (outcome instanceof Failure) Object.assign(known, { failed: true, until: context.clock.now() + RETRY_MS });
      return outcome;
    }),
  };
  return known;
}

async function refresh(context: Context): Promise<Known> {
  // Each call asks for itself, so that one caller's cancellation fails no other.
  const reply = await attempt(context.api.get('/version', versionReply));
  const [known, now] = [memory.get(context.state), context.clock.now()];
  if (known && now < known.until) return known;
  const usable = known?.failed ? undefined : known;
  let next: Known;
  if (reply instanceof Failure) {
    next = usable ?? { outcome: Promise.resolve(reply), failed: true, until: now };
    next.until = now + RETRY_MS;
  } else {
    const version = [reply.version, reply.repoid].filter(Boolean).join('-');
    next = usable?.version === version ? usable : beginLoading(context, version);
    next.until = now + RECHECK_MS;
  }
  memory.set(context.state, next);
  return next;
}

/** The cluster's API schema, or why it cannot be had. It is the same object until Proxmox is upgraded. */
export async function loadSchema(context: Context): Promise<Schema | Failure> {
  const known = memory.get(context.state);
  return (known && context.clock.now() < known.until ? known : await refresh(context)).outcome;
}

export async function requireSchema(context: Context): Promise<Schema> {
  const schema = await loadSchema(context);
  if (!(schema instanceof Failure)) return schema;
  throw new Failure(
    schema.code,
    `the API schema could not be read: ${schema.message} It is tried again after a minute; pve_api works without it.`,
  );
}
