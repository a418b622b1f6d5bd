import { type BigIntStats, constants } from 'node:fs';
import { type FileHandle, open, readdir, realpath, stat } from 'node:fs/promises';
import { basename, isAbsolute, join, relative, resolve, sep } from 'node:path';
import type { Clock } from './clock.ts';
import { Failure, messageOf, systemCode } from './errors.ts';
import { expandHome, trimPasted } from './pasted.ts';
import { didYouMean, joinFirst, quote } from './text.ts';

const PIECE_BYTES = 2 ** 20;
/** The check after the last piece catches any change. Earlier ones only end a doomed transfer sooner. */
const CHECK_EVERY_BYTES = 64 * PIECE_BYTES;
const DISK_MS = 60_000;
/** Enough for an ISO's first volume descriptor. */
const START_BYTES = 0x8006;
const MOST_ENTRIES = 2000;

/** Which local files may be uploaded. Only the shell may read `anywhere`. */
export type Uploads = { folder: string } | 'anywhere';

export interface LocalFile {
  size: number;
  open(): AsyncIterable<Uint8Array>;
  name: string;
  /** It differs once the file has been written to or replaced. */
  stamp: string;
  start: Buffer;
  close(): Promise<void>;
}

/** A mount that hangs must not hold a job for ever. */
function inTime<T>(clock: Clock, work: () => Promise<T>): Promise<T> {
  return clock.limit(DISK_MS, (expired) => {
    const hung = new Promise<never>((_, reject) =>
      expired.addEventListener('abort', () =>
        reject(new Failure('failed', 'the disk that holds the file does not answer.')),
      ),
    );
    return Promise.race([work(), hung]);
  });
}

function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

/** Follows no link, so it names nothing outside the folder. */
async function filesIn(folder: string): Promise<string[]> {
  const files: string[] = [];
  const folders = [''];
  for (const each of folders) {
    if (files.length + folders.length > MOST_ENTRIES) break;
    for (const entry of await readdir(join(folder, each), { withFileTypes: true }).catch(() => [])) {
      if (entry.name.startsWith('.')) continue;
      if (entry.isDirectory()) folders.push(join(each, entry.name));
      else if (entry.isFile()) files.push(join(each, entry.name));
    }
  }
  return files.sort();
}

/** Whatever lies outside the folder, the answer is the same, so that it tells nothing of what is there. */
async function findInFolder(folder: string, given: string): Promise<string> {
  const root = await realpath(folder).catch((error: unknown) => {
    throw new Failure(
      'failed',
      `PVE_UPLOAD_DIR cannot be read (${systemCode(error)}). Its administrator must correct it.`,
    );
  });
  const path = resolve(folder, given);
  const isBelow = isInside(folder, path) || isInside(root, path);
  const real = isBelow && (await realpath(path).catch(() => undefined));
  if (real && isInside(root, real)) return real;
  const files = await filesIn(root);
  // macOS stores an accent apart from its letter, and nobody can see which form a name has.
  const [same, another] = files.filter((file) => file.normalize() === relative(folder, path).normalize());
  if (same && !another) return join(root, same);
  const namesake = files.find((file) => basename(file).toLowerCase() === basename(given).toLowerCase());
  const hint = namesake ? ` Did you mean ${quote(namesake)}?` : didYouMean(given, files);
  const images = files.filter((file) => /\.(iso|img|ova|qcow2|raw|vmdk|tgz|tar(\.\w+)?)$/i.test(file));
  const has = `${hint} Its images are: ${joinFirst(images.map(quote), 20) || 'none'}.`;
  throw isBelow
    ? new Failure(
        'not_found',
        `the upload folder ${folder} has no file ${quote(given)}. Links that lead out of it do not count.${has}`,
      )
    : new Failure(
        'denied',
        `${quote(given)} is outside the upload folder ${folder} (PVE_UPLOAD_DIR) on the server's machine. The user can move it there, or run pve-mcp upload in a shell.${has}`,
      );
}

function stampOf({ dev, ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return [dev, ino, size, mtimeNs, ctimeNs].join();
}

export function changed(name: string): Failure {
  return new Failure(
    'conflict',
    `${quote(name)} changed during the call, so nothing was stored. Wait until nothing writes to it, and repeat the call.`,
  );
}

function checkKind(stats: BigIntStats, given: string): void {
  if (stats.isDirectory()) throw new Failure('invalid_input', `${quote(given)} is a folder. Give one file in it.`);
  if (!stats.isFile())
    throw new Failure('invalid_input', `${quote(given)} is a pipe, socket or device. Copy its bytes to a file first.`);
  if (stats.size === 0n)
    throw new Failure('invalid_input', `${quote(given)} is empty. If it is still being downloaded, wait for that.`);
}

/** The next piece is read while one is used, into two buffers that take turns. */
async function* piecesOf(
  clock: Clock,
  handle: FileHandle,
  { name, size, stamp }: Pick<LocalFile, 'name' | 'size' | 'stamp'>,
): AsyncGenerator<Buffer> {
  let [used, spare] = [Buffer.allocUnsafe(PIECE_BYTES), Buffer.allocUnsafe(PIECE_BYTES)];
  function readAt(position: number, into: Buffer): Promise<Buffer> {
    const reading = inTime(clock, async () => {
      const { bytesRead } = await handle.read(into, 0, Math.min(PIECE_BYTES, size - position), position);
      const isDue = position % CHECK_EVERY_BYTES === 0 || position + bytesRead === size;
      if (bytesRead === 0 || (isDue && stampOf(await handle.stat({ bigint: true })) !== stamp)) throw changed(name);
      return into.subarray(0, bytesRead);
    });
    // Nobody awaits it if the transfer ends early.
    reading.catch(() => {});
    return reading;
  }
  let next = readAt(0, used);
  for (let position = 0; position < size; ) {
    const piece = await next;
    position += piece.length;
    [used, spare] = [spare, used];
    if (position < size) next = readAt(position, used);
    yield piece;
  }
}

async function openChecked(clock: Clock, uploads: Uploads, given: string): Promise<LocalFile> {
  const find = (): Promise<string> => (uploads === 'anywhere' ? realpath(given) : findInFolder(uploads.folder, given));
  const path = await find();
  // Merely opening a device can have an effect.
  checkKind(await stat(path, { bigint: true }), given);
  const handle = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = await handle.stat({ bigint: true });
    const file = { name: basename(given), size: Number(stats.size), stamp: stampOf(stats) };
    // A folder on the way may have been swapped for a link since the check. Linux tells what was really opened.
    const opened = await (process.platform === 'linux' ? realpath(`/proc/self/fd/${handle.fd}`) : find());
    if (opened !== path || stampOf(await stat(opened, { bigint: true })) !== file.stamp) throw changed(file.name);
    checkKind(stats, given);
    const { buffer: start } = await handle.read(Buffer.alloc(START_BYTES), 0, START_BYTES, 0);
    return {
      ...file,
      start,
      open: () => piecesOf(clock, handle, file),
      close: () => inTime(clock, () => handle.close()),
    };
  } catch (error) {
    await handle.close();
    throw error;
  }
}

/** Opens a file once, so that both passes read the one that was checked. */
export async function openLocal(clock: Clock, uploads: Uploads | undefined, typed: string): Promise<LocalFile> {
  if (!uploads) throw new Failure('denied', 'no file may be read, since PVE_UPLOAD_DIR is not set.');
  if (/^(https?|ftp):\/\//i.test(typed))
    throw new Failure('invalid_input', 'file is a path, not a URL. Have a node fetch it with pve_download.');
  const given = expandHome(trimPasted(typed));
  try {
    return await inTime(clock, () => openChecked(clock, uploads, given));
  } catch (error) {
    if (error instanceof Failure) throw error;
    if (systemCode(error) === 'ENOENT') throw new Failure('not_found', `there is no file ${quote(given)}.`);
    throw new Failure(
      'failed',
      `${quote(given)} cannot be read (${systemCode(error) ?? messageOf(error)}). Check its permissions.`,
    );
  }
}
