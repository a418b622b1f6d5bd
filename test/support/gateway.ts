import { once } from 'node:events';
import { createServer as createPlain, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer, request } from 'node:https';
import { type AddressInfo, connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { onTestFinished } from 'vitest';
import { certificates } from '../../src/sim/http/certificate.ts';

async function listen(server: Server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(close);
  return { close, address: `127.0.0.1:${(server.address() as AddressInfo).port}` };
}

function join(near: Socket, far: Socket) {
  far.on('error', () => near.destroy());
  near.on('error', () => {}).on('close', () => far.destroy());
  near.pipe(far.setNoDelay(true)).pipe(near);
}

/** A CONNECT proxy that leads every tunnel to one loopback port, whatever was asked for. */
export async function startProxy(port: number, login?: string, { secure = false } = {}) {
  const asked: string[] = [];
  const { leafPem: cert, leafKey: key } = await certificates();
  const server: Server = secure ? createServer({ cert, key }) : createPlain();
  server.on('connect', ({ url = '', headers }: IncomingMessage, near: Socket) => {
    asked.push(url);
    if (login && headers['proxy-authorization'] !== `Basic ${btoa(login)}`)
      return void near.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    near.write('HTTP/1.1 200 Connection established\r\n\r\n');
    join(near, connect(port, '127.0.0.1'));
  });
  return { asked, ...(await listen(server)) };
}

/** A reverse proxy with the simulator's certificate, which answers 403 unless a request has the `wanted` headers. */
export async function startGateway(port: number, wanted: Record<string, string> = {}) {
  const { leafPem: cert, leafKey: key, caPem: ca } = await certificates();
  const node = { host: '127.0.0.1', port, ca, checkServerIdentity: () => undefined };
  const admits = ({ headers }: IncomingMessage) =>
    Object.entries(wanted).every(([name, value]) => headers[name] === value);
  const gateway = {
    /** Returns true if it has answered the request itself. */
    intercept: (_incoming: IncomingMessage, _response: ServerResponse): unknown => false,
  };
  const server = createServer({ cert, key }, (incoming, response) => {
    if (!admits(incoming)) return void response.writeHead(403).end(`<html>${incoming.rawHeaders.join()}</html>`);
    if (gateway.intercept(incoming, response)) return;
    const { method, url: path, headers } = incoming;
    const onward = request({ ...node, method, path, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.statusMessage, { ...reply.headers, server: 'gw' })),
    );
    incoming.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('upgrade', (incoming: IncomingMessage, near: Socket) => {
    if (!admits(incoming)) return void near.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    const far = connectTls(node);
    const lines = Object.entries(incoming.headers).map(([name, value]) => `${name}: ${String(value)}\r\n`);
    far.write(`GET ${incoming.url} HTTP/1.1\r\n${lines.join('')}\r\n`);
    join(near, far);
  });
  return Object.assign(gateway, await listen(server));
}
