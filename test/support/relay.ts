import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** Another host for a simulated cluster: a loopback relay that can die, or stop answering with its connections open. */
export async function startRelay(sim: { port: number }) {
  const sockets = new Set<Socket>();
  const unanswered = new Set<Socket>();
  let isSilent = false;
  let lag: (() => Promise<void>) | undefined;
  const server = createServer((client) => {
    host.connections++;
    const upstream = connect(sim.port, '127.0.0.1');
    sockets.add(client);
    client.setNoDelay(true).on('data', async (bytes) => {
      if (isSilent || lag) unanswered.add(client);
      if (isSilent) return;
      if (lag) await lag();
      unanswered.delete(client);
      upstream.write(bytes);
    });
    upstream.setNoDelay(true).on('data', (bytes) => (isSilent ? unanswered.add(client) : client.write(bytes)));
    upstream.on('error', () => {}).on('close', () => isSilent || client.end());
    client.on('error', () => {});
    client.on('close', () => {
      upstream.destroy();
      sockets.delete(client);
      unanswered.delete(client);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    connections: 0,
    /** Counts the requests that will get no answer, for the virtual clock. */
    held: () => unanswered.size,
    silent() {
      isSilent = true;
    },
    /** Delays everything that is sent to the relay until `pause` ends. */
    slow(pause: () => Promise<void>) {
      lag = pause;
    },
    refusing() {
      server.close();
      for (const socket of sockets) socket.resetAndDestroy();
    },
  };
  onTestFinished(() => host.refusing());
  return host;
}
