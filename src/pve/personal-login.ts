import * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import { Failure } from '../core/errors.ts';
import type { Host } from '../core/hosts.ts';
import { parseJson } from '../core/json.ts';
import type { Trust } from '../core/settings/index.ts';
import type { Route } from '../core/settings/route.ts';
import { failureOf, gatewayFailure } from './errors.ts';
import { isGatewayError } from './reply.ts';
import { Transport } from './transport.ts';
import { flag, maybe } from './values.ts';

const PATH = '/access/ticket';
const TIMEOUT_MS = 35_000;

const ticketReply = z.object({ data: z.object({ ticket: z.string(), NeedTFA: maybe(flag) }) });

export interface Administrator {
  username: string;
  password: string;
  /** Asks for a TOTP code or a recovery key. It is called only if the account has a second factor. */
  secondFactor(): Promise<string>;
}

/** Proxmox wants the kind of factor before its value. Recovery keys are groups of hex digits joined by hyphens. */
function factorResponse(typed: string): string {
  const value = typed.replace(/\s/g, '');
  return `${/^\w{4}(-\w{4}){3}$/.test(value) ? 'recovery' : 'totp'}:${value}`;
}

/** Logs a person in, and gives the ticket. Nothing is sent twice: a code works once, and wrong ones lock the account. */
export async function personalTicket(
  { host, trust, route }: { host: Host; trust: Trust; route?: Route },
  person: Administrator,
  clock: Clock,
): Promise<string> {
  const { username } = person;
  async function post(params: object, ifRejected: string): Promise<z.infer<typeof ticketReply>['data']> {
    const transport = new Transport(host, trust, route);
    const request = {
      method: 'POST',
      target: `/api2/json${PATH}`,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ username, ...params }),
    };
    const reply = await clock
      .limit(TIMEOUT_MS, (expired) => transport.exchange(request, expired))
      .finally(() => transport.close());
    if (reply.status === 401 && !isGatewayError(reply)) throw new Failure('forbidden', ifRejected);
    if (reply.status !== 200) throw failureOf(reply, PATH, username);
    const { data } = ticketReply.safeParse(parseJson(reply.body));
    if (data) return data.data;
    throw gatewayFailure(reply);
  }

  const first = await post(
    { password: person.password },
    `Proxmox rejected the login of ${username}. Check the password, and the realm after the @: pam for Linux accounts, pve for Proxmox's own.`,
  );
  if (!first.NeedTFA) return first.ticket;
  const second = await post(
    { 'tfa-challenge': first.ticket, password: factorResponse(await person.secondFactor()) },
    `Proxmox rejected the second factor of ${username}. Give a fresh TOTP code or a recovery key. With only a security key, use: pve-mcp setup --pveum`,
  );
  return second.ticket;
}
