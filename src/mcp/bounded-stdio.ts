import { type Readable, Transform, type Writable } from 'node:stream';
import { type JSONRPCMessage, ProtocolErrorCode, type Transport } from '@modelcontextprotocol/server';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { parseJson } from '../core/json.ts';
import { JsonMeter, MESSAGE_LIMITS } from './message-limits.ts';
import { BadMessage, checkMessage, decodeJson } from './messages.ts';

const NEWLINE = 0x0a;
const SPACE = 0x20;

function excessOf({ bytes, deepest, values }: JsonMeter): string | undefined {
  if (bytes > MESSAGE_LIMITS.bytes)
    return `is over the limit of ${MESSAGE_LIMITS.bytes} bytes. A file of up to 16 MiB fits as base64; have the guest download a larger one`;
  if (deepest > MESSAGE_LIMITS.depth) return `is nested more than ${MESSAGE_LIMITS.depth} levels deep`;
  return values > MESSAGE_LIMITS.values ? `holds more than ${MESSAGE_LIMITS.values} values` : undefined;
}

/** Reads a message from each line, and emits only the input's end. An oversized line is neither buffered nor parsed. */
function readLines(receive: (message: JSONRPCMessage | BadMessage) => void): Transform {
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
        const line = Buffer.concat(parts);
        if (excess) receive(new BadMessage(ProtocolErrorCode.InvalidRequest, excess, parseJson(gauge.outline)));
        else if (line.some((byte) => byte > SPACE)) receive(checkMessage(decodeJson(line)));
        [gauge, parts] = [new JsonMeter(), []];
      }
      done();
    },
  });
}

/**
 * Stdio that answers every faulty request with an error. The SDK's own ignores one that it cannot read, and hangs up or
 * runs out of memory on an oversized one.
 */
export function boundedStdio(input: Readable = process.stdin, output: Writable = process.stdout): Transport {
  const lines = readLines((message) => {
    if (!(message instanceof BadMessage)) transport.onmessage?.(message);
    else if (message.needsReply) output.write(`${message.reply}\n`);
  });
  input.on('error', () => lines.end());
  const transport = new StdioServerTransport(input.pipe(lines), output);
  return transport;
}
