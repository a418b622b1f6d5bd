// The conformance runner imports fs.globSync, which Node 20 lacks and no server scenario calls. Load with --import.
import fs from 'node:fs';
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

const FS = `export * from 'node:fs';
export { default } from 'node:fs';
export function globSync() { throw new Error('fs.globSync needs Node 22'); }`;

export function resolve(specifier, context, next) {
  if (specifier !== 'fs') return next(specifier, context);
  return { url: `data:text/javascript,${encodeURIComponent(FS)}`, shortCircuit: true };
}

if (isMainThread && !('globSync' in fs)) register(import.meta.url);
