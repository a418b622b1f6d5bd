import type { OutgoingHttpHeaders } from 'node:http';
import type { Settings } from '../../core/settings/index.ts';
import type { CallObserver } from '../../service/dispatcher.ts';
import type { Reply } from '../../service/reply.ts';
import type { Service } from '../../service/service.ts';
import { createServer } from '../server.ts';
import { Bodies } from './body.ts';
import type { Caller, Callers } from './callers.ts';
import { Endpoint, requestsIn } from './endpoint.ts';
import { Issuer } from './issuer.ts';
import type { Limits } from './limits.ts';
import { Metrics } from './metrics.ts';
import { checkHost, checkOrigin, preflight } from './origins.ts';
import { Refusal } from './refusal.ts';
import type { HttpRequest } from './request.ts';
import type { Sessions } from './sessions.ts';

const METADATA = '/.well-known/oauth-protected-resource';

/** GET offers no stream, since the server sends no unsolicited messages. */
const METHODS = new Map([
  ['/mcp', ['POST', 'DELETE']],
  ['/healthz', ['GET', 'HEAD']],
  ['/metrics', ['GET']],
  [METADATA, ['GET']],
]);

/** The caller for all requests to a demo on loopback. */
const ANYONE: Caller = { name: 'demo' };

export interface RouterSetting {
  service: Service;
  http: Settings['http'];
  callers: Callers;
  sessions: Sessions;
  limits: Limits;
  /** The URL of `/mcp`, as clients reach it. */
  url: URL;
  hostNames: string[];
}

/** Routes each request, and checks that its sender may use the path. */
export class Router {
  readonly metrics = new Metrics();
  stopping = false;
  readonly #bodies: Bodies;
  readonly #endpoint: Endpoint;
  readonly #issuer?: Issuer;

  constructor(private readonly setting: RouterSetting) {
    const { oauth } = setting.http;
    this.#issuer = oauth && new Issuer(oauth, oauth.audience ?? setting.url.href);
    this.#bodies = new Bodies(setting.limits);
    this.#endpoint = new Endpoint(setting.sessions, setting.limits);
  }

  /** One of a few fixed names, so that a client's text reaches neither the log nor the metrics. */
  routeOf({ path }: HttpRequest): string {
    const route = path.startsWith(`${METADATA}/`) ? METADATA : path.replace(/\/$/, '');
    if (METHODS.has(route)) return route;
    return route === this.setting.url.pathname ? '/mcp' : 'other';
  }

  /** Throws a `Refusal` if the request is rejected. */
  async answer(incoming: HttpRequest): Promise<Response> {
    const { http, url, hostNames, sessions } = this.setting;
    const { request, response } = incoming;
    const route = this.routeOf(incoming);
    // Health checks may use any host name, and their response reveals nothing.
    if (route !== '/healthz') checkHost(request, hostNames);
    for (const [name, value] of Object.entries(checkOrigin(request, [url.origin, ...http.origins])))
      response.setHeader(name, value);
    const methods = METHODS.get(route);
    if (!methods || (route === METADATA && !http.oauth))
      throw new Refusal('unknown_path', `There is nothing here. MCP is served at ${url.href}.`);
    if (request.method === 'OPTIONS') return preflight(request);

    const caller = route === '/mcp' || route === '/metrics' ? await this.#identify(incoming) : undefined;
    if (!methods.includes(request.method ?? ''))
      throw new Refusal('bad_method', `${route} takes ${methods.join(' and ')}.`, { allow: methods.join(', ') });
    if (caller && request.method === 'POST') return this.#post(incoming, caller);
    this.#refuseIfStopping();
    if (caller && request.method === 'DELETE') {
      this.#endpoint.endSession(incoming.web, caller.name);
      return new Response(null);
    }
    if (route === '/metrics') {
      const text = this.metrics.text({ calls: this.#endpoint.callsInFlight, sessions: sessions.size });
      return new Response(text, { headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' } });
    }
    return Response.json(route === METADATA ? this.#resourceMetadata() : { status: 'ok' });
  }

  async #identify(incoming: HttpRequest): Promise<Caller> {
    const { callers } = this.setting;
    try {
      const caller = callers.none
        ? ANYONE
        : await callers.identify(incoming.request.headers.authorization, this.#issuer);
      incoming.caller = caller.name;
      return caller;
    } catch (error) {
      if (!(error instanceof Refusal) || error.status !== 401) throw error;
      throw new Refusal(error.reason, error.message, this.#challenge(error));
    }
  }

  async #post(incoming: HttpRequest, { name, rights }: Caller): Promise<Response> {
    const body = await this.#bodies.read(incoming.request, incoming.response);
    incoming.calls = requestsIn(body).map(({ id, method }) => ({ id, method }));
    // Answers and cancellations are still accepted, because they end the calls that shutdown is waiting for.
    if (incoming.calls.length > 0) this.#refuseIfStopping();
    const newServer = () => createServer(this.setting.service.dispatcher(name, rights, this.#meter(incoming)));
    return this.#endpoint.post({ caller: name, request: incoming.web, body, newServer });
  }

  #meter(incoming: HttpRequest): CallObserver {
    return (tool, signal) => {
      const began = performance.now();
      incoming.tool = tool;
      return (reply) => {
        incoming.outcome = signal.aborted ? 'cancelled' : outcomeOf(reply);
        this.metrics.call(tool, incoming.outcome, (performance.now() - began) / 1000);
      };
    };
  }

  #refuseIfStopping(): void {
    if (this.stopping) throw new Refusal('stopping', 'The server is stopping. Nothing was done: call again.');
  }

  #challenge({ reason }: Refusal): OutgoingHttpHeaders {
    const { http, url } = this.setting;
    const parameters = {
      realm: 'pve-mcp',
      error: reason === 'bad_token' && 'invalid_token',
      resource_metadata: http.oauth && `${url.origin}${METADATA}${url.pathname}`,
      scope: http.oauth?.scopes?.join(' '),
    };
    const given = Object.entries(parameters).flatMap(([name, value]) => (value ? `${name}="${value}"` : []));
    return { 'www-authenticate': `Bearer ${given.join(', ')}` };
  }

  #resourceMetadata(): object {
    const { http, url } = this.setting;
    return {
      resource: url.href,
      resource_name: 'Proxmox VE',
      authorization_servers: [http.oauth?.issuer],
      scopes_supported: http.oauth?.scopes,
      bearer_methods_supported: ['header'],
    };
  }
}

function outcomeOf({ result, askPerson, failure }: Reply): string {
  if (askPerson) return 'needs_confirmation';
  if (result) return typeof result.status === 'string' ? result.status : 'done';
  return failure?.code ?? 'failed';
}
