import type * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import { Failure } from '../core/errors.ts';
import type { Settings } from '../core/settings.ts';
import { Client } from '../pve/client.ts';
import type { ApiRequest, Params } from '../pve/request.ts';
import { type Effect, effectsOf } from './effects.ts';
import { Redactor } from './redaction.ts';

/** The cluster as one call sees it. Every request passes the guard. */
export interface Api {
  /** The user or token that Proxmox knows us as. */
  readonly login: string;
  get<T>(path: string, reply: z.ZodType<T>, params?: Params, withinMs?: number): Promise<T>;
  send(request: ApiRequest): Promise<unknown>;
  schemaFile(): Promise<string>;
}

export interface Pass {
  /** Plans and dry runs only `read`. To `observe` a job is also to collect a command's result. */
  may: 'read' | 'observe' | 'change';
  signal: AbortSignal;
}

export class Guard {
  readonly redactor = new Redactor();
  readonly #client: Client;

  constructor(
    private readonly settings: Settings,
    clock: Clock,
  ) {
    this.#client = new Client(settings.connection, clock, (secret) => this.redactor.add(secret));
  }

  /** Why policy refuses these effects, if it does. */
  objection(effects: readonly Effect[]): string | undefined {
    if (this.settings.policy.allowWrites || effects.every((effect) => effect === 'read')) return undefined;
    return 'this server is read-only. Its administrator can set PVE_ALLOW_WRITES=true.';
  }

  open({ may, signal }: Pass): Api {
    const send = async (request: ApiRequest, withinMs?: number): Promise<unknown> => {
      const effects = effectsOf(request);
      const repeatable = effects.every((effect) => effect === 'read');
      const allowed =
        repeatable || may === 'change' || (may === 'observe' && request.path.endsWith('/agent/exec-status'));
      const objection = this.objection(effects) ?? (allowed ? undefined : 'this call may only read.');
      if (objection) throw new Failure('denied', `${request.method} ${request.path} was not sent: ${objection}`);
      return this.#client.send(request, { repeatable, withinMs, signal });
    };
    return {
      login: this.settings.connection.credentials.id,
      send,
      schemaFile: () => this.#client.schemaFile(),
      async get(path, reply, params, withinMs) {
        const parsed = reply.safeParse(await send({ method: 'GET', path, params }, withinMs));
        if (parsed.success) return parsed.data;
        const [issue] = parsed.error.issues;
        throw new Failure(
          'failed',
          `Proxmox's answer to GET ${path} has an unexpected form (${issue?.path.join('.')}: ${issue?.message}).`,
        );
      },
    };
  }

  close(): void {
    this.#client.close();
  }
}
