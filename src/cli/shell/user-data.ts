import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { Failure, messageOf } from '../../core/errors.ts';
import { readStdin } from './stdin.ts';

/** More than the tool takes, even as UTF-16. */
const MOST_BYTES = 4 * 2 ** 20;

/** User data is never one line without a key, so such a value names a file. */
const FILE_NAME = /^(?![#{])(?!.*: )@?(.+)$/;

async function readNamed(file: string): Promise<Buffer> {
  if (file === '-') return readStdin('Reading the user data from stdin, up to its end.');
  try {
    return await buffer(createReadStream(file, { end: MOST_BYTES }));
  } catch (error) {
    throw new Failure('invalid_input', `--user-data takes a file, or - for stdin: ${messageOf(error)}.`);
  }
}

/** Replaces the name of a file in `user_data` with its text. */
export async function userDataFromFile({ user_data: given }: Record<string, unknown>): Promise<object> {
  // An unset shell variable must not make a guest without its user data.
  if (given === '') throw new Failure('invalid_input', '--user-data is empty. Give a file, or - for stdin.');
  const file = typeof given === 'string' ? FILE_NAME.exec(given)?.[1] : undefined;
  if (!file) return {};
  const bytes = await readNamed(file);
  const source = file === '-' ? 'stdin' : file;
  if (bytes.length > MOST_BYTES)
    throw new Failure('invalid_input', `${source} is larger than 1 MiB. Have the guest download large files.`);
  // Windows PowerShell saves text as UTF-16.
  const isUtf16 = bytes[0] === 0xff && bytes[1] === 0xfe;
  if (!isUtf16 && !isUtf8(bytes)) throw new Failure('invalid_input', `${source} is not UTF-8 text. Save it as that.`);
  const text = bytes.toString(isUtf16 ? 'utf16le' : 'utf8');
  if (!text.trim()) throw new Failure('invalid_input', `${source} is empty. Give user data, or omit --user-data.`);
  return { user_data: text };
}
