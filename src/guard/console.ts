import { Failure } from '../core/errors.ts';
import { vncProxyReply, vncSocketRequest } from '../pve/api/console.ts';
import type { Client } from '../pve/client.ts';
import type { VmConsole } from '../pve/console-connection.ts';
import type { GuestAddress } from '../pve/request.ts';

/** Opens the console with the reply to `vncProxyRequest`. Its ticket and password never leave this function. */
export async function enterConsole(client: Client, guest: GuestAddress, reply: unknown): Promise<VmConsole> {
  const { data } = vncProxyReply.safeParse(reply);
  if (!data) throw new Failure('failed', 'Proxmox gave no ticket for the console.');
  const { port, ticket, password = ticket, upid } = data;
  return { ...(await client.openConsole(vncSocketRequest(guest, { port, vncticket: ticket }), password)), task: upid };
}
