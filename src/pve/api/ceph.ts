import * as z from 'zod';
import { type ApiRequest, path } from '../request.ts';
import { flag, maybe, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

/** A branch or leaf of the CRUSH tree. */
export interface Bucket {
  id?: string;
  type?: string;
  host?: string;
  children?: Bucket[];
}

const bucket: z.ZodType<Bucket> = z.lazy(() =>
  z.object({ id: maybe(text), type: maybe(text), host: maybe(text), children: maybe(z.array(bucket)) }),
);

const daemonRows = z.array(z.object({ name: text, host: maybe(text) }));

const poolRows = z.array(z.object({ pool_name: text, size: numeric, min_size: numeric, crush_rule_name: maybe(text) }));

const safety = z.object({ safe: flag, status: maybe(text) });

const check = z.object({ summary: z.object({ message: text }) });

const status = z.object({ health: z.object({ status: text, checks: maybe(z.record(z.string(), check)) }) });

/** Asks `node`, or by default the node that answers. Only a node with Ceph's packages can tell. */
export function getCephStatus(api: Reader, withinMs?: number, node?: string): Promise<z.infer<typeof status>> {
  return api.get(node ? path`/nodes/${node}/ceph/status` : '/cluster/ceph/status', status, undefined, withinMs);
}

export function getOsdTree(api: Reader, node: string): Promise<{ root: Bucket; flags?: string }> {
  return api.get(path`/nodes/${node}/ceph/osd`, z.object({ root: bucket, flags: maybe(text) }));
}

export function getCephDaemons(api: Reader, node: string, service: string): Promise<z.infer<typeof daemonRows>> {
  return api.get(path`/nodes/${node}/ceph/${service}`, daemonRows);
}

export function getCephPools(api: Reader, node: string): Promise<z.infer<typeof poolRows>> {
  return api.get(path`/nodes/${node}/ceph/pool`, poolRows);
}

export function getCrushMap(api: Reader, node: string): Promise<string> {
  return api.get(path`/nodes/${node}/ceph/crush`, z.string());
}

/** The text of `ceph.conf`. */
export function getCephConfig(api: Reader, node: string): Promise<string> {
  return api.get(path`/nodes/${node}/ceph/cfg/raw`, z.string());
}

export function getCephSafety(
  api: Reader,
  node: string,
  params: { service: string; id: string; action: 'stop' },
): Promise<z.infer<typeof safety>> {
  return api.get(path`/nodes/${node}/ceph/cmd-safety`, safety, params);
}

export function getCephFlag(api: Reader, name: 'noout'): Promise<boolean> {
  return api.get(path`/cluster/ceph/flags/${name}`, flag);
}

export function cephFlagRequest(name: 'noout', params: { value: boolean }): ApiRequest {
  return { method: 'PUT', path: path`/cluster/ceph/flags/${name}`, params };
}
