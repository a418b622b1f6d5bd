import type { IncomingMessage } from 'node:http';
import { pipeline, type Readable } from 'node:stream';

// Proxmox compresses the journal whether asked to or not, and a gateway may compress anything.

const DECODERS = {
  gzip: ['gunzipSync', 'createGunzip'],
  'x-gzip': ['gunzipSync', 'createGunzip'],
  deflate: ['inflateSync', 'createInflate'],
  br: ['brotliDecompressSync', 'createBrotliDecompress'],
} as const;

/** The encodings were applied in the order listed, so they are undone from the last. */
function decodersOf({ headers }: IncomingMessage): (typeof DECODERS)[keyof typeof DECODERS][] {
  const names = headers['content-encoding']?.toLowerCase().match(/[^,\s]+/g) ?? [];
  return names
    .filter((name) => name !== 'identity' && headers['content-length'] !== '0')
    .reverse()
    .map((name) => {
      const [, decoder] = Object.entries(DECODERS).find(([known]) => known === name) ?? [];
      if (!decoder) throw new Error('its content encoding is none of gzip, deflate and br');
      return decoder;
    });
}

/** Throws `ERR_BUFFER_TOO_LARGE` rather than decode more than `mostBytes`. */
export function decodeBody(incoming: IncomingMessage, body: Buffer, mostBytes: () => number): Buffer {
  return decodersOf(incoming).reduce<Buffer>(
    (bytes, [decode]) => process.getBuiltinModule('node:zlib')[decode](bytes, { maxOutputLength: mostBytes() }),
    body,
  );
}

/** An error of any stage surfaces when the result is read. */
export function decodeStream(incoming: IncomingMessage): Readable {
  return decodersOf(incoming).reduce<Readable>(
    (bytes, [, create]) => pipeline(bytes, process.getBuiltinModule('node:zlib')[create](), () => {}),
    incoming,
  );
}
