import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import { Failure } from '../core/errors.ts';
import { digestOf, parseJson } from '../core/json.ts';
import type { Policy } from '../core/policy.ts';
import type { StateFolder } from '../core/state-folder.ts';

export const CONFIRMATION_LASTS_MS = 10 * 60_000;

/** The human behind an MCP client that can ask one. */
export interface Person {
  /** `later`: the question goes back as the call's result, and the call comes again with `answered`. */
  ask(question: string): Promise<'yes' | 'no' | 'later' | 'unavailable'>;
  answered?: { token: string; yes: boolean };
}

export interface Asking {
  /** Digests of the caller with the arguments, and of what the plan would touch. */
  call: string;
  plan: string;
  question(): Promise<string>;
  person?: Person;
  confirm?: string;
}

/** Not confirmed yet. `token` must come back with the same call: from the person's client, or as `confirm`. */
export interface Pending {
  token: string;
  question: string;
  from: 'person' | 'caller';
}

const ticket = z.object({ format: z.literal(1), call: z.string(), plan: z.string(), expires: z.number() });

/** Single-use confirmations, kept in the state folder so that any process can accept one, once. */
export class Confirmations {
  constructor(
    private readonly mode: Policy['confirm'],
    private readonly state: StateFolder,
    private readonly clock: Clock,
  ) {}

  /** Gives nothing once the change is confirmed. */
  async obtain(asking: Asking): Promise<Pending | undefined> {
    if (this.mode === 'off') return undefined;
    const person = this.mode === 'repeat' ? undefined : asking.person;
    const declined = new Failure(
      'denied',
      'the person did not confirm, so nothing was changed. Do not repeat the call unless they ask for it.',
    );
    if (person?.answered) {
      this.#spend(person.answered.token, 'person', asking);
      if (person.answered.yes) return undefined;
      throw declined;
    }
    const answer = person ? await person.ask(await asking.question()) : 'unavailable';
    if (answer === 'yes') return undefined;
    if (answer === 'no') throw declined;
    if (answer === 'later') return this.#issue('person', asking);
    if (this.mode === 'human') {
      throw new Failure(
        'denied',
        'this change needs a person to confirm it (PVE_CONFIRM=human), and this client cannot ask one. Use a client with MCP elicitation.',
      );
    }
    if (asking.confirm === undefined) return this.#issue('caller', asking);
    this.#spend(asking.confirm, 'caller', asking);
    return undefined;
  }

  async #issue(from: Pending['from'], asking: Asking): Promise<Pending> {
    const token = randomBytes(8).toString('hex');
    const expires = this.clock.now() + CONFIRMATION_LASTS_MS;
    this.state.write(
      fileOf(token, from),
      JSON.stringify({ format: 1, call: digestOf([token, asking.call]), plan: asking.plan, expires }),
    );
    return { token, from, question: await asking.question() };
  }

  #spend(token: string, from: Pending['from'], asking: Asking): void {
    const refuse = (why: string, code: 'denied' | 'conflict' = 'denied'): Failure =>
      new Failure(code, `${why} Nothing was changed. Call again without confirm to see the plan anew.`);
    const file = fileOf(token, from);
    const { data } = ticket.safeParse(parseJson(this.state.read(file) ?? ''));
    if (data?.call !== digestOf([token, asking.call]))
      throw refuse('that confirmation was not given for this call with these arguments.');
    if (this.clock.now() > data.expires) throw refuse('that confirmation has expired.');
    if (!this.state.create(`${file}.spent`, '')) throw refuse('that confirmation has already been used.');
    if (data.plan !== asking.plan) throw refuse('the guests are no longer the ones that were shown.', 'conflict');
  }
}

/** By its hash, so that the folder gives no token away, and a caller's text never becomes a path. */
function fileOf(token: string, from: Pending['from']): string {
  return `confirmations/${digestOf([from, token])}`;
}
