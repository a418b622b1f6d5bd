import type { Cluster } from './cluster.ts';
import { isRunning, type SimGuest } from './guest.ts';
import type { SimNode } from './node.ts';
import { reportOn } from './status-cycle.ts';
import { usageOf } from './usage.ts';

/** Bytes of memory, and cores. */
export interface SimLoad {
  memory: number;
  cores: number;
}

export function loadOf(cluster: Cluster, guest: SimGuest): SimLoad {
  if (!isRunning(guest)) return { memory: 0, cores: 0 };
  const { mem, cpu, cpus } = usageOf(reportOn(guest, cluster.now()), cluster.version);
  return { memory: mem, cores: cpu * cpus };
}

/** Changes a node's load from the time `since` on. Its history before that keeps the old figures. */
export function addLoad(node: SimNode, { memory = 0, cores = 0 }: Partial<SimLoad>, since: number): void {
  const change = { memory: Math.max(memory, -node.memoryUsed), cpu: Math.max(cores / node.cpus, -node.cpu) };
  node.memoryUsed += change.memory;
  node.cpu += change.cpu;
  node.loadChanges.push({ since, ...change });
}

export function moveLoad({ memory, cores }: SimLoad, from: SimNode, to: SimNode, since: number): void {
  addLoad(from, { memory: -memory, cores: -cores }, since);
  addLoad(to, { memory, cores }, since);
}

/** The node's figures at an earlier time. */
export function loadAt(node: SimNode, at: number): Pick<SimNode, 'cpu' | 'memoryUsed'> {
  let { cpu, memoryUsed } = node;
  for (const change of node.loadChanges.filter(({ since }) => since > at)) {
    cpu -= change.cpu;
    memoryUsed -= change.memory;
  }
  return { cpu: Math.max(0, cpu), memoryUsed: Math.max(0, memoryUsed) };
}
