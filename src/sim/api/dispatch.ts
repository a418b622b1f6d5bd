import type { IncomingHttpHeaders } from 'node:http';
import { percentDecode } from '../common/decode.ts';
import { fail, PveError, rejectParams } from '../common/errors.ts';
import type { SimRequest } from '../http/faults.ts';
import { Caller } from '../model/access.ts';
import { type Cluster, ENTRY_NODE } from '../model/cluster.ts';
import { parseParams } from './params.ts';
import { Page, type Route } from './route.ts';

const UNAUTHORIZED_DELAY_MS = 3000;
/** Writes that work without quorum, because they do not touch the cluster's file system. */
const WITHOUT_QUORUM = /^\/access\/ticket$|\/agent\/|\/vncproxy$|\/tasks\//;

type PathValues = Record<string, string>;

/** Takes a request through Proxmox's steps in Proxmox's order: login, route, privilege, node, parameters, handler. */
export class Dispatcher {
  private readonly cluster: Cluster;
  private readonly routes: { route: Route; pattern: RegExp }[];

  constructor(cluster: Cluster, routes: readonly Route[]) {
    this.cluster = cluster;
    this.routes = routes
      .filter(({ versions }) => versions.includes(cluster.version))
      .map((route) => ({ route, pattern: patternOf(route.path) }));
  }

  async answer(request: SimRequest, headers: IncomingHttpHeaders): Promise<object> {
    try {
      const result = await this.handle(request, headers);
      return result instanceof Page ? result : { data: result ?? null };
    } catch (error) {
      if (error instanceof PveError && error.status === 401) await this.cluster.sleep(UNAUTHORIZED_DELAY_MS);
      throw error;
    }
  }

  /** Checks an upload's login and privilege, which need only its path. */
  admit({ method, path }: SimRequest, headers: IncomingHttpHeaders): void {
    const caller = new Caller(this.cluster.access, this.authenticate(method, headers));
    const match = this.routes.find(({ route, pattern }) => route.method === method && pattern.test(path));
    if (match) this.authorize(match.route, caller, { ...match.pattern.exec(path)?.groups });
  }

  private handle(request: SimRequest, headers: IncomingHttpHeaders): unknown {
    const { cluster } = this;
    const { method, path, host = ENTRY_NODE } = request;
    const match = this.routes.find(({ route, pattern }) => route.method === method && pattern.test(path));
    if (match?.route.permission !== 'world') request.principal = this.authenticate(method, headers);
    if (!match) throw new PveError(`Method '${method} ${path}' not implemented`, 501);

    const { route, pattern } = match;
    const groups = Object.entries(pattern.exec(path)?.groups ?? {});
    const values: PathValues = Object.fromEntries(groups.map(([name, value]) => [name.replaceAll('$', '-'), value]));
    for (const [name, value] of Object.entries(values)) {
      const given = request.params[name] ?? value;
      if (given !== value && given !== Number(value)) {
        rejectParams({ [name]: 'duplicate parameter (already defined in URI) with conflicting values!' });
      }
    }
    const caller = new Caller(cluster.access, request.principal ?? '');
    this.authorize(route, caller, { ...request.params, ...values });
    if (values.node) this.reach(host, values.node);
    const params = parseParams(route.params, { ...request.params, ...values }, cluster.version);
    const node = values.node ?? host;
    if (method !== 'GET' && !WITHOUT_QUORUM.test(path) && cluster.partition.isInMinority(node))
      fail('cluster not ready - no quorum?');
    return route.handle({ cluster, caller, params, node, host, vmid: Number(values.vmid ?? 0), file: request.file });
  }

  private authenticate(method: string, headers: IncomingHttpHeaders): string {
    const { access, tickets } = this.cluster;
    const credential = (name: string, header = '') => {
      const value = new RegExp(`(?:^|\\s)${name}[= ]([^;]*)`).exec(header)?.[1];
      return value && percentDecode(value);
    };
    const ticket = credential('PVEAuthCookie', headers.cookie) ?? credential('PVEAuthCookie', headers.authorization);
    if (ticket) {
      const user = tickets.userOf(ticket) ?? unauthorized('Authentication failed!');
      if (method !== 'GET' && !tickets.isCsrfToken(String(headers.csrfpreventiontoken), user)) {
        unauthorized('Permission denied - invalid csrf token');
      }
      return user;
    }
    const token = credential('PVEAPIToken', headers.authorization) ?? unauthorized('No ticket');
    const [, tokenId = '', secret] = /^(.*)=(.*)$/.exec(token) ?? [];
    const valid =
      secret && access.tokens.get(tokenId)?.secret === secret && access.isActive(tokenId, this.cluster.now());
    return valid ? tokenId : unauthorized('Authentication failed!');
  }

  private authorize({ permission }: Route, caller: Caller, values: Record<string, unknown>): void {
    if (typeof permission === 'string' || 'check' in permission) return;
    const path = permission.path.replace(/\{(\w+)\}/g, (_, name: string) =>
      typeof values[name] === 'string' ? values[name] : '',
    );
    caller.need(path, ...((this.cluster.version === 8 && permission.anyOfIn8) || permission.anyOf));
  }

  private reach(host: string, name: string): void {
    const node = this.cluster.nodes.get(name);
    if (!node) {
      fail(`hostname lookup '${name}' failed - failed to get address info for: ${name}: Name or service not known`);
    }
    if (!this.cluster.partition.sees(host, name)) throw new PveError('No route to host', 595, { body: 'empty' });
  }
}

/** A volume's name and an ipset's entry are the path parameters that may hold slashes. */
function patternOf(path: string): RegExp {
  // A group's name cannot hold a hyphen.
  const group = (_: string, name: string): string => `(?<${name.replaceAll('-', '$')}>[^/]+)`;
  return new RegExp(`^${path.replace(/\{(volume|cidr)\}/, '(?<$1>.+)').replace(/\{([\w-]+)\}/g, group)}$`);
}

function unauthorized(reason: string): never {
  throw new PveError(reason, 401, { body: 'empty' });
}
