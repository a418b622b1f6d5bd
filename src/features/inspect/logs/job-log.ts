import { label } from '../../../cluster/guest.ts';
import { outputFile, type Stream } from '../../../jobs/command-output.ts';
import { resultFile } from '../../../jobs/fan-out.ts';
import { GUESTS } from '../../../jobs/guests/each-guest.ts';
import type { JobRecord } from '../../../jobs/record.ts';

function linesOf(text: string, prefix: string): string[] {
  return text
    ? text
        .replace(/\n$/, '')
        .split('\n')
        .map((line) => prefix + line)
    : [];
}

function streamLines({ text, readable = '' }: Stream, prefix: string): string[] {
  return [...linesOf(text, prefix), ...linesOf(readable, prefix)];
}

/** All that a job has kept, as lines: its commands' output if it has any, otherwise its steps; then its failures. */
export function jobLog(record: JobRecord): string[] {
  const names = record.savedNames().sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  const keysOf = (prefix: string): string[] =>
    names.flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : []));
  const outputs = keysOf('output-');
  const output = outputs.flatMap((key) => {
    const saved = record.load(outputFile(key));
    const guest = outputs.length > 1 ? `${key}: ` : '';
    const exit = guest && saved?.exitCode ? [`${guest}exit_code ${saved.exitCode}`] : [];
    return saved
      ? [...streamLines(saved.stdout, guest), ...streamLines(saved.stderr, `${guest}stderr: `), ...exit]
      : [];
  });
  const failures = keysOf('guest-')
    .flatMap((key) => record.load(resultFile(GUESTS, key)) ?? [])
    .flatMap((guest) => linesOf(guest.error ?? '', `${label(guest)}: `));
  const ending = record.ending();
  const error = ending && 'error' in ending ? linesOf(`${ending.error.code}: ${ending.error.message}`, '') : [];
  return [...(outputs.length > 0 ? output : record.finishedSteps), ...failures, ...error];
}
