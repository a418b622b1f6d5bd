import { createHash } from 'node:crypto';
import { parseJson } from '../../core/json.ts';
import { type StateFolder, StateFolderFailure } from '../../core/state-folder.ts';
import type { Schema } from '../../pve/schema/model.ts';

/** Raise it when `Endpoint`, or what the parser puts there, changes. */
const FORMAT = 1;

function fileOf(version: string): string {
  return `schema/${version.replace(/[^\w.-]/g, '_').slice(0, 80)}.v${FORMAT}.jsonl`;
}

function headerOf(version: string, body: string): string {
  return JSON.stringify({ format: FORMAT, version, sha256: createHash('sha256').update(body).digest('hex') });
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

export function readCached(state: StateFolder, version: string): Schema | undefined {
  const [header, body = ''] = unlessUnusable(() => state.read(fileOf(version)))?.split('\n') ?? [];
  // The checksum shows that this is what `writeCached` wrote, far faster than checking each field would.
  return header === headerOf(version, body) ? (parseJson(body) as Schema | undefined) : undefined;
}

export function writeCached(state: StateFolder, version: string, schema: Schema): void {
  const body = JSON.stringify(schema);
  unlessUnusable(() => state.write(fileOf(version), `${headerOf(version, body)}\n${body}\n`));
}
