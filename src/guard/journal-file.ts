import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { messageOf, systemCode } from '../core/errors.ts';
import { StateFolderFailure } from '../core/state-folder.ts';

const PIECE_BYTES = 64 * 1024;

/** Reads a file from its end to its start, in chunks of whole lines. */
function* runsBackwards(descriptor: number): Generator<Buffer> {
  let unfinished: Buffer[] = [];
  for (let end = fstatSync(descriptor).size; end > 0; end -= PIECE_BYTES) {
    const piece = Buffer.alloc(Math.min(end, PIECE_BYTES));
    readSync(descriptor, piece, 0, piece.length, end - piece.length);
    const firstBreak = piece.indexOf('\n');
    if (firstBreak < 0) {
      unfinished.unshift(piece);
    } else {
      yield Buffer.concat([piece.subarray(firstBreak + 1), ...unfinished]);
      unfinished = [piece.subarray(0, firstBreak)];
    }
  }
  yield Buffer.concat(unfinished);
}

/** Yields the lines that contain `mention`, last first. Only one chunk of the file is in memory at a time. */
export function* linesBackwards(file: string, mention: string): Generator<string> {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, 'r');
    for (const run of runsBackwards(descriptor)) {
      const lines = run.includes(mention) ? run.toString().split('\n') : [];
      yield* lines.filter((line) => line && line.includes(mention)).reverse();
    }
  } catch (error) {
    // It was archived since the folder was listed.
    if (systemCode(error) === 'ENOENT') return;
    throw new StateFolderFailure('failed', `cannot read the journal (${messageOf(error)}). Check its owner and mode.`);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
