import type { Agent } from 'node:https';
import { createWebSocketStream, WebSocket } from 'ws';
import type { Clock } from '../core/clock.ts';
import { Failure, messageOf } from '../core/errors.ts';
import type { Chord } from './console/keys.ts';
import type { Picture } from './console/picture.ts';
import { RfbClient } from './console/rfb.ts';
import { ApiFailure } from './errors.ts';

/** Proxmox sends frames of at most 128 KiB. This limit only protects against a faulty peer. */
const MAX_FRAME_BYTES = 16 * 1024 * 1024;

export interface VmConsole {
  /** The id of Proxmox's task that serves it. */
  task?: string;
  press(chord: Chord): void;
  capture(): Promise<Picture>;
  close(): void;
}

export interface ConsoleSetting {
  url: string;
  headers: Record<string, string>;
  agent: Agent;
  password: string;
  clock: Clock;
  timeoutMs: number;
}

/** Logs in to a VM's VNC server through Proxmox's websocket. */
export async function connectConsole({
  url,
  headers,
  agent,
  password,
  clock,
  timeoutMs,
}: ConsoleSetting): Promise<VmConsole> {
  const socket = new WebSocket(url, 'binary', {
    agent,
    headers,
    perMessageDeflate: false,
    maxPayload: MAX_FRAME_BYTES,
  });
  const stream = createWebSocketStream(socket);
  // An error surfaces at the next read.
  stream.on('error', () => {});
  const rfb = new RfbClient(stream, (bytes) => stream.write(bytes));

  const bounded = <T>(exchange: () => Promise<T>): Promise<T> =>
    clock.limit(timeoutMs, async (expired) => {
      expired.addEventListener('abort', () => stream.destroy(new Error('it did not answer in time')));
      try {
        return await exchange();
      } catch (error) {
        stream.destroy();
        // A proxy's refusal or an untrusted certificate has its own remedy.
        if (error instanceof ApiFailure) throw new Failure(error.code, `the VM's console failed: ${error.message}`);
        const advice = /Unexpected server response/.test(messageOf(error))
          ? 'That answer may be from a gateway in front of Proxmox, which must pass websockets and accept PVE_HEADERS.'
          : 'Check that the VM runs, and try again.';
        throw new Failure('unreachable', `the VM's console failed: ${messageOf(error)}. ${advice}`);
      }
    });

  await bounded(() => rfb.logIn(password));
  return {
    press(chord) {
      for (const keysym of chord) rfb.key(keysym, true);
      for (const keysym of chord.toReversed()) rfb.key(keysym, false);
    },
    capture: () => bounded(() => rfb.capture()),
    close: () => void stream.destroy(),
  };
}
