import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, onTestFinished, vi } from 'vitest';
import { certificates } from '../../../src/sim/http/certificate.ts';
import { scratchFolder } from '../../support/lab.ts';
import { installed, LONG_TIMEOUT } from './programs.ts';

async function freePort() {
  const probe = createServer();
  await once(probe.listen(0, '127.0.0.1'), 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

/** The configuration in docs/guides/serve-a-team.md, with each of these texts replaced. */
function documented(replacements: Record<string, string>) {
  let [, config = ''] = /```nginx\n(.*?)```/s.exec(readFileSync('docs/guides/serve-a-team.md', 'utf8')) ?? [];
  for (const [theirs, ours] of Object.entries(replacements)) {
    expect(config).toContain(theirs);
    config = config.replace(theirs, ours);
  }
  return config;
}

/** Debian's nginx on loopback before two replicas, and a `fetch` that trusts its certificate. It reads nothing in /etc. */
export async function startNginx(first: string, second: string) {
  const nginx = installed('/usr/sbin/nginx', 'apt-get install nginx');
  const [port, { caPem, leafPem, leafKey }] = await Promise.all([freePort(), certificates()]);
  const folder = scratchFolder();
  // Started by root, its workers run as nobody, and keep large bodies here.
  chmodSync(folder, 0o711);
  const write = (name: string, content: string) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const site = documented({
    '127.0.0.1:8420': new URL(first).host,
    '127.0.0.1:8421': new URL(second).host,
    'listen 443': `listen 127.0.0.1:${port}`,
    '/etc/ssl/certs/mcp.example.com.pem': write('cert', leafPem),
    '/etc/ssl/private/mcp.example.com.key': write('key', leafKey),
  });
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const config = `daemon off; pid pid; error_log log; events {} http { access_log off; ${temporary.join(' ')}\n${site}}`;
  const child = spawn(nginx, ['-p', folder, '-c', write('nginx.conf', config)], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const ended = once(child, 'close');
  onTestFinished(async () => {
    child.kill();
    await ended;
  });

  // Node's own fetch cannot be given a CA.
  const fetch = (url: string | URL, { method, headers, body, signal }: RequestInit = {}) =>
    new Promise<Response>((resolve, reject) => {
      const options = {
        method,
        headers: Object.fromEntries(new Headers(headers)),
        signal: signal ?? undefined,
        ca: caPem,
      };
      request(url, options, (reply) => {
        const init = { status: reply.statusCode, headers: reply.headers as Record<string, string> };
        resolve(new Response(Readable.toWeb(reply) as ReadableStream, init));
      })
        .on('error', reject)
        .end(body);
    });
  const url = `https://127.0.0.1:${port}/mcp`;
  await vi.waitFor(
    async () => expect(await (await fetch(new URL('/healthz', url))).json()).toEqual({ status: 'ok' }),
    LONG_TIMEOUT,
  );
  return { url, fetch };
}
