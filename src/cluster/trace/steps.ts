import type { Effect } from '../../core/policy.ts';
import type { Verdict } from '../firewall/evaluate.ts';

export const CHECKS = ['owner', 'power', 'link', 'address', 'network', 'route', 'out', 'in'] as const;

/** A call of another tool. */
export interface Change {
  tool: string;
  args: Record<string, unknown>;
  effect: Effect;
  /** The guest that it changes. */
  vmid?: number;
}

/** One check on a packet's way. */
export interface TraceStep {
  check: (typeof CHECKS)[number];
  verdict: Verdict;
  reason: string;
  /** The call that would turn `blocked` into `allowed`, or the reverse. */
  change?: Change;
  /** What this step depends on that Proxmox does not control. */
  outside?: string;
}

/** One step that blocks is enough, whatever is unknown about the others. */
export function decidingStep(steps: readonly TraceStep[]): TraceStep | undefined {
  return (
    steps.find(({ verdict }) => verdict === 'blocked') ??
    steps.find(({ verdict }) => verdict === 'unknown') ??
    steps.at(-1)
  );
}

export function configureNic(vmid: number, key: string, properties: string): Change {
  return { tool: 'pve_configure', args: { vmid: String(vmid), set: { [key]: properties } }, effect: 'write', vmid };
}
