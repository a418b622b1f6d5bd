import * as z from 'zod';

/** Memory in bytes, and CPU in cores. */
export const load = z.object({ mem: z.number(), cpu: z.number() });

export type Load = z.infer<typeof load>;

export const RESOURCES = ['mem', 'cpu'] as const;

export const nodeLoad = z.object({ node: z.string(), size: load, used: load });

export type NodeLoad = z.infer<typeof nodeLoad>;

export interface Shift {
  from: string;
  to: string;
  load: Load;
}

export function sumOf(loads: readonly Load[]): Load {
  return loads.reduce((sum, each) => ({ mem: sum.mem + each.mem, cpu: sum.cpu + each.cpu }), { mem: 0, cpu: 0 });
}

export function negated({ mem, cpu }: Load): Load {
  return { mem: -mem, cpu: -cpu };
}

/** Nodes are compared by the share of their own size, so a larger one carries more. */
export function percentOf(used: Load, size: Load): Load {
  return { mem: (100 * used.mem) / size.mem, cpu: (100 * used.cpu) / size.cpu };
}

/** The points of percent between the fullest node and the emptiest. */
export function spreadOf(nodes: readonly NodeLoad[]): Load {
  const range = (resource: keyof Load): number => {
    const shares = nodes.map(({ used, size }) => percentOf(used, size)[resource]);
    return shares.length > 0 ? Math.max(...shares) - Math.min(...shares) : 0;
  };
  return { mem: range('mem'), cpu: range('cpu') };
}

export function afterShifts(nodes: readonly NodeLoad[], shifts: readonly Shift[]): NodeLoad[] {
  return nodes.map((each) => {
    const changes = shifts.flatMap(({ from, to, load: moved }) =>
      to === each.node ? moved : from === each.node ? negated(moved) : [],
    );
    return { ...each, used: sumOf([each.used, ...changes]) };
  });
}

/** A cluster whose spreads are both within this many points is left alone. */
export const BALANCED = 10;
/** A run must take this many points off a spread. */
export const LEAST_GAIN = 5;
/** No move is made to bring a spread below this. It lies well within `BALANCED`, so that noise starts no second run. */
export const GOAL = 5;

export const worstOf = ({ mem, cpu }: Load): number => Math.max(mem, cpu);

/** Counts both spreads, so that one that cannot be helped does not hide the other. */
export const totalOf = ({ mem, cpu }: Load): number => Math.max(mem, GOAL) + Math.max(cpu, GOAL);

/** Whether going from one spread to the other justifies migrations. */
export function isWorthwhile(before: Load, after: Load): boolean {
  const gain = Math.max(worstOf(before) - worstOf(after), totalOf(before) - totalOf(after));
  return gain >= LEAST_GAIN && RESOURCES.some((each) => before[each] > BALANCED && after[each] < before[each]);
}
