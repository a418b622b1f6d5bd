import { label } from '../../../cluster/guest.ts';
import { savedOutput } from '../../../jobs/command-output.ts';
import { guestResult } from '../../../jobs/guests/each-guest.ts';
import type { JobRecord } from '../../../jobs/record.ts';

function linesOf(text: string, prefix: string): string[] {
  return text
    ? text
        .replace(/\n$/, '')
        .split('\n')
        .map((line) => prefix + line)
    : [];
}

/** All that a job has kept, as lines: its commands' output if it has any, otherwise its steps; then its failures. */
export function jobLog(record: JobRecord): string[] {
  const names = record.savedNames().sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  const outputs = names.filter((name) => name.startsWith('output-'));
  const output = outputs.flatMap((name) => {
    const saved = record.load(name, savedOutput);
    const guest = outputs.length > 1 ? `${name.slice('output-'.length)}: ` : '';
    const exit = guest && saved?.exitCode ? [`${guest}exit_code ${saved.exitCode}`] : [];
    return saved
      ? [...linesOf(saved.stdout.text, guest), ...linesOf(saved.stderr.text, `${guest}stderr: `), ...exit]
      : [];
  });
  const failures = names
    .filter((name) => name.startsWith('guest-'))
    .flatMap((name) => record.load(name, guestResult) ?? [])
    .flatMap((guest) => linesOf(guest.error ?? '', `${label(guest)}: `));
  const ending = record.ending();
  const error = ending && 'error' in ending ? linesOf(`${ending.error.code}: ${ending.error.message}`, '') : [];
  return [...(outputs.length > 0 ? output : record.finishedSteps), ...failures, ...error];
}
