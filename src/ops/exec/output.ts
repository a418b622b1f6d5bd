import { isUtf8 } from 'node:buffer';
import * as z from 'zod';
import { CUT_MARK, stripTerminalEscapes } from '../../core/text.ts';
import { bytesOf } from '../../pve/values.ts';
import { splitKept } from './launcher.ts';

const stream = z.object({ text: z.string(), binary: z.boolean(), cut: z.boolean() });

/** A finished command, as it is saved with its job. */
export const savedOutput = z.object({
  exitCode: z.int().optional(),
  signal: z.int().optional(),
  stdout: stream,
  stderr: stream,
});

export type Stream = z.infer<typeof stream>;
export type SavedOutput = z.infer<typeof savedOutput>;

export function outputName(vmid: number): string {
  return `output-${vmid}`;
}

/** A cut can fall inside a character. Drops up to three bytes at that end if this makes the part valid. */
function mend(part: Buffer, end: 'start' | 'end'): Buffer {
  const trimmed = [0, 1, 2, 3].map((count) =>
    end === 'start' ? part.subarray(count) : part.subarray(0, part.length - count),
  );
  return trimmed.find((bytes) => isUtf8(bytes)) ?? part;
}

/** Turns the agent's output into text, or into base64 if it is not text. */
export function decodeStream(data: string, redact: (text: string) => string): Stream {
  const { head, tail } = splitKept(bytesOf(data));
  const parts = tail ? [mend(head, 'end'), mend(tail, 'start')] : [head];
  const binary = parts.some((part) => !isUtf8(part) || part.includes(0));
  const show = (part: Buffer): string =>
    binary
      ? Buffer.from(redact(part.toString('latin1')), 'latin1').toString('base64')
      : redact(stripTerminalEscapes(part.toString()));
  return { text: (binary && tail ? [head, tail] : parts).map(show).join(CUT_MARK), binary, cut: tail !== undefined };
}
