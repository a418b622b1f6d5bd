import * as z from 'zod';
import { type ApiRequest, type GuestAddress, guestPath } from '../request.ts';
import { maybe, numeric, text } from '../values.ts';

export const vncProxyReply = z.object({ port: numeric, ticket: text, password: maybe(text), upid: maybe(text) });

export function vncProxyRequest(guest: GuestAddress): ApiRequest {
  return { method: 'POST', path: guestPath(guest, '/vncproxy'), params: { websocket: true } };
}

export function vncSocketRequest(guest: GuestAddress, params: { port: number; vncticket: string }): ApiRequest {
  return { method: 'GET', path: guestPath(guest, '/vncwebsocket'), params };
}

/** `key` has QEMU's name for it, such as `ret`. */
export function sendKeyRequest(guest: GuestAddress, key: string): ApiRequest {
  return { method: 'PUT', path: guestPath(guest, '/sendkey'), params: { key } };
}

/** This is not in agent.ts, since the guard uses it and is loaded at start-up. */
export function execStatusRequest(guest: GuestAddress, params: { pid: number }): ApiRequest {
  return { method: 'GET', path: guestPath(guest, '/agent/exec-status'), params };
}
