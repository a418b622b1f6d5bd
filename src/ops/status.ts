import * as z from 'zod';
import { attempt, Failure } from '../core/errors.ts';
import { some } from '../core/text.ts';
import { percent } from '../core/units.ts';
import { hasReason } from '../pve/errors.ts';
import { memberRows } from '../pve/quorum.ts';
import { path } from '../pve/request.ts';
import { maybe, numeric, text } from '../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from './context.ts';
import type { Scope } from './lists/listing.ts';
import { type NodeRow, nodeRow, nodeRows, staleWarning } from './lists/nodes.ts';
import { openScope } from './lists/scope.ts';
import { readStorageRows, storageRow } from './lists/storages.ts';
import { readUpdates } from './lists/updates.ts';
import { askNodes, orWarn, warnOfHiddenGuests } from './survey/gaps.ts';
import { watchingNodes } from './survey/node-watch.ts';

const counts = z.record(z.string(), z.int());

const nodeStatus = nodeRow.extend({
  version: z.string().optional(),
  updates: z.int().optional(),
  kernel: z.string().optional(),
  cpu_model: z.string().optional(),
  load: z.array(z.number()).optional(),
  iowait: z.number().optional(),
  swap: z.number().optional(),
  maxswap: z.number().optional(),
});

/** A field that could not be read is absent, with a warning. */
export const clusterStatus = z.object({
  cluster: z.string().optional(),
  version: z.string().optional(),
  quorate: z.boolean().optional(),
  nodes: z.array(nodeStatus),
  /** By state; templates apart. */
  guests: counts,
  storages: z.array(storageRow).optional(),
  ha: z.object({ services: counts, problems: z.array(z.string()) }).optional(),
  /** `health` is `none` where Ceph is not set up. */
  ceph: z.object({ health: z.string(), problems: z.array(z.string()) }).optional(),
  server: z.object({
    login: z.string(),
    effects: z.array(z.string()),
    paused: z.boolean().optional(),
    scope: z.string().optional(),
    protect: z.string().optional(),
    confirm: z.string().optional(),
    tools: z.array(z.string()).optional(),
  }),
});

export type ClusterStatus = z.infer<typeof clusterStatus>;

const version = z.object({ version: text });
const haRows = z.array(z.object({ type: text, status: text, state: maybe(text) }));
const cephCheck = z.object({ summary: z.object({ message: text }) });
const cephStatus = z.object({ health: z.object({ status: text, checks: maybe(z.record(z.string(), cephCheck)) }) });
const nodeDetails = z.object({
  loadavg: maybe(z.array(numeric)),
  wait: maybe(numeric),
  swap: maybe(z.object({ used: numeric, total: numeric })),
  cpuinfo: maybe(z.object({ model: maybe(text) })),
  kversion: maybe(text),
});

function tally(words: string[]): Record<string, number> {
  const sums = new Map<string, number>();
  for (const word of words.toSorted()) sums.set(word, (sums.get(word) ?? 0) + 1);
  return Object.fromEntries(sums);
}

/** A node that is in no cluster has no name for it, and needs no one's vote. */
export async function readQuorum({ api }: Context): Promise<{ cluster?: string; quorate: boolean }> {
  const row = (await api.get('/cluster/status', memberRows, {}, OPTIONAL_READ_MS)).find(
    ({ type }) => type === 'cluster',
  );
  return row ? { cluster: row.name, quorate: row.quorate ?? false } : { quorate: true };
}

export async function readHa({ api }: Context): Promise<NonNullable<ClusterStatus['ha']>> {
  const rows = await api.get('/cluster/ha/status/current', haRows, {}, OPTIONAL_READ_MS);
  const troubled = rows.filter(({ type, state = '', status }) =>
    type === 'service'
      ? /^(error|fence|recovery|freeze)$/.test(state)
      : /dead\?|unable|lost|maintenance|disarm/.test(status),
  );
  return {
    services: tally(rows.filter(({ type }) => type === 'service').map(({ state }) => state ?? 'unknown')),
    problems: troubled.map(({ type, status }) => `${type} ${status}`),
  };
}

export async function readCeph({ api }: Context): Promise<NonNullable<ClusterStatus['ceph']>> {
  const status = await attempt(api.get('/cluster/ceph/status', cephStatus, {}, OPTIONAL_READ_MS));
  if (hasReason(status, /not installed|not initialized/)) return { health: 'none', problems: [] };
  if (status instanceof Failure) throw status;
  const checks = Object.entries(status.health.checks ?? {});
  return { health: status.health.status, problems: checks.map(([code, { summary }]) => `${code}: ${summary.message}`) };
}

async function readNodeDetails({ api }: Context, node: string): Promise<Partial<z.infer<typeof nodeStatus>>> {
  const { loadavg, wait, swap, cpuinfo, kversion } = await api.get(path`/nodes/${node}/status`, nodeDetails);
  return {
    kernel: kversion?.split(' ')[1],
    cpu_model: cpuinfo?.model,
    load: loadavg,
    iowait: percent(wait),
    swap: swap?.used,
    maxswap: swap?.total,
  };
}

async function readNodes(context: Context, scope: Scope): Promise<ClusterStatus['nodes']> {
  const versions = await askNodes(context, scope, 'version, load and updates', (node) =>
    context.api.get(path`/nodes/${node}/version`, version),
  );
  const answering = {
    ...scope,
    inventory: { ...scope.inventory, nodes: scope.inventory.nodes.filter(({ node }) => versions.has(node)) },
  };
  const [updates, details] = await Promise.all([
    readUpdates(context, answering),
    scope.node ? askNodes(context, answering, 'details', (node) => readNodeDetails(context, node)) : undefined,
  ]);
  // The cluster goes on listing a hung node as online, with its last figures.
  const unanswering = ({ node, state }: NodeRow): NodeRow => ({ node, state: state === 'offline' ? state : 'unknown' });
  return nodeRows(context, scope).map((row) => {
    const answer = versions.get(row.node);
    if (!answer && row.state === 'online') context.warn(staleWarning(row.node));
    return answer
      ? { ...row, ...answer, updates: updates.get(row.node)?.length, ...details?.get(row.node) }
      : unanswering(row);
  });
}

function describeServer({ api }: Context): ClusterStatus['server'] {
  const { policy, effects, paused } = api.allowance();
  return {
    login: api.login,
    effects: paused ? ['read'] : [...effects],
    paused: paused || undefined,
    scope: policy.scope?.text,
    protect: policy.protect?.text,
    confirm: policy.allowWrites ? policy.confirm : undefined,
    tools: policy.tools.length > 0 ? policy.tools.flatMap(({ patterns }) => patterns) : undefined,
  };
}

export async function readStatus(caller: Context, node?: string): Promise<ClusterStatus> {
  const context = watchingNodes(caller);
  const scope = await openScope(context, { node });
  const [release, quorum, nodes, storages, ha, ceph] = await Promise.all([
    orWarn(context, 'version', context.api.get('/version', version, {}, OPTIONAL_READ_MS)),
    orWarn(context, 'quorum', readQuorum(context)),
    readNodes(context, scope),
    orWarn(context, 'storage', readStorageRows(context, scope)),
    orWarn(context, 'HA', readHa(context)),
    orWarn(context, 'Ceph', readCeph(context)),
    warnOfHiddenGuests(context),
  ]);
  if (quorum?.quorate === false)
    context.warn('the node that answers has no quorum: nothing can change there until it sees most nodes again.');
  const releases = new Set(nodes.flatMap((row) => row.version?.split('.')[0] ?? []));
  if (releases.size > 1) context.warn(`the nodes run different major versions: ${some([...releases])}.`);
  const answering = new Set(nodes.filter((row) => row.version).map((row) => row.node));
  return {
    ...quorum,
    version: node ? nodes[0]?.version : release?.version,
    nodes,
    guests: tally(
      scope.guests.map((guest) => (guest.template ? 'template' : answering.has(guest.node) ? guest.state : 'unknown')),
    ),
    storages,
    ha,
    ceph,
    server: describeServer(context),
  };
}
