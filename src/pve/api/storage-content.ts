import * as z from 'zod';
import { type ApiRequest, path } from '../request.ts';
import { figure, flag, lenient, maybe, text } from '../values.ts';
import type { Reader } from './reader.ts';

const contentRows = z.array(
  z.object({
    volid: text,
    content: text.default(''),
    format: lenient(text),
    /** A guest's name on an ESXi host. */
    name: lenient(text),
    size: figure,
    used: figure,
    ctime: figure,
    vmid: figure,
    notes: lenient(text),
    protected: maybe(flag),
    /** The fingerprint of a backup's key, or 1. */
    encrypted: lenient(text),
    verification: lenient(z.object({ state: maybe(text) })),
  }),
);

export type ContentRow = z.infer<typeof contentRows>[number];

/** A storage as one node sees it. `content` and `vmid` narrow the list to one content type and one guest id. */
export interface ContentQuery {
  node: string;
  storage: string;
  content?: string;
  vmid?: number;
}

export function deleteVolumeRequest(node: string, storage: string, volume: string): ApiRequest {
  return { method: 'DELETE', path: path`/nodes/${node}/storage/${storage}/content/${volume}` };
}

/** The volumes on a storage. Proxmox silently leaves out those that the login may not use. */
export function getStorageContent(
  reader: Reader,
  { node, storage, content, vmid }: ContentQuery,
  withinMs?: number,
): Promise<ContentRow[]> {
  return reader.get(path`/nodes/${node}/storage/${storage}/content`, contentRows, { content, vmid }, withinMs);
}
