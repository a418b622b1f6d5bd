import * as z from 'zod';
import { Failure } from '../core/errors.ts';
import type { Client } from '../pve/client.ts';
import type { VmConsole } from '../pve/console-connection.ts';
import { type ApiRequest, type GuestAddress, guestPath } from '../pve/request.ts';
import { maybe, numeric, text } from '../pve/values.ts';

const proxy = z.object({ port: numeric, ticket: text, password: maybe(text) });

export function consoleRequest(guest: GuestAddress): ApiRequest {
  return { method: 'POST', path: guestPath(guest, '/vncproxy'), params: { websocket: true } };
}

/** Follows the reply to `consoleRequest`, whose ticket and password go no further than here. */
export function enterConsole(client: Client, guest: GuestAddress, reply: unknown): Promise<VmConsole> {
  const { data } = proxy.safeParse(reply);
  if (!data) throw new Failure('failed', 'Proxmox gave no ticket for the console.');
  const { port, ticket, password = ticket } = data;
  return client.openConsole(
    { method: 'GET', path: guestPath(guest, '/vncwebsocket'), params: { port, vncticket: ticket } },
    password,
  );
}
