import { rounded } from '../report.js';
import { percentile } from '../sampling.js';

const LONGEST_DELAY_MS = 1200;
const [SHORTEST_MS, LONGEST_MS, SAMPLES] = [200, 15_000, 20];

/** Evenly spread on a logarithmic scale, so that ends fall anywhere between two polls. */
const DURATIONS = Array.from({ length: SAMPLES }, (_, at) =>
  Math.round(SHORTEST_MS * (LONGEST_MS / SHORTEST_MS) ** (at / (SAMPLES - 1))),
);

const afterTask = (timing, tool, argsOf) => async (server, cluster, ms, turn) => {
  await cluster.ask('setTimings', Object.fromEntries(timing.map((name) => [name, ms])));
  await server.call(tool, argsOf(turn));
  const repliedAt = Date.now();
  const { startedAt, endedAt } = await cluster.ask('lastTask');
  return { duration: endedAt - startedAt, delay: repliedAt - endedAt };
};

const WORK = {
  clone: afterTask(['linkedClone'], 'pve_clone', () => ({ vmid: 'tpl-deb' })),
  'start or stop': afterTask(['start', 'stop'], 'pve_power', (turn) => ({
    vmid: 130,
    action: turn % 2 ? 'start' : 'stop',
  })),
  snapshot: afterTask(['snapshot'], 'pve_snapshot', (turn) => ({ vmid: 120, action: 'create', name: `turn${turn}` })),
  async command(server, cluster, ms) {
    await server.call('pve_agent_exec', { vmid: 120, command: ['work', String(ms)] });
    const repliedAt = Date.now();
    return { duration: ms, delay: repliedAt - (await cluster.ask('lastCommand')).endedAt };
  },
};

function shareOfAllowance({ duration, delay }) {
  return delay / Math.min(LONGEST_DELAY_MS, Math.max(150, duration / 10));
}

/** Each kind of work has a cluster and a server to itself. They mostly wait, so they run side by side. */
export async function measureDelay(bench) {
  const lanes = [];
  for (const [name, work] of Object.entries(WORK)) {
    const cluster = await bench.cluster();
    lanes.push({ name, work, cluster, server: await bench.start(bench.ours(cluster)), samples: [] });
  }
  await Promise.all(
    lanes.map(async ({ work, server, cluster, samples }) => {
      for (const [turn, ms] of DURATIONS.entries()) samples.push(await work(server, cluster, ms, turn));
    }),
  );
  return [
    ...lanes.map(({ name, samples }) => {
      const short = samples.filter(({ duration }) => duration <= 1500).map(({ delay }) => delay);
      return {
        name: `Delay after a ${name}, p95 against its allowance`,
        value: percentile(samples.map(shareOfAllowance), 0.95),
        unit: '×',
        atMost: 1,
        detail: `${samples.length} durations; at most ${rounded(Math.max(...short))} ms for those up to 1.5 s`,
      };
    }),
    {
      name: 'Longest of those delays',
      value: Math.max(...lanes.flatMap(({ samples }) => samples.map(({ delay }) => delay))),
      unit: 'ms',
      atMost: LONGEST_DELAY_MS,
    },
  ];
}
