import type { Clock } from '../core/clock.ts';
import { messageOf } from '../core/errors.ts';
import { formatHost } from '../core/hosts.ts';
import type { Connection } from '../core/settings.ts';
import { ApiFailure, type HttpReply } from './errors.ts';
import { type HttpRequest, Transport } from './transport.ts';

/** A request that takes longer puts its host in doubt. If a probe takes as long again, the others are probed too. */
const DOUBT_MS = 1500;
const DOUBT_AGAIN_MS = 5000;
/** Proxmox holds back its answer to a request without a login for 3 s. */
const PROBE_MS = 5000;

/** Which host last took over, kept for the next process. */
export interface HostMemory {
  recall(): string | undefined;
  keep(host: string): void;
}

/** What a proxy in front of a dead node says. */
function isBadGateway({ status }: HttpReply): boolean {
  return status >= 502 && status <= 504;
}

/** The first sentence, which has the host and the cause. */
function troubleOf(error: unknown): string {
  return messageOf(error).replace(/\.( .*)?$/s, '');
}

/**
 * A cluster's hosts, of which one is in use. It is left only for one that answers a probe: a slow or failed request
 * proves little, since a healthy host also passes requests on to nodes that are dead.
 */
export class Hosts {
  readonly #transports: Transport[];
  /** Each gives up a request that waits on the host in use. */
  readonly #waiting = new Set<() => void>();
  #current?: Transport;
  #review?: Promise<void>;
  /** Why the last review found no host, as the end of a message. */
  #otherTroubles = '';

  constructor(
    { hosts, trust }: Connection,
    private readonly clock: Clock,
    private readonly memory?: HostMemory,
  ) {
    this.#transports = hosts.map((host) => new Transport(host, trust));
  }

  get current(): Transport {
    if (this.#current) return this.#current;
    const remembered = this.#transports.length > 1 ? this.memory?.recall() : undefined;
    this.#current = this.#transports.find(({ host }) => formatHost(host) === remembered) ?? this.#transports[0];
    if (!this.#current) throw new Error('a connection has at least one host');
    return this.#current;
  }

  /** Sends once. By the time that it fails, `current` is a host that answers, if any does. */
  async exchange(
    request: HttpRequest,
    limitMs: number,
    repeatable: boolean,
    onDeserted?: () => void,
  ): Promise<HttpReply> {
    const transport = this.current;
    if (this.#transports.length === 1)
      return this.clock.limit(limitMs, (expired) => transport.exchange(request, expired));
    const [deserted, over] = [new AbortController(), new AbortController()];
    const desert = (): void => {
      deserted.abort();
      onDeserted?.();
    };
    this.#waiting.add(desert);
    this.#watch(transport, request, over.signal).catch(() => {});
    let isSuspect = true;
    let failure: unknown;
    try {
      const reply = await this.clock.limit(limitMs, (expired) => {
        // A write that has left is waited for to the end, since only its reply can tell what became of it.
        const limits = { connecting: deserted.signal, replying: repeatable ? deserted.signal : undefined };
        expired.addEventListener('abort', () => {
          isSuspect = false;
        });
        return transport.exchange(request, expired, limits);
      });
      isSuspect = isBadGateway(reply);
      return reply;
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      over.abort();
      this.#waiting.delete(desert);
      if (isSuspect) await this.#reviewed(transport, request);
      if (failure instanceof ApiFailure && failure.code === 'unreachable') failure.message += this.#otherTroubles;
    }
  }

  close(): void {
    for (const transport of this.#transports) transport.close();
  }

  async #watch(transport: Transport, request: HttpRequest, over: AbortSignal): Promise<void> {
    for (let pause = DOUBT_MS; transport === this.current; pause = DOUBT_AGAIN_MS) {
      await this.clock.sleep(pause, over);
      await this.#reviewed(transport, request);
    }
  }

  /** Requests that doubt the host at the same time share one review. */
  async #reviewed(doubted: Transport, { headers }: HttpRequest): Promise<void> {
    if (doubted !== this.current) return;
    this.#review ??= this.#replaceIfDead(doubted, headers).finally(() => {
      this.#review = undefined;
    });
    await this.#review;
  }

  async #replaceIfDead(doubted: Transport, headers: HttpRequest['headers']): Promise<void> {
    const found = new AbortController();
    const probe = async (transport: Transport, limitMs: number): Promise<Transport> => {
      const request = { method: 'GET', target: '/api2/json/version', headers };
      const limits = { connecting: found.signal, replying: found.signal };
      const { status } = await this.clock.limit(limitMs, (expired) => transport.exchange(request, expired, limits));
      // A host that rejects the login may belong to another cluster.
      const mayReject = transport === doubted || !(headers.authorization ?? headers.cookie);
      if (status === 200 || (status === 401 && mayReject)) return transport;
      throw new Error(`${formatHost(transport.host)} ${status === 401 ? 'rejects the login' : `answers ${status}`}`);
    };
    const others = this.#transports.filter((transport) => transport !== doubted);
    const own = probe(doubted, DOUBT_MS + PROBE_MS);
    const inTime = await Promise.race([own, this.clock.sleep(DOUBT_MS, found.signal)]).catch(() => undefined);
    let troubles = '';
    // It stays in the race with its head start, so a slow network does not make us go round the hosts.
    const chosen =
      inTime ??
      (await Promise.any([own, ...others.map((transport) => probe(transport, PROBE_MS))]).catch(
        ({ errors }: AggregateError) => {
          troubles = ` No other host can take over: ${errors.slice(1).map(troubleOf).join('; ')}.`;
          return doubted;
        },
      ));
    found.abort();
    this.#otherTroubles = troubles;
    if (chosen === doubted) return;
    this.#current = chosen;
    this.memory?.keep(formatHost(chosen.host));
    for (const desert of this.#waiting) desert();
  }
}
