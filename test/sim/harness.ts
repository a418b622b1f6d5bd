import { request as httpsRequest } from 'node:https';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { onTestFinished } from 'vitest';
import { type SimClock, type SimOptions, startSimulator, type TokenCredentials } from '../../src/sim/index.ts';

/** Time moves only when a test moves it. */
class ManualClock implements SimClock {
  private time = Date.UTC(2026, 0, 15);
  private timers: { at: number; wake: () => void }[] = [];

  now() {
    return this.time;
  }

  sleep(ms: number) {
    return new Promise<void>((wake) => {
      this.timers.push({ at: this.time + ms, wake });
      this.timers.sort((a, b) => a.at - b.at);
    });
  }

  /** Fires the next timer that is due by `limit`, and tells whether there was one. */
  async step(limit = Number.POSITIVE_INFINITY) {
    await nextTurn();
    const next = this.timers[0];
    if (!next || next.at > limit) return false;
    this.timers.shift();
    this.time = next.at;
    next.wake();
    await nextTurn();
    return true;
  }

  async advance(ms: number) {
    const end = this.time + ms;
    while (await this.step(end));
    this.time = end;
  }
}

export interface RawRequest {
  method: string;
  /** With `/api2/json`. */
  path: string;
  headers?: Record<string, string>;
  body?: string;
  signal?: AbortSignal;
}

export interface RawReply {
  status: number;
  reason: string;
  body: string;
}

export function tokenHeader({ tokenId, tokenSecret }: TokenCredentials) {
  return { Authorization: `PVEAPIToken=${tokenId}=${tokenSecret}` };
}

/** A simulator on a manual clock with a bare HTTPS client, closed when the test ends. */
export async function startBench(options: SimOptions = {}) {
  const clock = new ManualClock();
  const sim = await startSimulator({ clock, ...options });
  onTestFinished(() => sim.close());

  /** Leaves the clock alone. */
  function send({ method, path, headers = {}, body = '', signal }: RawRequest) {
    const framing = headers['Transfer-Encoding'] ? {} : { 'Content-Length': Buffer.byteLength(body) };
    const target = { host: '127.0.0.1', port: sim.port, ca: sim.caPem, method, path, signal };
    return new Promise<RawReply>((resolve, reject) => {
      const request = httpsRequest({ ...target, headers: { ...framing, ...headers } }, (response) => {
        const chunks: Buffer[] = [];
        response.on('data', (chunk) => chunks.push(chunk));
        response.on('error', reject);
        response.on('end', () =>
          resolve({
            status: response.statusCode ?? 0,
            reason: response.statusMessage ?? '',
            body: (response.headers['content-encoding'] ? gunzipSync : Buffer.from)(Buffer.concat(chunks)).toString(),
          }),
        );
      });
      request.on('error', reject).end(body);
    });
  }

  /** Moves the clock for as long as the simulator holds the request. */
  async function exchange(request: RawRequest) {
    const reply = send(request);
    const settled = reply.then(
      () => true,
      () => true,
    );
    while (!(await Promise.race([settled, nextTurn(false)]))) if (sim.held) await clock.step();
    return reply;
  }

  async function call(method: string, path: string, params?: object, headers: object = tokenHeader(sim.admin)) {
    const reply = await exchange({
      method,
      path: `/api2/json${path}`,
      headers: { ...headers, ...(params && { 'Content-Type': 'application/json' }) },
      body: params && JSON.stringify(params),
    });
    return { ...reply, data: reply.body.startsWith('{') ? JSON.parse(reply.body).data : undefined };
  }

  /** Moves the clock to the task's end. */
  async function finish(upid: string) {
    const task = sim.tasks.find((candidate) => candidate.upid === upid);
    if (!task) throw new Error(`no task ${upid}`);
    while (task.exitStatus === undefined && (await clock.step()));
    return task;
  }

  /** Posts a request that starts a task, and gives the finished task. */
  async function run(path: string, params: object = {}) {
    const { status, reason, data } = await call('POST', path, params);
    if (status !== 200) throw new Error(`${status} ${reason}`);
    return finish(data);
  }

  return { sim, clock, send, exchange, call, finish, run };
}

export type Bench = Awaited<ReturnType<typeof startBench>>;
