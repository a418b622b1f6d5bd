import { once } from 'node:events';
import { createServer as createHttpServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { onTestFinished } from 'vitest';
import { createServer } from '../../../src/mcp/server.ts';
import type { Service } from '../../../src/tools/service.ts';

/** The conformance runner speaks only HTTP. This front has no login and no sessions. Returns its URL. */
export async function startHttpFront(service: Service) {
  const handler = createMcpHandler(() => createServer(service.desk()));
  async function answer(request: IncomingMessage, response: ServerResponse) {
    const { method } = request;
    const headers = Object.entries(request.headers).map(([name, value]): [string, string] => [name, String(value)]);
    const body = method === 'POST' ? await buffer(request) : undefined;
    const reply = await handler.fetch(new Request('http://127.0.0.1/mcp', { method, headers, body }));
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    await pipeline(reply.body ?? [], response);
  }
  const server = createHttpServer(
    (request, response) => void answer(request, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(async () => {
    server.close().closeAllConnections();
    await handler.close();
    await service.close();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
}
