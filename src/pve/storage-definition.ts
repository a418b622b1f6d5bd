import * as z from 'zod';
import { flag, maybe, splitList, text } from './values.ts';

/** The settings that say where a storage keeps its volumes, by its type. */
const LOCATED_BY: Partial<Record<string, readonly string[]>> = {
  dir: ['path'],
  btrfs: ['path'],
  lvm: ['vgname'],
  lvmthin: ['vgname'],
  zfspool: ['pool'],
  zfs: ['portal', 'pool'],
  rbd: ['pool', 'namespace', 'monhost'],
  nfs: ['server', 'export'],
  cifs: ['server', 'share', 'subdir'],
};

/** The reply of `GET /storage`. */
export const storageDefinitions = z.array(
  z
    .looseObject({
      storage: text,
      type: text,
      content: maybe(text),
      shared: maybe(flag),
      disable: maybe(flag),
      nodes: maybe(text),
    })
    .transform(({ storage, type, content, shared = false, disable = false, nodes, ...settings }) => {
      const place = (LOCATED_BY[type] ?? []).map((key) => settings[key]);
      return {
        storage,
        type,
        content: splitList(content).sort(),
        shared,
        disabled: disable,
        /** The nodes that it is restricted to. */
        only: nodes ? splitList(nodes) : undefined,
        /** Equal for storages that are one place under several names. */
        location: place[0] === undefined ? storage : JSON.stringify([type, ...place]),
      };
    }),
);

export type StorageDefinition = z.infer<typeof storageDefinitions>[number];
