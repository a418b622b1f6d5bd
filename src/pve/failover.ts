import type { Clock } from '../core/clock.ts';
import { messageOf } from '../core/errors.ts';
import { formatHost } from '../core/hosts.ts';
import { isRecord, parseJson } from '../core/json.ts';
import type { Connection } from '../core/settings/index.ts';
import { ApiFailure } from './errors.ts';
import { countedMembership, type Membership, memberRows, nodeRows, signOfCutOff, statedMembership } from './quorum.ts';
import { type HttpReply, isGatewayError, isMarkup } from './reply.ts';
import { type HttpRequest, Transport } from './transport.ts';

/** A host is probed when a request takes longer than this. If the probe takes as long, the others are probed too. */
const PROBE_AFTER_MS = 1500;
const PROBE_AGAIN_MS = 5000;
/** Proxmox holds back its answer to a request without a login for 3 s. */
const PROBE_MS = 5000;
/** How long a host may take to say whether it has quorum. */
const MEMBERSHIP_MS = 3000;
/** While a node is down, every list suggests lost quorum in the same way, so that is checked only this often. */
const SAME_SIGN_MS = 5000;

type Headers = HttpRequest['headers'];

/** Which host last took over, kept for the next process. */
export interface HostMemory {
  recall(): string | undefined;
  keep(host: string): void;
}

/** A reverse proxy answers with these statuses when the node behind it is down. */
function isBadGateway({ status }: HttpReply): boolean {
  return status >= 502 && status <= 504;
}

function isGateways(reply: HttpReply): boolean {
  return isGatewayError(reply) || isMarkup(reply.body);
}

function dataOf({ body }: HttpReply): unknown {
  const parsed = parseJson(body);
  return isRecord(parsed) ? parsed.data : undefined;
}

/** Keeps the error's first sentence, which has the host and the cause. */
function causeOf(error: unknown): string {
  return messageOf(error).replace(/\.( .*)?$/s, '');
}

/**
 * Holds a cluster's hosts, of which one is in use. It switches only to a host that answers a probe or has quorum when
 * the current one does not. A slow or failed request is not enough, since a healthy host also forwards requests to dead
 * nodes.
 */
export class Hosts {
  readonly #transports: Transport[];
  /** Each function aborts a request that waits on the current host. */
  readonly #waiting = new Set<() => void>();
  #current?: Transport;
  #review?: Promise<void>;
  /** Why the last probes found no other host. It is appended to error messages. */
  #otherHostErrors = '';
  /** The latest quorum check for each sign that the current host has lost quorum. */
  readonly #quorumChecks = new Map<string, { at: number; membership: Promise<Membership | undefined> }>();

  constructor(
    { hosts, trust, route }: Connection,
    private readonly clock: Clock,
    private readonly memory?: HostMemory,
  ) {
    this.#transports = hosts.map((host) => new Transport(host, trust, route));
  }

  get current(): Transport {
    if (this.#current) return this.#current;
    const remembered = this.#transports.length > 1 ? this.memory?.recall() : undefined;
    this.#current = this.#transports.find(({ host }) => formatHost(host) === remembered) ?? this.#transports[0];
    if (!this.#current) throw new Error('a connection has at least one host');
    return this.#current;
  }

  reconnect(): void {
    for (const transport of this.#transports) transport.reconnect();
  }

  /** Sends a request once. If it fails, `current` has been switched to a host that answers, if there is one. */
  async exchange(
    request: HttpRequest,
    limitMs: number,
    repeatable: boolean,
    onHostSwitched?: () => void,
  ): Promise<HttpReply> {
    const transport = this.current;
    if (this.#transports.length === 1)
      return this.clock.limit(limitMs, (expired) => transport.exchange(request, expired));
    const [switched, over] = [new AbortController(), new AbortController()];
    const abandon = (): void => {
      switched.abort();
      onHostSwitched?.();
    };
    this.#waiting.add(abandon);
    this.#watch(transport, request, over.signal).catch(() => {});
    let isSuspect = true;
    let failure: unknown;
    try {
      const reply = await this.clock.limit(limitMs, (expired) => {
        // A write that has been sent is never aborted, since only its reply tells whether it took effect.
        const limits = { connecting: switched.signal, replying: repeatable ? switched.signal : undefined };
        expired.addEventListener('abort', () => {
          isSuspect = false;
        });
        return transport.exchange(request, expired, limits);
      });
      isSuspect = isBadGateway(reply) || isGateways(reply);
      return reply;
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      over.abort();
      this.#waiting.delete(abandon);
      if (isSuspect) await this.#reviewed(transport, request);
      if (failure instanceof ApiFailure && failure.code === 'unreachable') failure.message += this.#otherHostErrors;
    }
  }

  /**
   * Checks whether a host has lost quorum, and returns its view of the cluster. Afterwards `current` is a host with
   * quorum, if there is one.
   */
  async seekQuorum(suspect: Transport, sign: string, headers: Headers): Promise<Membership | undefined> {
    if (suspect !== this.current) return undefined;
    const now = this.clock.now();
    const last = this.#quorumChecks.get(sign);
    if (last && now - last.at < SAME_SIGN_MS) return last.membership;
    const membership = this.#replaceIfCutOff(suspect, headers);
    this.#quorumChecks.set(sign, { at: now, membership });
    return membership;
  }

  close(): void {
    for (const transport of this.#transports) transport.close();
  }

  async #watch(transport: Transport, request: HttpRequest, over: AbortSignal): Promise<void> {
    for (let pause = PROBE_AFTER_MS; transport === this.current; pause = PROBE_AGAIN_MS) {
      await this.clock.sleep(pause, over);
      await this.#reviewed(transport, request);
    }
  }

  /** Concurrent requests share one round of probes. */
  async #reviewed(suspect: Transport, { headers }: HttpRequest): Promise<void> {
    if (suspect !== this.current) return;
    this.#review ??= this.#replaceIfDead(suspect, headers).finally(() => {
      this.#review = undefined;
    });
    await this.#review;
  }

  async #replaceIfDead(suspect: Transport, headers: Headers): Promise<void> {
    const found = new AbortController();
    let sign: string | undefined;
    const probe = async (transport: Transport, limitMs: number): Promise<Transport> => {
      // A request can also hang because its host is cut off from the node, which the list of nodes shows.
      const path = transport === suspect ? '/nodes' : '/version';
      const request = { method: 'GET', target: `/api2/json${path}`, headers };
      const limits = { connecting: found.signal, replying: found.signal };
      const reply = await this.clock.limit(limitMs, (expired) => transport.exchange(request, expired, limits));
      const { status } = reply;
      if (isGateways(reply)) throw new Error(`a gateway answers ${status} for ${formatHost(transport.host)}`);
      sign ??= signOfCutOff(path, dataOf(reply));
      // A host that rejects the login may belong to another cluster.
      const mayReject = transport === suspect || !(headers.authorization ?? headers.cookie);
      if (status === 200 || (status === 401 && mayReject)) return transport;
      throw new Error(`${formatHost(transport.host)} ${status === 401 ? 'rejects the login' : `answers ${status}`}`);
    };
    const others = this.#transports.filter((transport) => transport !== suspect);
    const own = probe(suspect, PROBE_AFTER_MS + PROBE_MS);
    const inTime = await Promise.race([own, this.clock.sleep(PROBE_AFTER_MS, found.signal)]).catch(() => undefined);
    let causes = '';
    // The current host's earlier probe can still win, so that a slow network does not cause constant switching.
    const chosen =
      inTime ??
      (await Promise.any([own, ...others.map((transport) => probe(transport, PROBE_MS))]).catch(
        ({ errors }: AggregateError) => {
          causes = ` No other host can take over: ${errors.slice(1).map(causeOf).join('; ')}.`;
          return suspect;
        },
      ));
    found.abort();
    this.#otherHostErrors = causes;
    if (chosen !== suspect) this.#use(chosen);
    else if (sign) await this.seekQuorum(suspect, sign, headers);
  }

  async #replaceIfCutOff(suspect: Transport, headers: Headers): Promise<Membership | undefined> {
    const found = new AbortController();
    const own = await this.#readMembership(suspect, headers, found.signal).catch(() => undefined);
    if (!own || own.quorate) return own;
    const ifQuorate = async (transport: Transport): Promise<Transport> => {
      if ((await this.#readMembership(transport, headers, found.signal)).quorate) return transport;
      throw new Error('no quorum');
    };
    const others = this.#transports.filter((transport) => transport !== suspect);
    const chosen = await Promise.any(others.map(ifQuorate)).catch(() => undefined);
    found.abort();
    if (chosen && suspect === this.current) this.#use(chosen);
    return own;
  }

  async #readMembership(transport: Transport, headers: Headers, needless: AbortSignal): Promise<Membership> {
    const get = (path: string): Promise<HttpReply> => {
      needless.throwIfAborted();
      const request = { method: 'GET', target: `/api2/json${path}`, headers };
      const limits = { connecting: needless, replying: needless };
      return this.clock.limit(MEMBERSHIP_MS, (expired) => transport.exchange(request, expired, limits));
    };
    const status = await get('/cluster/status');
    return status.status === 403
      ? countedMembership(nodeRows.parse(dataOf(await get('/nodes'))))
      : statedMembership(memberRows.parse(dataOf(status)));
  }

  #use(chosen: Transport): void {
    this.#current = chosen;
    this.#quorumChecks.clear();
    this.memory?.keep(formatHost(chosen.host));
    for (const abandon of this.#waiting) abandon();
  }
}
