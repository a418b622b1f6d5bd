import * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import type { Credentials } from '../core/settings/index.ts';
import { ApiFailure } from './errors.ts';
import type { ApiRequest } from './request.ts';
import { flag, maybe } from './values.ts';

type Headers = Record<string, string>;

export interface Login {
  headers(): Promise<Headers>;
  /** Call this when Proxmox has refused the headers. Returns true if a new login may succeed. */
  discard(headers: Headers): boolean;
}

/** Tickets last two hours. */
const RENEW_AFTER_MS = 60 * 60 * 1000;

const ticketReply = z.object({ ticket: z.string(), CSRFPreventionToken: z.string().default(''), NeedTFA: maybe(flag) });

interface Dependencies {
  clock: Clock;
  sendAnonymously(request: ApiRequest): Promise<unknown>;
  onSecret(secret: string, passing?: boolean): void;
}

export function createLogin({ kind, id, secret }: Credentials, dependencies: Dependencies): Login {
  dependencies.onSecret(secret);
  if (kind === 'password') return ticketLogin(id, secret, dependencies);
  const headers = { authorization: `PVEAPIToken=${id}=${secret}` };
  return { headers: () => Promise.resolve(headers), discard: () => false };
}

function ticketLogin(username: string, password: string, dependencies: Dependencies): Login {
  const { clock } = dependencies;
  let current: { headers: Headers; issued: number } | undefined;
  let pending: Promise<Headers> | undefined;

  async function logIn(): Promise<Headers> {
    const reply = await dependencies.sendAnonymously({
      method: 'POST',
      path: '/access/ticket',
      params: { username, password },
    });
    const { data } = ticketReply.safeParse(reply);
    if (!data || data.NeedTFA) {
      const why = data ? 'needs a second factor, which a server cannot give' : 'got no ticket';
      throw new ApiFailure('forbidden', `${username} ${why}. Use an API token (PVE_TOKEN_ID).`, 'refused');
    }
    dependencies.onSecret(data.ticket, true);
    dependencies.onSecret(data.CSRFPreventionToken, true);
    const headers = {
      cookie: `PVEAuthCookie=${encodeURIComponent(data.ticket)}`,
      csrfpreventiontoken: data.CSRFPreventionToken,
    };
    current = { headers, issued: clock.now() };
    return headers;
  }

  return {
    headers() {
      if (current && clock.now() - current.issued < RENEW_AFTER_MS) return Promise.resolve(current.headers);
      pending ??= logIn().finally(() => {
        pending = undefined;
      });
      return pending;
    },
    discard(headers) {
      if (current?.headers === headers) current = undefined;
      return true;
    },
  };
}
