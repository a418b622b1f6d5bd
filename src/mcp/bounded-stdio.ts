import { type Readable, Transform, type Writable } from 'node:stream';
import { ProtocolErrorCode, type Transport } from '@modelcontextprotocol/server';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { isRecord, parseJson } from '../core/json.ts';
import { JsonMeter, MESSAGE_LIMITS } from './message-limits.ts';

const NEWLINE = 0x0a;

function excessOf({ bytes, deepest, values }: JsonMeter): string | undefined {
  if (bytes > MESSAGE_LIMITS.bytes)
    return `is over the limit of ${MESSAGE_LIMITS.bytes} bytes. A file of up to 16 MiB fits as base64; have the guest download a larger one`;
  if (deepest > MESSAGE_LIMITS.depth) return `is nested more than ${MESSAGE_LIMITS.depth} levels deep`;
  return values > MESSAGE_LIMITS.values ? `holds more than ${MESSAGE_LIMITS.values} values` : undefined;
}

/** Passes on the lines that are within the limits. An oversized line is neither buffered nor parsed. */
function limitLines(refuse: (outline: string, excess: string) => void): Transform {
  let gauge = new JsonMeter();
  let parts: Buffer[] = [];
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      for (let rest = chunk; rest.length > 0; ) {
        const end = rest.indexOf(NEWLINE) + 1;
        const part = rest.subarray(0, end || undefined);
        rest = rest.subarray(part.length);
        gauge.add(part);
        const excess = excessOf(gauge);
        if (excess) parts = [];
        else parts.push(part);
        if (!end) break;
        if (excess) refuse(gauge.outline, excess);
        for (const whole of parts) this.push(whole);
        [gauge, parts] = [new JsonMeter(), []];
      }
      done();
    },
  });
}

/** Stdio that answers an oversized request with an error, where the SDK's own would hang up or run out of memory. */
export function boundedStdio(input: Readable = process.stdin, output: Writable = process.stdout): Transport {
  const lines = limitLines((outline, excess) => {
    const request = parseJson(outline);
    const id = isRecord(request) && 'method' in request ? request.id : undefined;
    if (typeof id !== 'string' && typeof id !== 'number') return;
    const error = { code: ProtocolErrorCode.InvalidRequest, message: `Nothing was done: the message ${excess}.` };
    // Sending fails only if the client has disconnected.
    transport.send({ jsonrpc: '2.0', id, error }).catch(() => {});
  });
  input.on('error', () => lines.end());
  const transport = new StdioServerTransport(input.pipe(lines), output, { maxBufferSize: 2 * MESSAGE_LIMITS.bytes });
  return transport;
}
