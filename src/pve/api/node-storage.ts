import * as z from 'zod';
import { path } from '../request.ts';
import { figure, flag, lenient, maybe, numeric, splitList, text } from '../values.ts';
import type { Reader } from './reader.ts';

const storageRows = z.array(
  z.object({
    storage: text,
    type: text,
    content: text.transform(splitList),
    shared: maybe(flag),
    active: maybe(flag),
    enabled: maybe(flag),
    avail: maybe(numeric),
    used: maybe(numeric),
    total: maybe(numeric),
    /** The disk formats that it supports. Older versions give only `format`, whose second item is the default. */
    formats: lenient(z.object({ supported: z.array(text) })),
    format: lenient(z.tuple([z.record(z.string(), flag)], z.unknown())),
  }),
);

export type Storage = z.infer<typeof storageRows>[number];

export function getNodeStorages(api: Reader, node: string, withinMs?: number): Promise<Storage[]> {
  return api.get(path`/nodes/${node}/storage`, storageRows, { format: true }, withinMs);
}

export function getVolume(api: Reader, node: string, storage: string, volid: string): Promise<{ size?: number }> {
  return api.get(path`/nodes/${node}/storage/${storage}/content/${volid}`, z.object({ size: figure }));
}
