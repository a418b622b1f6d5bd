import * as z from 'zod';
import { clip, withoutBareReturns } from '../core/text.ts';
import { type OutputFields, STREAMS } from '../jobs/command-output.ts';
import { fenced } from './format.ts';
import type { Shrunk } from './view.ts';

export const OUTPUT_CUT = 'output was cut in the middle.';

export const commandText = z
  .string()
  .refine((text) => !text.includes('\0'), 'cannot hold a NUL character; pass such data as input_data');

export function outputText(where: string, result: OutputFields): string {
  const ending = result.signal === undefined ? `exit_code ${result.exit_code}` : `killed by signal ${result.signal}`;
  const streams = STREAMS.filter((name) => result[name]).map(
    (name) =>
      `${name}${result[`${name}_encoding`] ? ' (binary, as base64)' : ''}:\n${fenced(withoutBareReturns(result[name]))}`,
  );
  return [
    `${where}: ${ending}${streams.length === 0 ? ', no output' : result.truncated ? ', truncated' : ''}`,
    ...streams,
  ].join('\n');
}

export function shrinkOutput<Fields extends OutputFields & { change?: string }>(
  result: Fields,
  room: number,
): Shrunk<Fields> {
  const [stdout, stderr] = [clip(result.stdout, room), clip(result.stderr, room)];
  const truncated = result.truncated || stdout !== result.stdout || stderr !== result.stderr;
  const note = truncated ? `${OUTPUT_CUT} pve_logs with handle ${result.change} pages and searches it.` : undefined;
  return { kept: { ...result, stdout, stderr, truncated }, note };
}
