/** Reads exact amounts from chunks that arrive at any boundary. */
export class ByteReader {
  readonly #chunks: AsyncIterator<Buffer>;
  #buffered: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Buffer>) {
    this.#chunks = source[Symbol.asyncIterator]();
  }

  async read(length: number): Promise<Buffer> {
    const parts = [this.#buffered];
    for (let size = this.#buffered.length; size < length; ) {
      const next = await this.#chunks.next();
      if (next.done) throw new Error('the connection was closed');
      parts.push(next.value);
      size += next.value.length;
    }
    const all = parts.length > 1 ? Buffer.concat(parts) : this.#buffered;
    this.#buffered = all.subarray(length);
    return all.subarray(0, length);
  }

  async number(bytes: 1 | 2 | 4): Promise<number> {
    return (await this.read(bytes)).readUIntBE(0, bytes);
  }
}
