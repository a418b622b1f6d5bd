import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { type ContentRow, getStorageContent } from '../../pve/api/storage-content.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { readStorages } from './storage.ts';

export const imageContent = z.enum(['iso', 'import', 'vztmpl']);

export type ImageContent = z.infer<typeof imageContent>;

const CONTENTS: [RegExp, ImageContent][] = [
  [/.\.iso$/i, 'iso'],
  [/.\.tar(\.(gz|xz|zst|bz2))?$/i, 'vztmpl'],
  [/.\.(qcow2|raw|vmdk|ova)$/, 'import'],
];

/** The content type that a file's extension stands for. */
export function contentOfName(filename: string): ImageContent | undefined {
  return CONTENTS.find(([extension]) => extension.test(filename))?.[1];
}

/** Where a node keeps images of one kind. */
export interface ImageStorage {
  node: string;
  storage: Storage;
  content: ImageContent;
  images: ContentRow[];
}

/**
 * The image storages of these nodes, in the nodes' order. `gaps` say what could not be read. An ESXi host
 * takes no files, and is asked only for `sources`, where an inactive storage is a gap too.
 */
export async function readImageStorages(
  context: Context,
  nodes: readonly string[],
  { contents, storage: only, sources }: { contents: readonly ImageContent[]; storage?: string; sources?: boolean },
): Promise<{ imageStorages: ImageStorage[]; gaps: string[] }> {
  const withinMs = nodes.length > 1 ? OPTIONAL_READ_MS : undefined;
  const gaps: string[] = [];
  const unlessGap = async <T>(where: string, read: Promise<T[]>): Promise<T[]> => {
    const found = await attempt(read);
    if (!(found instanceof Failure)) return found;
    gaps.push(`${where} could not be read: ${found.message}`);
    return [];
  };
  const readImages = async (node: string, storage: Storage, content: ImageContent): Promise<ImageStorage[]> => [
    {
      node,
      storage,
      content,
      images: await getStorageContent(context.api, { node, storage: storage.storage, content }, withinMs),
    },
  ];
  const readNode = async (node: string): Promise<ImageStorage[]> => {
    const storages = (await unlessGap(node, readStorages(context, node, withinMs))).filter(
      ({ storage, type, content }) =>
        storage === (only ?? storage) &&
        (sources || type !== 'esxi') &&
        contents.some((kind) => content.includes(kind)),
    );
    for (const { storage, type, active } of sources ? storages : [])
      if (active === false)
        gaps.push(
          `${storage} is not active on ${node}${type === 'esxi' ? ', as when its ESXi host does not answer' : ''}.`,
        );
    const reads = storages
      .filter(({ active }) => active !== false)
      .flatMap((storage) =>
        contents
          .filter((content) => storage.content.includes(content))
          .map((content) => unlessGap(`${storage.storage} on ${node}`, readImages(node, storage, content))),
      );
    return (await Promise.all(reads)).flat();
  };
  return { imageStorages: (await Promise.all(nodes.map(readNode))).flat(), gaps };
}
