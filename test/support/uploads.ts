import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder, startLab } from './lab.ts';

export const UPLOAD = { file: 'Rescue Disc.iso' };

/** The setting for an upload folder that holds the file of `UPLOAD`. */
export function uploadEnv() {
  const folder = scratchFolder();
  writeFileSync(join(folder, UPLOAD.file), Buffer.alloc(2 ** 20));
  return { PVE_UPLOAD_DIR: folder };
}

export const ISO = Buffer.alloc(4 * 2 ** 20, 'installer');

/** A lab whose upload folder holds these files. `added` gives the volumes that are new since its start. */
export async function uploadLab(files: Record<string, Buffer | string> = { 'a.iso': ISO }) {
  const outside = scratchFolder();
  const folder = join(outside, 'uploads');
  mkdirSync(folder);
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes);
  const lab = await startLab({ env: { PVE_UPLOAD_DIR: folder } });
  const before = lab.sim.state().volumes;
  const added = () => Object.keys(lab.sim.state().volumes).filter((volid) => !(volid in before));
  return { ...lab, folder, outside, added };
}
