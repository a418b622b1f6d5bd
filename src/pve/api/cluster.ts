import * as z from 'zod';
import { memberRows, nodeRows } from '../quorum.ts';
import { path } from '../request.ts';
import { flag, lenient, maybe, numeric, text } from '../values.ts';
import { statusFields } from './guests.ts';
import type { Reader } from './reader.ts';

const version = z.object({ version: text, repoid: lenient(text) });

const guestRows = z.array(
  z.object({
    vmid: numeric,
    node: text,
    type: text,
    name: maybe(text),
    pool: maybe(text),
    tags: maybe(text),
    hastate: maybe(text),
    template: lenient(flag),
  }),
);

const resourceRows = z.array(
  statusFields.extend({
    type: text,
    node: lenient(text),
    vmid: maybe(numeric),
    pool: maybe(text),
    storage: lenient(text),
    hastate: maybe(text),
  }),
);

const poolRows = z.array(z.object({ poolid: text, comment: lenient(text) }));

export type Resource = z.infer<typeof resourceRows>[number];

export type ListedNode = z.infer<typeof nodeRows>[number];

/** That of the node which answers, unless `node` is given. */
export function getVersion(api: Reader, node?: string, withinMs?: number): Promise<z.infer<typeof version>> {
  return api.get(node === undefined ? '/version' : path`/nodes/${node}/version`, version, undefined, withinMs);
}

/** Any answer will do. Its schema is new each time, so that no earlier answer stands in for it. */
export function pingNode(api: Reader, node: string, withinMs?: number): Promise<unknown> {
  return api.get(path`/nodes/${node}/version`, z.unknown(), undefined, withinMs);
}

export function getNodes(api: Reader): Promise<ListedNode[]> {
  return api.get('/nodes', nodeRows);
}

export function getClusterStatus(api: Reader, withinMs?: number): Promise<z.infer<typeof memberRows>> {
  return api.get('/cluster/status', memberRows, undefined, withinMs);
}

export function getResources(api: Reader): Promise<Resource[]> {
  return api.get('/cluster/resources', resourceRows);
}

/** The guests among the resources, quicker to read. A row that cannot be placed fails the read, since policy rests on it. */
export function getClusterGuests(api: Reader): Promise<z.infer<typeof guestRows>> {
  return api.get('/cluster/resources', guestRows, { type: 'vm' });
}

/** The lowest free id. With `vmid`, it fails unless that one is free. Like a ping, it is never answered from memory. */
export function getNextId(api: Reader, params?: { vmid: number | string }): Promise<number> {
  return api.get(
    '/cluster/nextid',
    z.lazy(() => numeric),
    params,
  );
}

export function getPools(api: Reader, params?: { poolid: string }): Promise<z.infer<typeof poolRows>> {
  return api.get('/pools', poolRows, params);
}
