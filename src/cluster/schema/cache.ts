import { createHash } from 'node:crypto';
import { type StateFolder, unlessUnusable } from '../../core/state-folder.ts';
import type { Schema } from '../../pve/schema/model.ts';
import type { SearchIndex } from '../../pve/schema/search.ts';

/** What is kept for each version of Proxmox. */
interface Cached {
  endpoints: Schema;
  search: SearchIndex;
}

/** Raise a number when the type or the content of its cache entry changes. */
const FORMATS = { endpoints: 1, search: 1 };

function fileOf(kind: keyof Cached, version: string): string {
  return `schema/${version.replace(/[^\w.-]/g, '_').slice(0, 80)}.${kind}.v${FORMATS[kind]}.jsonl`;
}

function headerOf(kind: keyof Cached, version: string, body: string): string {
  return JSON.stringify({ format: FORMATS[kind], version, sha256: createHash('sha256').update(body).digest('hex') });
}

/** Reads what an earlier process has kept, or else makes it. The cache only saves time, so it need not be usable. */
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
