import * as z from 'zod';
import { clip, withoutBareReturns } from '../core/text.ts';
import { type OutputFields, STREAMS } from '../jobs/command-output.ts';
import { type Block, verbatim } from './blocks.ts';
import type { Shrunk } from './view.ts';

export const commandText = z
  .string()
  .refine((text) => !text.includes('\0'), 'cannot hold a NUL character; pass such data as input_data');

export function outputBlocks(where: string, result: OutputFields): Block[] {
  const ending = result.signal === undefined ? `exit_code ${result.exit_code}` : `killed by signal ${result.signal}`;
  const streams = STREAMS.filter((name) => result[name]).flatMap((name) => [
    `${name}${result[`${name}_encoding`] ? ' (binary, as base64)' : ''}:`,
    verbatim(withoutBareReturns(result[name])),
  ]);
  return [
    `${where}: ${ending}${streams.length === 0 ? ', no output' : result.truncated ? ', truncated' : ''}`,
    ...streams,
  ];
}

export function shrinkOutput<Fields extends OutputFields & { change?: string }>(
  result: Fields,
  room: number,
): Shrunk<Fields> {
  const [stdout, stderr] = [clip(result.stdout, room), clip(result.stderr, room)];
  const truncated = result.truncated || stdout !== result.stdout || stderr !== result.stderr;
  const note = truncated
    ? `output was cut in the middle. pve_logs with handle ${result.change} pages and searches it.`
    : undefined;
  return { kept: { ...result, stdout, stderr, truncated }, note };
}
