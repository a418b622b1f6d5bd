import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

export function filesIn(folder: string) {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());
}

/** All that the files under a folder hold, as one text. */
export function allStored(stateDir: string) {
  return filesIn(stateDir)
    .map((path) => readFileSync(path, 'utf8'))
    .join('\n');
}

export function journalOf(stateDir: string) {
  return allStored(join(stateDir, 'journal'))
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
