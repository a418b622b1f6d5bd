/** What one message may hold, on any transport. The largest file fits as base64. */
export const MESSAGE_LIMITS = {
  bytes: 32 * 1024 * 1024,
  depth: 32,
  /** Parsed, a message of `{},{},…` takes twenty times its size. */
  values: 20_000,
};

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');
const OUTLINE_BYTES = 1024;

/** Measures JSON as it arrives, so that a message that would be costly to parse is rejected first. */
export class JsonMeter {
  bytes = 0;
  deepest = 0;
  /** An empty array or object counts as two. */
  values = 1;
  #depth = 0;
  #inString = false;
  #escaped = false;
  readonly #outline: number[] = [];

  /** The message's top level with its arrays and objects emptied, which is enough to find a request's id. */
  get outline(): string {
    return Buffer.from(this.#outline).toString();
  }

  add(chunk: Uint8Array): void {
    this.bytes += chunk.length;
    for (let index = 0; index < chunk.length; index++) {
      const byte = chunk[index] ?? 0;
      const wasNested = this.#depth > 1;
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else if (byte === COMMA) this.values++;
      else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) this.#depth--;
      else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
        this.values++;
        this.deepest = Math.max(this.deepest, ++this.#depth);
      }
      if (!(wasNested && this.#depth > 1) && this.#outline.length < OUTLINE_BYTES) this.#outline.push(byte);
    }
  }
}
