import * as z from 'zod';
import { Failure } from '../../core/errors.ts';
import { type GuestAddress, guestPath } from '../../pve/request.ts';
import { maybe, text } from '../../pve/values.ts';
import type { Context } from '../context.ts';

const refusal = z.object({ error: z.object({ desc: text }) });

/** The agent is there, but will not run this command. */
export class AgentRefusal extends Failure {}

/** Runs one of the agent's information commands. Its refusals arrive with status 200. */
export async function askAgent<T>(
  { api }: Context,
  guest: GuestAddress,
  command: string,
  reply: z.ZodType<T>,
  withinMs?: number,
): Promise<T> {
  const answer = z.object({
    result: z.union([
      refusal.transform(({ error }) => new AgentRefusal('failed', `the guest agent refused: ${error.desc}`)),
      reply,
    ]),
  });
  const { result } = await api.get(guestPath(guest, `/agent/${command}`), answer, {}, withinMs);
  if (result instanceof AgentRefusal) throw result;
  return result;
}

export const osInfo = z.object({
  id: maybe(text),
  name: maybe(text),
  'pretty-name': maybe(text),
  'kernel-release': maybe(text),
});
