import * as z from 'zod';
import { type ApiRequest, path } from '../request.ts';
import { flag, maybe, text } from '../values.ts';
import type { Reader } from './reader.ts';

/** `OldVersion` is installed, and `Version` is the candidate. */
const packageRow = z.object({ Package: text, OldVersion: maybe(text), Version: text, Origin: maybe(text) });

const updateRows = z.array(packageRow);

const versionRows = z.array(packageRow.extend({ CurrentState: text }));

const repository = z.object({
  Types: z.array(text),
  URIs: z.array(text),
  Suites: z.array(text),
  Components: maybe(z.array(text)),
  Enabled: flag,
});

const sources = z.object({
  files: z.array(z.object({ path: text, repositories: z.array(repository) })),
  errors: z.array(z.object({ path: text, error: text })),
});

const subscription = z.object({ status: text });

export type PackageVersion = z.infer<typeof versionRows>[number];

export type Sources = z.infer<typeof sources>;

/** A row without `OldVersion` is a new dependency. Held packages are left out. */
export function getUpdates(api: Reader, node: string, withinMs?: number): Promise<z.infer<typeof updateRows>> {
  return api.get(path`/nodes/${node}/apt/update`, updateRows, undefined, withinMs);
}

/** Lists the kernels and Proxmox's core packages, of which some may be removed or were never installed. */
export function getPackageVersions(api: Reader, node: string, withinMs?: number): Promise<PackageVersion[]> {
  return api.get(path`/nodes/${node}/apt/versions`, versionRows, undefined, withinMs);
}

export function getSources(api: Reader, node: string): Promise<Sources> {
  return api.get(path`/nodes/${node}/apt/repositories`, sources);
}

export function getSubscription(api: Reader, node: string): Promise<z.infer<typeof subscription>> {
  return api.get(path`/nodes/${node}/subscription`, subscription);
}

/** Starts `apt-get update` as a task. */
export function refreshPackagesRequest(node: string): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/apt/update` };
}
