import { REDACTED } from '../../../core/secrets.ts';

function hiddenLines(notes = ''): string[] {
  return notes.split('\n').flatMap((line) => (line.includes(REDACTED) ? line.trimEnd() : []));
}

/** Whether new notes, as they are shown, lack a line in which the old ones hid a secret. */
export function dropsSecret(old: string | undefined, wanted: string | undefined): boolean {
  const kept = hiddenLines(wanted);
  const was = hiddenLines(old);
  return kept.length < was.length || was.some((line) => !kept.includes(line));
}
