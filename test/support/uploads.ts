import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from './lab.ts';

export const UPLOAD = { file: 'Rescue Disc.iso' };

/** The setting for an upload folder that holds the file of `UPLOAD`. */
export function uploadEnv() {
  const folder = scratchFolder();
  writeFileSync(join(folder, UPLOAD.file), Buffer.alloc(2 ** 20));
  return { PVE_UPLOAD_DIR: folder };
}
