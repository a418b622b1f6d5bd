import { readSettings } from '../../../src/core/settings/index.ts';
import { Service } from '../../../src/service/service.ts';
import { startSimulator } from '../../../src/sim/index.ts';
import { VirtualClock } from '../../../test/support/virtual-clock.ts';

const FIRST_EXTRA_GUEST = 10_000;

/** Each gives the calls that wait, and for each a way to tell when its work ended. */
const KINDS = {
  /** Started by another server, which is gone before the waits begin. */
  async task({ sim, open, clock }, { count, durationMs }) {
    const starter = open();
    const waits = [];
    for (let at = 0; at < count; at++) {
      sim.timings.snapshot = durationMs;
      const args = { vmid: FIRST_EXTRA_GUEST + at, action: 'create', name: 'slow', timeout: 0 };
      await clock.during(starter.call('pve_snapshot', args));
      const task = sim.tasks.at(-1);
      waits.push({ tool: 'pve_wait', args: { handle: task.upid }, endedAt: () => task.endedAt });
    }
    await clock.during(starter.close());
    return waits;
  },
  command({ sim, clock }, { durationMs }) {
    let endedAt;
    sim.guest(120).programs.work = () => {
      endedAt = clock.now() + durationMs;
      return { durationMs };
    };
    return [{ tool: 'pve_agent_exec', args: { vmid: 120, command: ['work'] }, endedAt: () => endedAt }];
  },
};

/** Waits for long work, and gives the times of the requests that this took and the longest delay after an end. */
export async function waitOnVirtualClock(bench, { kind, latencyMs, ...work }) {
  const clock = new VirtualClock();
  const sim = await startSimulator({ clock, latencyMs, extraGuests: work.count });
  clock.held = () => sim.held;
  const reach = {
    url: `127.0.0.1:${sim.port}`,
    fingerprint: sim.fingerprint,
    ...sim.admin,
    stateDir: bench.newFolder(),
  };
  const open = () => {
    const service = new Service(readSettings(bench.ours(reach).env), { clock, echo() {} });
    const dispatcher = service.dispatcher();
    const call = (tool, args) =>
      dispatcher.call(dispatcher.toolNamed(tool), args, { signal: new AbortController().signal });
    return { call, close: () => service.close() };
  };
  const server = open();
  try {
    const waits = await KINDS[kind]({ sim, open, clock }, work);
    const before = sim.requests.length;
    const delayOf = async ({ tool, args, endedAt }) => {
      const { result, text } = await server.call(tool, { ...args, timeout: 3600 });
      if (result?.status !== 'done') throw new Error(`${tool} gave: ${text}`);
      return clock.now() - endedAt();
    };
    const delays = await clock.during(Promise.all(waits.map(delayOf)));
    return { times: sim.requests.slice(before).map(({ at }) => at), longestDelay: Math.max(...delays) };
  } finally {
    await clock.during(server.close());
    await sim.close();
  }
}
