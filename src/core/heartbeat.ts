import { hostname } from 'node:os';
import * as z from 'zod';
import { Claims } from './claims.ts';
import { systemCode } from './errors.ts';
import { parseJson } from './json.ts';
import { newId, type StateFolder } from './state-folder.ts';

const BEAT_MS = 3000;
const DEAD_AFTER_MS = 30_000;

const heartbeatFile = z.object({ host: z.string(), pid: z.number().int().positive() });

/** Tells the processes that share a state folder which of them are alive. */
export class Heartbeat {
  readonly id = newId();
  #timer?: NodeJS.Timeout;

  constructor(private readonly state: StateFolder) {}

  announce(): void {
    if (this.#timer) return;
    this.#beat();
    this.#timer = setInterval(() => {
      try {
        this.#beat();
      } catch {
        // A full disk must not end the process. Others will take its jobs over.
      }
    }, BEAT_MS).unref();
  }

  withdraw(): void {
    if (!this.#timer) return;
    clearInterval(this.#timer);
    this.state.remove(`processes/${this.id}`);
  }

  isAlive(id: string): boolean {
    if (id === this.id) return true;
    const file = `processes/${id}`;
    const { data } = heartbeatFile.safeParse(parseJson(this.state.read(file) ?? ''));
    if (!data || (this.state.age(file) ?? Infinity) > DEAD_AFTER_MS) return false;
    return data.host !== hostname() || processExists(data.pid);
  }

  #beat(): void {
    this.state.write(`processes/${this.id}`, JSON.stringify({ host: hostname(), pid: process.pid }));
  }
}

/** Whether a living process owns the job. */
export function hasProcess(state: StateFolder, job: string): boolean {
  const heartbeat = new Heartbeat(state);
  return new Claims(state, (process) => heartbeat.isAlive(process)).holder(job) !== undefined;
}

function processExists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) === 'EPERM';
  }
}
