import { createHash } from 'node:crypto';
import { type StateFolder, StateFolderFailure } from '../../core/state-folder.ts';
import type { Schema } from '../../pve/schema/model.ts';
import type { SearchIndex } from '../../pve/schema/search.ts';

/** What is kept for each version of Proxmox. */
interface Cached {
  schema: Schema;
  search: SearchIndex;
}

/** Raise one when its type, or what is put there, changes. */
const FORMATS = { schema: 1, search: 1 };

function fileOf(kind: keyof Cached, version: string): string {
  return `${kind}/${version.replace(/[^\w.-]/g, '_').slice(0, 80)}.v${FORMATS[kind]}.jsonl`;
}

function headerOf(kind: keyof Cached, version: string, body: string): string {
  return JSON.stringify({ format: FORMATS[kind], version, sha256: createHash('sha256').update(body).digest('hex') });
}

/** The cache only saves time, so a folder that cannot be used is no error. */
function unlessUnusable<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch (error) {
    if (error instanceof StateFolderFailure) return undefined;
    throw error;
  }
}

/** Reads what an earlier process has kept, or else makes and keeps it. */
export async function cached<Kind extends keyof Cached>(
  state: StateFolder,
  kind: Kind,
  version: string,
  make: () => Promise<Cached[Kind]>,
): Promise<Cached[Kind]> {
  const file = fileOf(kind, version);
  const [header, kept = ''] = unlessUnusable(() => state.read(file))?.split('\n') ?? [];
  // The checksum shows that we wrote this, far faster than checking each field would.
  if (header === headerOf(kind, version, kept)) return JSON.parse(kept) as Cached[Kind];
  const made = await make();
  const body = JSON.stringify(made);
  unlessUnusable(() => state.write(file, `${headerOf(kind, version, body)}\n${body}\n`));
  return made;
}
