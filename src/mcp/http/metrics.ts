import { VERSION } from '../../core/version.ts';

const PREFIX = 'pve_mcp';
const BUCKETS_S = [0.05, 0.25, 1, 5, 15, 60, 300, Infinity];

type Labels = Record<string, string | number>;

/** One Prometheus metric. Label values come from fixed sets, never from a client, so its size is bounded. */
class Family {
  readonly #series = new Map<string, number>();

  constructor(
    private readonly name: string,
    private readonly type: 'counter' | 'gauge' | 'histogram',
    private readonly help: string,
  ) {}

  add(labels: Labels, amount = 1, suffix = ''): this {
    const pairs = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    const key = `${this.name}${suffix}${pairs.length > 0 ? `{${pairs.join()}}` : ''}`;
    this.#series.set(key, (this.#series.get(key) ?? 0) + amount);
    return this;
  }

  toString(): string {
    const samples = [...this.#series].map(([key, value]) => `${key} ${value}\n`);
    return `# HELP ${this.name} ${this.help}\n# TYPE ${this.name} ${this.type}\n${samples.join('')}`;
  }
}

export class Metrics {
  readonly #requests = new Family(`${PREFIX}_http_requests_total`, 'counter', 'HTTP requests that have ended.');
  readonly #refusals = new Family(`${PREFIX}_refusals_total`, 'counter', 'HTTP requests that were turned away.');
  readonly #calls = new Family(`${PREFIX}_tool_calls_total`, 'counter', 'Tool calls, by status or error code.');
  readonly #durations = new Family(`${PREFIX}_tool_call_seconds`, 'histogram', 'Time from a tool call to its reply.');

  request(path: string, status: number, refusal?: string): void {
    this.#requests.add({ path, status });
    if (refusal) this.#refusals.add({ reason: refusal });
  }

  call(tool: string, outcome: string, seconds: number): void {
    this.#calls.add({ tool, outcome });
    for (const bound of BUCKETS_S)
      this.#durations.add({ tool, le: bound === Infinity ? '+Inf' : bound }, seconds <= bound ? 1 : 0, '_bucket');
    this.#durations.add({ tool }, seconds, '_sum').add({ tool }, 1, '_count');
  }

  text(now: { calls: number; sessions: number }): string {
    const { rss, heapUsed } = process.memoryUsage();
    const gauge = (name: string, help: string, value: number, labels: Labels = {}): Family =>
      new Family(name, 'gauge', help).add(labels, value);
    return [
      this.#requests,
      this.#refusals,
      this.#calls,
      this.#durations,
      gauge(`${PREFIX}_calls_in_flight`, 'MCP requests that await their reply.', now.calls),
      gauge(`${PREFIX}_sessions`, 'Open sessions that this process has served.', now.sessions),
      gauge(`${PREFIX}_build_info`, 'The version, as a label.', 1, { version: VERSION }),
      gauge('process_resident_memory_bytes', 'Resident memory.', rss),
      gauge('process_start_time_seconds', 'When the process started.', Math.round(performance.timeOrigin / 1000)),
      gauge('nodejs_heap_size_used_bytes', 'JavaScript heap in use.', heapUsed),
    ].join('');
  }
}
