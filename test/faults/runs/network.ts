import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import tls from 'node:tls';
import type { SshStandIn } from '../../../src/core/settings/index.ts';
import type { Simulator } from '../../../src/sim/index.ts';
import { type MemorySocket, socketPair } from '../../support/socket-pair.ts';
import type { VirtualClock } from '../../support/virtual-clock.ts';
import type { Random } from './random.ts';

/** A close takes this long to be noticed, so that a request can race it. */
const CLOSE_TRAVELS_MS = 100;

/** The connections between the server and the simulator's hosts. Both sides still speak HTTP. */
export class Network {
  readonly #open = new Map<MemorySocket, string>();
  readonly #outages = new Map<string, 'refuses' | 'silent'>();
  /** A server that was killed can send nothing. */
  #isUnplugged = false;

  constructor(
    private readonly sim: Simulator,
    private readonly clock: VirtualClock,
    /** The node behind each port. */
    readonly hosts: ReadonlyMap<number, string>,
  ) {}

  get hasSeveralHosts() {
    return this.hosts.size > 1;
  }

  connect(port: number) {
    const node = this.hosts.get(port);
    if (!node) throw new Error(`no host has the port ${port}`);
    const [near, far] = socketPair(() => this.clock.sleep(CLOSE_TRAVELS_MS));
    const outage = this.#isUnplugged ? 'refuses' : this.#outages.get(node);
    if (outage === 'refuses') near.destroy(Object.assign(new Error('refused'), { code: 'ECONNREFUSED' }));
    if (!outage) {
      this.#open.set(near, node);
      near.once('close', () => this.#open.delete(near));
      this.sim.accept(far, node);
      process.nextTick(() => near.emit('secureConnect'));
    }
    return Object.assign(near, { getPeerCertificate: () => ({ fingerprint256: this.sim.fingerprint }) });
  }

  /** SSH goes to the node itself, and so shares its outages. */
  readonly ssh: SshStandIn = async (call) =>
    this.#isUnplugged || this.#outages.has(call.node) ? 'unreachable' : this.sim.ssh.run(call);

  /** A host that refuses closes its connections. A silent one leaves them hanging. */
  cut(node: string, how: 'refuses' | 'silent') {
    this.#outages.set(node, how);
    for (const [near, host] of this.#open) {
      if (host !== node) continue;
      if (how === 'refuses') near.peer.destroy();
      else [near.isSilent, near.peer.isSilent] = [true, true];
    }
  }

  restore(node: string) {
    this.#outages.delete(node);
    for (const [near, host] of this.#open) if (host === node && near.isSilent) near.peer.destroy();
  }

  setUnplugged(isUnplugged: boolean) {
    this.#isUnplugged = isUnplugged;
    if (isUnplugged) for (const near of this.#open.keys()) near.peer.destroy();
  }
}

/**
 * Replaces all in this process that would differ between two runs: TLS sockets, whose order the kernel decides, and
 * random numbers.
 */
export function makeRepeatable(network: Network, clock: VirtualClock, random: Random) {
  const connect = ({ port }: { port: number }) => network.connect(port);
  const randomBytes = (length: number) => Buffer.from(Array.from({ length }, () => random.between(0, 255)));
  Object.assign(tls, { connect });
  Object.assign(crypto, { randomBytes });
  syncBuiltinESMExports();
  Math.random = () => random.fraction();
  // Nothing travels over a real socket, so time may jump whenever the process is idle.
  clock.held = () => Infinity;
}
