import { Duplex } from 'node:stream';

/** One end of a connection in memory, with as much of a socket as Node's HTTP asks for. */
export class MemorySocket extends Duplex {
  peer!: MemorySocket;
  isSilent = false;

  constructor(private readonly closeTravels: () => Promise<void>) {
    super({ allowHalfOpen: false });
  }

  override _read() {}

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error) => void) {
    if (this.peer.destroyed) return done(Object.assign(new Error('reset by peer'), { code: 'ECONNRESET' }));
    process.nextTick(() => {
      if (!this.peer.destroyed && !this.isSilent) this.peer.push(chunk);
      done();
    });
  }

  override _final(done: () => void) {
    done();
    this.destroy();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void) {
    if (!this.peer.destroyed) void this.closeTravels().then(() => this.peer.push(null));
    done(error);
  }
}

const SOCKET_SETTERS = ['setTimeout', 'setNoDelay', 'setKeepAlive', 'ref', 'unref'];
for (const name of SOCKET_SETTERS)
  Object.assign(MemorySocket.prototype, {
    [name]() {
      return this;
    },
  });

/** One end notices that the other has closed when `closeTravels` resolves. */
export function socketPair(closeTravels: () => Promise<void>) {
  const [near, far] = [new MemorySocket(closeTravels), new MemorySocket(closeTravels)];
  [near.peer, far.peer] = [far, near];
  return [near, far] as const;
}
