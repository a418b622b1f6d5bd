import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { createWebSocketStream, WebSocketServer } from 'ws';
import type { ConsoleGrant } from '../model/console-grant.ts';
import { serveVnc } from './vnc-server.ts';

const MAX_FRAME_BYTES = 128 * 1024;

const upgrader = new WebSocketServer({
  noServer: true,
  maxPayload: MAX_FRAME_BYTES,
  handleProtocols: (offered) => offered.has('binary') && 'binary',
});

/** Completes the upgrade. As on Proxmox, the only sign of a stopped VM is that the connection closes. */
export function attachConsole(grant: ConsoleGrant, incoming: IncomingMessage, socket: Duplex, head: Buffer): void {
  const { guest, password, terminal } = grant;
  grant.used = true;
  upgrader.handleUpgrade(incoming, socket, head, (websocket) => {
    const connection = createWebSocketStream(websocket).on('error', () => {});
    if (terminal)
      websocket.on(
        'close',
        terminal.attach(() => connection.destroy()),
      );
    if (guest.state === 'stopped') connection.destroy();
    else if (guest.vnc) guest.vnc(connection, password);
    else serveVnc(guest, password, connection, terminal, grant.now);
  });
}
