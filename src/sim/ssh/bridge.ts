import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import type { SshCall, SshReply } from './call.ts';

/** A `Buffer` as JSON has it. */
const bytes = z.object({ data: z.array(z.number()) }).transform(({ data }) => Buffer.from(data));

const sshCall = z.object({
  node: z.string(),
  container: z.number().optional(),
  argv: z.array(z.string()),
  stdin: bytes.optional(),
});

const sshReply = z.union([
  z.enum(['unreachable', 'dropped']),
  z.object({ exitCode: z.number(), stdout: bytes, stderr: bytes }),
]);

/** Lets other processes reach the simulated shells, until this one ends. The URL holds a secret. */
export async function serveShells(run: (call: SshCall) => SshReply): Promise<string> {
  const path = `/${randomUUID()}`;
  const server = createServer((incoming, response) => {
    if (incoming.url !== path) return void response.writeHead(404).end();
    text(incoming)
      .then((body) => response.end(JSON.stringify(run(sshCall.parse(JSON.parse(body))))))
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${z.object({ port: z.number() }).parse(server.address()).port}${path}`;
}

export async function callShells(url: string, call: SshCall): Promise<SshReply> {
  try {
    const incoming = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { method: 'POST', agent: false }, resolve).on('error', reject).end(JSON.stringify(call));
    });
    return sshReply.parse(JSON.parse(await text(incoming)));
  } catch {
    return 'dropped';
  }
}
