import * as z from 'zod';
import { attempt, Failure } from '../core/errors.ts';
import type { Selectable } from '../core/selector.ts';
import { didYouMean, quote, some } from '../core/text.ts';
import { API_KIND, path } from '../pve/request.ts';
import { maybe, numeric, splitList, text } from '../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from './context.ts';
import { powerStateOf, type StatusFields, statusFields } from './guest.ts';
import { stillAnswers } from './survey/node-watch.ts';

/** The node is alive, so each of its guests may still answer. */
const ONLY_THE_LIST = 'does not list its guests';

const resources = z.array(
  statusFields.extend({
    type: text,
    node: maybe(text),
    vmid: maybe(numeric),
    pool: maybe(text),
    hastate: maybe(text),
  }),
);

type Resource = z.infer<typeof resources>[number];

const nodeGuests = z.array(statusFields.extend({ vmid: numeric }));

export interface ListedGuest extends Selectable {
  node: string;
  type: 'vm' | 'container';
  state: string;
  tags: string[];
  lock?: string;
  /** Empty when the guest's node is silent: its last figures would mislead. */
  figures: StatusFields;
}

export interface ListedNode {
  node: string;
  state: string;
  figures: Resource;
}

export interface Inventory {
  guests: ListedGuest[];
  nodes: ListedNode[];
  /** Nodes whose guests' names and states are not known, each with the reason. */
  silent: Map<string, string>;
}

interface Freshness {
  /** Which nodes to ask for their guests: those for which the cached list may be wrong, all, or none. */
  ask?: 'doubtful' | 'all' | 'none';
  /** Tell paused VMs from running ones, for which a node must question each. */
  exactStates?: boolean;
  /** From an earlier reading in the same call, so that a dead node is waited for once. */
  knownSilent?: Inventory['silent'];
}

/** Every guest and node that the login may see. `/cluster/resources` lags by up to 10 s, so nodes are asked too. */
export async function readInventory(
  context: Context,
  { ask = 'doubtful', exactStates = false, knownSilent }: Freshness = {},
): Promise<Inventory> {
  const rows = await context.api.get('/cluster/resources', resources);
  const nodes = rows
    .filter((row) => row.type === 'node')
    .map((row) => ({ node: row.node ?? '', state: row.status ?? 'unknown', figures: row }))
    .sort((a, b) => a.node.localeCompare(b.node));
  const silent = new Map(nodes.filter(({ state }) => state === 'offline').map(({ node }) => [node, 'is offline']));
  for (const [node, why] of knownSilent ?? []) silent.set(node, why);
  const guests: ListedGuest[] = [];

  const collect = async ({ node, state }: ListedNode, type: 'vm' | 'container'): Promise<void> => {
    const here = rows.filter((row) => row.node === node && row.type === API_KIND[type]);
    const doubtful =
      ask === 'all' ||
      state !== 'online' ||
      here.some((row) => row.status === 'unknown') ||
      context.recent.has({ node, type });
    let fresh = new Map<number | undefined, StatusFields>();
    if (here.length > 0 && ask !== 'none' && doubtful && !silent.has(node)) {
      const params = type === 'vm' && exactStates ? { full: true } : {};
      const listed = await attempt(
        context.api.get(path`/nodes/${node}/${API_KIND[type]}`, nodeGuests, params, OPTIONAL_READ_MS),
      );
      if (listed instanceof Failure)
        silent.set(node, (await stillAnswers(context.api, node)) ? ONLY_THE_LIST : 'does not answer');
      else fresh = new Map(listed.map((row) => [row.vmid, row]));
    }
    for (const row of here)
      guests.push(toGuest(row, type, silent.has(node) ? undefined : (fresh.get(row.vmid) ?? row)));
  };
  await Promise.all(nodes.flatMap((node) => [collect(node, 'vm'), collect(node, 'container')]));
  return { guests: guests.sort((a, b) => a.vmid - b.vmid), nodes, silent };
}

function toGuest(row: Resource, type: 'vm' | 'container', status: StatusFields | undefined): ListedGuest {
  const { name, template } = status ?? row;
  return {
    vmid: row.vmid ?? 0,
    name,
    node: row.node ?? '',
    type,
    state: status ? powerStateOf({ status: status.status, qmpstatus: status.qmpstatus, lock: row.lock }) : 'unknown',
    template: name === undefined ? undefined : (template ?? false),
    tags: splitList(row.tags),
    pool: row.pool,
    ha: row.hastate,
    lock: row.lock,
    figures: status ?? {},
  };
}

export function isOffline({ nodes }: Inventory, node: string): boolean {
  return nodes.some((listed) => listed.node === node && listed.state === 'offline');
}

/** Unknown without Sys.Audit on the node. */
export function freeMemoryOf({ nodes }: Inventory, node: string): number | undefined {
  const { mem, maxmem } = nodes.find((listed) => listed.node === node)?.figures ?? {};
  return mem === undefined || maxmem === undefined ? undefined : maxmem - mem;
}

/** Why asking this node anything is of no use, if it is not. */
export function whyDead({ silent }: Inventory, node: string): string | undefined {
  const why = silent.get(node);
  return why === ONLY_THE_LIST ? undefined : why;
}

/** As in "ash is offline". */
export function describeSilence({ silent }: Inventory): string {
  return [...silent].map(([node, why]) => `node ${node} ${why}`).join(', ');
}

export function guestsNamed({ guests }: Inventory, name: string): ListedGuest[] {
  return guests.filter((guest) => guest.name?.toLowerCase() === name.toLowerCase());
}

export function checkNode({ nodes }: Inventory, node: string): void {
  const names = nodes.map((listed) => listed.node);
  if (names.includes(node)) return;
  throw new Failure(
    'not_found',
    `there is no node ${quote(node)}; the nodes are ${some(names, 32)}.${didYouMean(node, names)}`,
  );
}
