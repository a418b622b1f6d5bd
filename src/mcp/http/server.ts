import { createPrivateKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createPlainServer, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { messageOf, systemCode } from '../../core/errors.ts';
import { formatHost, type Host } from '../../core/hosts.ts';
import { isLoopback } from '../../core/settings/http.ts';
import { type Settings, SettingsError } from '../../core/settings/index.ts';
import { StateFolder } from '../../core/state-folder.ts';
import type { Service } from '../../service/service.ts';
import { Callers } from './callers.ts';
import { LIMITS, type Limits } from './limits.ts';
import type { Log } from './log.ts';
import { Refusal } from './refusal.ts';
import { HttpRequest } from './request.ts';
import { Router } from './router.ts';
import { Sessions } from './sessions.ts';

const SWEEP_EVERY_MS = 10 * 60_000;
/** Above the minute for which load balancers keep an idle connection, so that they close it first. */
const KEEP_ALIVE_MS = 75_000;
/** How long shutdown waits for a request to Proxmox to be answered and recorded. */
const SETTLE_MS = 5000;
const FLUSH_MS = 500;

export const LONGEST_STOP_MS = LIMITS.drainMs + SETTLE_MS + 3 * FLUSH_MS;

export interface HttpOptions {
  listen: Host;
  log: Log;
  /** The cluster is simulated, so on loopback no login is needed. */
  demo?: boolean;
  limits?: Limits;
}

export interface HttpServer {
  /** The URL of `/mcp` on the listening address. */
  url: string;
  /** Waits for calls to finish, then closes the service. */
  stop(): Promise<void>;
}

export async function serveHttp(service: Service, settings: Settings, options: HttpOptions): Promise<HttpServer> {
  const { listen, log, limits = LIMITS } = options;
  const { http } = settings;
  const callers = new Callers(settings);
  checkExposure(callers, settings, options);
  const listener = newListener(http, limits);
  const local = `${http.tls ? 'https' : 'http'}://${formatHost(await bind(listener, listen))}/mcp`;
  const url = new URL(http.url ?? local);

  const sessions = new Sessions(new StateFolder(settings.stateDir), limits);
  const router = new Router({ service, http, callers, sessions, limits, url, hostNames: [listen.name, url.hostname] });
  const openRequests = new Set<HttpRequest>();
  const fault = (error: unknown): void => log('error', 'fault', { message: messageOf(error) });
  listener.on('error', fault).on('request', (request, response) => {
    const incoming = new HttpRequest(request, response);
    openRequests.add(incoming);
    response.once('close', () => {
      // Deferred until the call has seen the response end, so that its outcome is known.
      setImmediate(() => {
        record(incoming, router, log);
        openRequests.delete(incoming);
      });
    });
    router
      .answer(incoming)
      .then((answer) => incoming.reply(answer))
      .catch((error: unknown) => {
        if (error instanceof Refusal) return incoming.refuse(error);
        if (request.socket.destroyed) return;
        fault(error);
        incoming.refuse(new Refusal('internal_error', "An unexpected error occurred. The server's log has the cause."));
      });
  });
  const sweeper = setInterval(() => {
    try {
      sessions.sweep();
    } catch (error) {
      fault(error);
    }
  }, SWEEP_EVERY_MS).unref();

  log('info', 'listening', { url: local, public_url: http.url, login: !callers.none });
  for (const message of warningsFor(settings, listen)) log('warn', 'settings', { message });

  const quiet = async (ms: number): Promise<void> => {
    for (const until = Date.now() + ms; openRequests.size > 0 && Date.now() < until; ) await pause(20);
  };
  async function stop(): Promise<void> {
    log('info', 'stopping', { requests: openRequests.size });
    router.stopping = true;
    clearInterval(sweeper);
    listener.close();
    await quiet(limits.drainMs);
    // Calls that still wait for a job now return `interrupted` with its handle.
    await Promise.race([service.close(), pause(SETTLE_MS, undefined, { ref: false })]);
    await quiet(FLUSH_MS);
    const message = 'The server stopped during this call. Repeat it: a job that it began is joined or resumed.';
    for (const incoming of openRequests) incoming.refuse(new Refusal('stopping', message));
    await quiet(FLUSH_MS);
    listener.closeAllConnections();
    log('info', 'stopped');
  }
  let stopped: Promise<void> | undefined;
  return { url: local, stop: () => (stopped ??= stop()) };
}

function checkExposure(callers: Callers, { http }: Settings, { listen, demo }: HttpOptions): void {
  const isLocal = isLoopback(listen.name) && (!http.url || isLoopback(new URL(http.url).hostname));
  if (callers.none && !(demo && isLocal)) {
    throw new SettingsError(
      demo
        ? 'Beyond loopback, --demo needs a login too. Set PVE_HTTP_TOKEN'
        : 'serve never starts without a login. Set PVE_HTTP_TOKEN, or add a [callers.NAME] to the PVE_CONFIG file; docs/guides/serve-a-team.md shows how',
    );
  }
  if (http.oauth && !http.url && !isLocal)
    throw new SettingsError('PVE_OAUTH_ISSUER needs PVE_HTTP_URL, the address at which clients reach this server');
}

function warningsFor({ http, warnings }: Settings, listen: Host): string[] {
  const inTheClear = !http.tls && !isLoopback(listen.name) && !http.url?.startsWith('https:');
  const ours = [
    inTheClear && 'Tokens cross the network in the clear. Set PVE_HTTP_CERT and PVE_HTTP_KEY, or use a proxy with TLS.',
    http.token &&
      http.token.length < 20 &&
      'PVE_HTTP_TOKEN is short enough to guess. Make one with openssl rand -hex 32.',
  ];
  return [...warnings, ...ours.flatMap((warning) => warning || [])];
}

function newListener({ tls }: Settings['http'], { uploadMs, headerBytes }: Limits): Server {
  const options = { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: uploadMs, maxHeaderSize: headerBytes };
  if (!tls) return createPlainServer(options);
  try {
    if (tls.key.includes('ENCRYPTED')) throw new Error('the key has a passphrase. Remove it with openssl pkey');
    // OpenSSL takes a key of another type than the certificate's, and then fails every handshake.
    if (!new X509Certificate(tls.cert).checkPrivateKey(createPrivateKey(tls.key)))
      throw new Error("the key is not that of the file's first certificate");
    return createTlsServer({ ...options, ...tls });
  } catch (error) {
    throw new SettingsError(`PVE_HTTP_CERT and PVE_HTTP_KEY cannot be used together: ${messageOf(error)}`);
  }
}

async function bind(listener: Server, listen: Host): Promise<Host> {
  try {
    await once(listener.listen(listen.port, listen.name), 'listening');
  } catch (error) {
    const cause = systemCode(error) === 'EADDRINUSE' ? 'the port is in use' : messageOf(error);
    throw new Error(`cannot listen on ${formatHost(listen)}: ${cause}. Choose another with --listen.`);
  }
  return { name: listen.name, port: (listener.address() as AddressInfo).port };
}

function record(incoming: HttpRequest, router: Router, log: Log): void {
  const { request, response, refusal, caller, tool, outcome } = incoming;
  const path = router.routeOf(incoming);
  // nginx also uses 499 for a client that disconnected before the response.
  const status = response.headersSent ? response.statusCode : 499;
  router.metrics.request(path, status, refusal?.reason);
  if (!refusal && (path === '/healthz' || path === '/metrics')) return;
  // Every client with a session tries GET once, so that refusal is not worth a warning.
  log(refusal && refusal.reason !== 'bad_method' ? 'warn' : 'info', 'http', {
    from: incoming.from,
    caller,
    method: request.method,
    path,
    status,
    rpc: incoming.calls[0]?.method.slice(0, 40),
    tool,
    outcome,
    reason: refusal?.reason,
    message: refusal?.message,
    ms: Math.round(performance.now() - incoming.began),
  });
}
