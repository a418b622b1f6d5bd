import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** All that a server has put on disk. */
export function stateFolderText(folder: string) {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((file) => statSync(file).isFile())
    .map((file) => readFileSync(file, 'utf8'))
    .join('\n');
}
