import * as z from 'zod';
import { PveError, type SimGuest } from '../../../src/sim/index.ts';
import { openChannel } from './channel.ts';

const PING_MS = 3000;

const execParams = z.object({ command: z.array(z.string()), 'input-data': z.string().optional() });
const statusParams = z.object({ pid: z.int() });
const fields = z.record(z.string(), z.unknown());

/** Proxmox counts characters but sends bytes, so text outside ASCII costs a request its end. */
function asProxmoxSends(line: string): Buffer {
  return Buffer.from(line).subarray(0, Array.from(line).length);
}

function toBase64(input: string): string {
  if (/[^\0-\xff]/.test(input)) throw new PveError('Wide character in subroutine entry');
  return Buffer.from(input, 'latin1').toString('base64');
}

/** Booleans become numbers, and output becomes one character for each byte. */
function fromAgent(value: unknown): unknown {
  if (typeof value === 'boolean') return Number(value);
  return typeof value === 'string' ? Buffer.from(value, 'base64').toString('latin1') : value;
}

/**
 * Proxmox's part between its API and a real agent. It lacks Proxmox's 5 s limit for a command, which an emulated guest
 * on a busy machine cannot keep, and `file-read` and `file-write`.
 */
export async function bridgeAgent(socketPath: string): Promise<NonNullable<SimGuest['agentApi']>> {
  const send = await openChannel(socketPath, asProxmoxSends);

  async function ask(command: string, args?: object) {
    const reply = await send(command, args);
    if (!reply) throw new PveError(`qga command '${command}' failed - got timeout`);
    return reply;
  }

  async function demand(command: string, args: object) {
    const { error, return: result } = await ask(command, args);
    if (!error) return fields.parse(result);
    // Proxmox fails to send an error that has wide characters, such as the agent's curly quotes.
    if (/[^\0-\xff]/.test(error.desc)) throw new PveError('Broken pipe', 596, { body: 'empty' });
    throw new PveError(`Agent error: ${error.desc}`);
  }

  return async (endpoint, params) => {
    if (endpoint.startsWith('file-')) throw new PveError(`${endpoint} is not bridged`, 501);
    if (!(await send('guest-ping', {}, PING_MS))) throw new PveError('QEMU guest agent is not running');
    if (endpoint === 'exec') {
      const { command, 'input-data': input } = execParams.parse(params);
      const [path, ...arg] = command;
      return demand('guest-exec', { path, arg, 'input-data': input && toBase64(input), 'capture-output': true });
    }
    if (endpoint === 'exec-status') {
      const status = await demand('guest-exec-status', statusParams.parse(params));
      return Object.fromEntries(Object.entries(status).map(([name, value]) => [name, fromAgent(value)]));
    }
    const { error, return: result } = await ask(`guest-${endpoint}`);
    return { result: error ? { error } : result };
  };
}
