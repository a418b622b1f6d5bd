import { expect } from 'vitest';
import type { Lab } from '../support/lab.ts';

/** A call whose effects can be counted afterwards. */
export interface CountedCall {
  tool: string;
  args: Record<string, unknown>;
  effects(): number;
}

/** One call for each way in which a job tracks its work: a new id, a task, a write without a task, and a command. */
export function countedCallsFor({ sim }: Lab, mark: string): CountedCall[] {
  const diskGib = () => Number(/size=(\d+)G/.exec(String(sim.guest(210).config.rootfs))?.[1]);
  const [guests, gib] = [sim.guests.size, diskGib()];
  return [
    { tool: 'pve_clone', args: { vmid: 9000, name: mark }, effects: () => sim.guests.size - guests },
    {
      tool: 'pve_snapshot',
      args: { vmid: 130, action: 'create', name: mark },
      effects: () => sim.requests.filter(({ accepted, params }) => accepted && params.snapname === mark).length,
    },
    { tool: 'pve_configure', args: { vmid: 210, resize: { rootfs: '+1G' } }, effects: () => diskGib() - gib },
    {
      tool: 'pve_agent_exec',
      args: { vmid: 120, command: ['echo', mark] },
      effects: () => sim.guest(120).executed.filter(({ argv }) => argv.includes(mark)).length,
    },
  ];
}

/** A final answer must match what happened: exactly one effect if done, and no effect without a change id. */
export function expectHonest(counted: CountedCall, { failed, text }: { failed: boolean; text: string }) {
  if (failed) expect(counted.effects(), text).toBeLessThanOrEqual(/\nchange \w{10}/.test(text) ? 1 : 0);
  else expect([text.split(':')[0], counted.effects()], text).toEqual(['done', 1]);
}

/** Repeats the call if its job says so. */
export async function conclude({ call }: Pick<Lab, 'call'>, counted: CountedCall, handle: string) {
  const seen = await call('pve_wait', { handle, timeout: 600 });
  return seen.data?.status === 'interrupted' ? call(counted.tool, { ...counted.args, timeout: 600 }) : seen;
}
