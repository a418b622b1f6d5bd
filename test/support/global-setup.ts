import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { referenceDir } from './reference.ts';

export default function setup() {
  if (!referenceDir) {
    console.warn('PVE_REFERENCE_DIR is not set: the contract tests are skipped. See docs/development/testing.md.');
  } else if (!existsSync(join(referenceDir, 'api')) || !existsSync(join(referenceDir, 'wire'))) {
    throw new Error(`PVE_REFERENCE_DIR (${referenceDir}) must hold the folders api and wire`);
  }
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
}
