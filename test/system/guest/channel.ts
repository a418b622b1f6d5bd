import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { vi } from 'vitest';
import * as z from 'zod';

export const PATIENCE_MS = 120_000;

const message = z.object({
  id: z.int().optional(),
  return: z.unknown().optional(),
  error: z.object({ class: z.string(), desc: z.string() }).optional(),
});

export type Reply = z.infer<typeof message>;

/** Sends a command, and gives `undefined` if no reply comes in time. */
export type Channel = (execute: string, args?: object, withinMs?: number) => Promise<Reply | undefined>;

/** Connects to QEMU's monitor or to the agent, which speak the same protocol. `encode` makes a request's bytes. */
export async function openChannel(
  path: string,
  encode = (line: string): Buffer => Buffer.from(line),
): Promise<Channel> {
  const socket = await vi.waitFor(async () => {
    const attempt = connect(path);
    await once(attempt, 'connect');
    return attempt;
  }, PATIENCE_MS);
  const waiting = new Map<number | undefined, (reply: Reply) => void>();
  createInterface(socket)
    // The socket is reset when QEMU is killed.
    .on('error', () => {})
    .on('line', (line) => {
      const reply = message.parse(JSON.parse(line));
      waiting.get(reply.id)?.(reply);
    });
  let lastId = 0;
  return async (execute, args = {}, withinMs = PATIENCE_MS) => {
    const id = ++lastId;
    socket.write(encode(`${JSON.stringify({ execute, arguments: args, id })}\n`));
    const reply = await new Promise<Reply | undefined>((resolve) => {
      waiting.set(id, resolve);
      setTimeout(() => resolve(undefined), withinMs).unref();
    });
    waiting.delete(id);
    return reply;
  };
}
