import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The folder with Proxmox's official schemas (`api/`) and recordings (`wire/`). They are AGPL, so not in this repository. */
export const referenceDir = process.env.PVE_REFERENCE_DIR;

export function readReference(path: string) {
  if (!referenceDir) throw new Error('PVE_REFERENCE_DIR is not set');
  return JSON.parse(readFileSync(join(referenceDir, path), 'utf8'));
}
