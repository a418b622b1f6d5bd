import { readdirSync } from 'node:fs';
import { systemCode } from '../../core/errors.ts';
import type { Settings } from '../../core/settings/index.ts';
import { about, type Finding } from './finding.ts';

export function examineUploads({ uploads }: Settings): Finding[] {
  if (typeof uploads !== 'object') return [];
  const verdict = about('uploads');
  try {
    readdirSync(uploads.folder);
    return [verdict.ok(`an assistant may upload any file under ${uploads.folder}`)];
  } catch (error) {
    const detail = `${uploads.folder} cannot be read (${systemCode(error)})`;
    return [verdict.warning(detail, 'Create that folder, or correct PVE_UPLOAD_DIR.')];
  }
}
