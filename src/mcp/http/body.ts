import type { IncomingMessage, ServerResponse } from 'node:http';
import { JsonMeter } from '../message-limits.ts';
import { BadMessage, checkMessage, decodeJson } from '../messages.ts';
import type { Limits } from './limits.ts';
import { MessageRefusal, Refusal } from './refusal.ts';

/** Reads request bodies, limiting the size of each and the total that is held in memory. */
export class Bodies {
  #held = 0;

  constructor(private readonly limits: Limits) {}

  /** The body counts towards the total until `response` ends. */
  async read(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const { heldBytes, smallBodyBytes } = this.limits;
    this.#checkSize(Number(request.headers['content-length']));
    const gauge = new JsonMeter();
    const chunks: Buffer[] = [];
    const release = (): void => {
      this.#held -= gauge.bytes;
    };
    try {
      // Destroying the request would cut the connection before the refusal is sent.
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        gauge.add(chunk);
        this.#held += chunk.length;
        this.#checkSize(gauge.bytes);
        if (gauge.bytes > smallBodyBytes && this.#held > heldBytes)
          throw new Refusal(
            'busy',
            'Other large requests are under way. Nothing was done: send this one again shortly.',
          );
        this.#checkShape(gauge);
        chunks.push(chunk);
      }
      const body = parseBody(Buffer.concat(chunks));
      if (response.closed) release();
      else response.once('close', release);
      return body;
    } catch (error) {
      release();
      throw error;
    }
  }

  #checkSize(bytes: number): void {
    const { bodyBytes } = this.limits;
    if (bytes > bodyBytes) {
      throw new Refusal(
        'too_large',
        `The body is over the limit of ${bodyBytes} bytes. A file of up to 16 MiB fits as base64; have the guest download a larger one.`,
      );
    }
  }

  #checkShape({ deepest, values }: JsonMeter): void {
    const { limits } = this;
    if (deepest > limits.depth)
      throw new Refusal('too_complex', `The JSON is nested more than ${limits.depth} levels deep.`);
    if (values > limits.values) throw new Refusal('too_complex', `The JSON holds more than ${limits.values} values.`);
  }
}

/** Revision 2025-03-26 allows a batch of messages. */
function parseBody(bytes: Buffer): unknown {
  const body = decodeJson(bytes);
  const messages: unknown[] = Array.isArray(body) && body.length > 0 ? body : [body];
  const bad = messages.map(checkMessage).find((message) => message instanceof BadMessage);
  if (bad) throw new MessageRefusal(bad);
  return body;
}
