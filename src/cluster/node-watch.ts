import { type Limiter, limiter } from '../core/concurrency.ts';
import { attempt, Failure } from '../core/errors.ts';
import { pingNode } from '../pve/api/cluster.ts';
import type { Reader } from '../pve/api/reader.ts';
import { ApiFailure } from '../pve/errors.ts';
import { type Context, OPTIONAL_READ_MS } from './context.ts';

/** The timeout for a read that is slow on a healthy node too, such as listing a backup server. */
export const SLOW_READ_MS = 20_000;

/** This is half of the client's slots, so that a dead node cannot block the reads of other nodes. */
const READS_PER_NODE = 4;

/** The wait for a ping after a read has timed out. Together they stay under five seconds. */
const PING_MS = 450;

interface Watch {
  limit: Limiter;
  probe?: Promise<unknown>;
  silence?: Failure;
}

function wentUnanswered(error: unknown): boolean {
  return error instanceof ApiFailure && error.code === 'unreachable' && error.delivery !== 'refused';
}

/** Pings a node, to tell a dead one from one on which only a storage or a guest hangs. */
export async function stillAnswers(api: Reader, node: string, withinMs = PING_MS): Promise<boolean> {
  return !((await attempt(pingNode(api, node, withinMs))) instanceof Failure);
}

/**
 * Wraps a context so that a dead node delays a call only once, by `OPTIONAL_READ_MS`. After one read of the node goes
 * unanswered, the others fail at once. Before a read that may take longer, the node is pinged.
 */
export function watchingNodes(context: Context, usualMs = OPTIONAL_READ_MS): Context {
  if (context.watchesNodes) return context;
  const { api } = context;
  const watches = new Map<string, Watch>();

  const get: Reader['get'] = async (path, reply, params, withinMs, envelope) => {
    const node = /^\/nodes\/([^/]+)\//.exec(path)?.[1];
    if (!node) return api.get(path, reply, params, withinMs, envelope);
    const watch = watches.get(node) ?? { limit: limiter(READS_PER_NODE) };
    watches.set(node, watch);
    const limitMs = withinMs ?? usualMs;
    const isSlow = limitMs > OPTIONAL_READ_MS;
    if (isSlow) await (watch.probe ??= attempt(pingNode({ get }, node, OPTIONAL_READ_MS)));
    return watch.limit(async () => {
      if (watch.silence) throw watch.silence;
      try {
        return await api.get(path, reply, params, limitMs, envelope);
      } catch (error) {
        // A silent agent or a hung storage says nothing about its node.
        if (isSlow || path.includes('/agent/') || !wentUnanswered(error)) throw error;
        if (!watch.silence && (await stillAnswers(api, node))) throw error;
        watch.silence = new Failure(
          'unreachable',
          `node ${node} does not answer, so what the cluster lists of it is stale. Check that it is online.`,
        );
        throw watch.silence;
      }
    });
  };

  return { ...context, api: { ...api, get }, watchesNodes: true };
}
