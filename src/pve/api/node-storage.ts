import * as z from 'zod';
import { path } from '../request.ts';
import { figure, flag, maybe, numeric, splitList, text } from '../values.ts';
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
  }),
);

export type Storage = z.infer<typeof storageRows>[number];

export function getNodeStorages(api: Reader, node: string, withinMs?: number): Promise<Storage[]> {
  return api.get(path`/nodes/${node}/storage`, storageRows, undefined, withinMs);
}

export function getVolume(api: Reader, node: string, storage: string, volid: string): Promise<{ size?: number }> {
  return api.get(path`/nodes/${node}/storage/${storage}/content/${volid}`, z.object({ size: figure }));
}
