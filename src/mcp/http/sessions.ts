import { randomUUID } from 'node:crypto';
import type { InitializeRequestParams } from '@modelcontextprotocol/server';
import * as z from 'zod';
import { digestOf, parseJson } from '../../core/json.ts';
import { type StateFolder, unlessUnusable } from '../../core/state-folder.ts';
import type { Limits } from './limits.ts';
import { Refusal } from './refusal.ts';

const FOLDER = 'sessions';
const TOUCH_EVERY_MS = 60_000;

const record = z.object({
  format: z.literal(1),
  caller: z.string(),
  /** The parameters of `initialize`, as JSON. */
  opening: z.string(),
});

interface Session extends z.infer<typeof record> {
  touched: number;
  /** False while the state folder cannot be written. The session then exists only in this process. */
  saved: boolean;
}

/**
 * The sessions of clients that open with `initialize`. A session is only what its client said then, kept in the state
 * folder, so a restarted process or another replica can go on with it.
 */
export class Sessions {
  /** The sessions that this process has served, by file name, least recently used first. */
  readonly #known = new Map<string, Session>();

  constructor(
    private readonly state: StateFolder,
    private readonly limits: Limits,
  ) {}

  get size(): number {
    return this.#known.size;
  }

  /** Returns the new session's id. */
  open(
    caller: string,
    { protocolVersion, capabilities, clientInfo: { name, version } }: InitializeRequestParams,
  ): string {
    const { openingBytes, sessions, sessionsPerCaller } = this.limits;
    const opening = JSON.stringify({ protocolVersion, capabilities, clientInfo: { name, version } });
    if (Buffer.byteLength(opening) > openingBytes)
      throw new Refusal('too_large', `The client's name and capabilities are over the limit of ${openingBytes} bytes.`);
    const all = [...this.#known.keys()];
    const own = all.filter((file) => this.#known.get(file)?.caller === caller);
    if (own.length >= sessionsPerCaller)
      this.#makeRoom(own, `You have reached the limit of ${sessionsPerCaller} sessions`);
    else if (all.length >= sessions) this.#makeRoom(all, `The server has reached its limit of ${sessions} sessions`);
    const id = randomUUID();
    this.#touch(fileOf(id), { format: 1, caller, opening });
    return id;
  }

  /** Returns the session's `initialize` parameters. Another caller's session is treated as unknown. */
  resume(id: string, caller: string): unknown {
    const file = fileOf(id);
    const known = this.#known.get(file);
    const session = known ?? record.safeParse(parseJson(this.state.read(file) ?? '')).data;
    if (session?.caller !== caller || this.#isOver(file))
      throw new Refusal('unknown_session', 'That session has ended, or is not yours. Open a new one with initialize.');
    if (!known || Date.now() - known.touched > TOUCH_EVERY_MS) this.#touch(file, session);
    return parseJson(session.opening);
  }

  end(id: string): void {
    this.#forget(fileOf(id));
  }

  /** Forgets expired sessions, and those that another replica has ended. */
  sweep(): void {
    const files = this.state.list(FOLDER).map((name) => `${FOLDER}/${name}`);
    for (const file of new Set([...files, ...this.#known.keys()])) if (this.#isOver(file)) this.#forget(file);
  }

  /** Many clients close without a DELETE, and their abandoned sessions must not lock the caller out for hours. */
  #makeRoom(files: string[], limit: string): void {
    const spare = files.find((file) => this.#idleMs(file) > this.limits.sessionSpareMs);
    if (!spare) throw new Refusal('too_many_sessions', `${limit}, all in recent use. End one with DELETE, or wait.`);
    this.#forget(spare);
  }

  #idleMs(file: string): number {
    const known = this.#known.get(file);
    return known && !known.saved ? Date.now() - known.touched : (this.state.age(file) ?? Infinity);
  }

  #isOver(file: string): boolean {
    return this.#idleMs(file) > this.limits.sessionIdleMs;
  }

  #touch(file: string, { format, caller, opening }: z.infer<typeof record>): void {
    let saved = false;
    // A full disk must not prevent reading from the cluster.
    unlessUnusable(() => {
      this.state.write(file, JSON.stringify({ format, caller, opening }));
      saved = true;
    });
    this.#known.delete(file);
    this.#known.set(file, { format, caller, opening, saved, touched: Date.now() });
  }

  #forget(file: string): void {
    this.#known.delete(file);
    this.state.remove(file);
  }
}

/** The file is named by the id's hash, so that a client's text never becomes a path. */
function fileOf(id: string): string {
  return `${FOLDER}/${digestOf(id)}`;
}
