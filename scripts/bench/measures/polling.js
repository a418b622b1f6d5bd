import { pathToFileURL } from 'node:url';
import { LATENCY_MS } from '../workbench.js';

const TEN_MINUTES = 600_000;

/** On the tests' virtual clock, in this process: it counts requests, and real time would add nothing but minutes. */
export async function measurePolling(bench) {
  const { waitOnVirtualClock } = await import(pathToFileURL(await bench.bundle('virtual-waits')));
  const run = (kind, count) =>
    waitOnVirtualClock(bench, { kind, count, durationMs: TEN_MINUTES, latencyMs: LATENCY_MS });
  const [task, command, crowd] = [await run('task', 1), await run('command', 1), await run('task', 50)];
  const rate = (name, { times }, atMost) => ({
    name,
    value: times.length / (TEN_MINUTES / 1000),
    unit: '/s',
    atMost,
    detail: `${times.length} requests; virtual clock`,
  });
  const inSecondFrom = (from) => crowd.times.filter((at) => at >= from && at < from + 1000).length;
  const delay = Math.max(task.longestDelay, command.longestDelay, crowd.longestDelay);
  return [
    rate('Requests for a 10-minute task', task, 1.2),
    rate('Requests for a 10-minute command', command, 1.2),
    rate('Requests for 50 such tasks on 3 nodes', crowd, 10),
    {
      name: 'In their busiest second',
      value: Math.max(...crowd.times.map(inSecondFrom)),
      unit: '/s',
      atMost: 10,
      detail: 'virtual clock',
    },
    { name: 'Longest delay of these 52 waits', value: delay, unit: 'ms', atMost: 1200, detail: 'virtual clock' },
  ];
}
