import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import type { Simulator } from '../../../src/sim/index.ts';
import type { VirtualClock } from '../../support/virtual-clock.ts';
import type { Dice } from './dice.ts';

/** A close takes this long to be noticed, so that a request can race it. */
const CLOSE_TRAVELS_MS = 100;

/** One end of a connection in memory, with as much of a socket as Node's HTTP asks for. */
class End extends Duplex {
  peer!: End;

  constructor(private readonly clock: VirtualClock) {
    super({ allowHalfOpen: false });
  }

  override _read() {}

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error) => void) {
    if (this.peer.destroyed) return done(Object.assign(new Error('reset by peer'), { code: 'ECONNRESET' }));
    process.nextTick(() => {
      if (!this.peer.destroyed) this.peer.push(chunk);
      done();
    });
  }

  override _final(done: () => void) {
    done();
    this.destroy();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void) {
    if (!this.peer.destroyed) void this.clock.sleep(CLOSE_TRAVELS_MS).then(() => this.peer.push(null));
    done(error);
  }
}

const SOCKET_SETTERS = ['setTimeout', 'setNoDelay', 'setKeepAlive', 'ref', 'unref'];
for (const name of SOCKET_SETTERS)
  Object.assign(End.prototype, {
    [name]() {
      return this;
    },
  });

/**
 * Replaces all in this process that would differ between two runs: TLS sockets, whose order the kernel decides, and
 * random numbers. Both sides still speak HTTP.
 */
export function makeRepeatable(sim: Simulator, clock: VirtualClock, dice: Dice) {
  const connect = () => {
    const [near, far] = [new End(clock), new End(clock)];
    [near.peer, far.peer] = [far, near];
    sim.accept(far);
    process.nextTick(() => near.emit('secureConnect'));
    return Object.assign(near, { getPeerCertificate: () => ({ fingerprint256: sim.fingerprint }) });
  };
  const randomBytes = (length: number) => Buffer.from(Array.from({ length }, () => dice.between(0, 255)));
  Object.assign(tls, { connect });
  Object.assign(crypto, { randomBytes });
  syncBuiltinESMExports();
  Math.random = () => dice.fraction();
  // Nothing travels over a real socket, so time may jump whenever the process is idle.
  clock.held = () => Infinity;
}
