import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { Failure } from '../../../core/errors.ts';
import { digestOf, isRecord, parseJson } from '../../../core/json.ts';
import { type NodeProgress, nodeProgress } from './work.ts';

const FOLDER = 'maintenance';
const FORMAT = 1;
const DAY_MS = 24 * 3_600_000;
/** After this long, a flag or a guest's place may well be someone else's choice. */
const KEPT_MS = 7 * DAY_MS;
/** This spans a weekend, and still lets a weekly `reboot: always` reboot every node. */
const REBOOT_COUNTS_MS = 3 * DAY_MS;

/** The time of an earlier attempt's reboot, if that still stands in for the one that a call asks for. */
export function countedReboot({ clock }: Context, at: number | undefined): number | undefined {
  return at !== undefined && clock.now() - at < REBOOT_COUNTS_MS ? at : undefined;
}

const progressFile = z.object({
  format: z.literal(FORMAT),
  hosts: z.array(z.string()),
  job: z.string().optional(),
  /** When we set Ceph's flag. */
  noout: z.number().optional(),
  nodes: z.array(z.tuple([z.string(), nodeProgress])),
});

/**
 * What maintenance has done to a cluster so far. It outlives the job, since a failed or cancelled job is over, and a
 * repeated call must still go on from there.
 */
export class Progress {
  readonly nodes = new Map<string, NodeProgress>();
  /** The job that last wrote it. */
  job?: string;
  #noout?: number;
  #file: string;

  /** `onChange` runs after each write. */
  constructor(
    private readonly context: Context,
    private readonly onChange?: () => void,
  ) {
    const { state, clock, api } = context;
    this.#file = `${FOLDER}/${digestOf(api.hosts.toSorted())}.json`;
    for (const name of state.list(FOLDER).filter((each) => each.endsWith('.json'))) {
      const stored = parseJson(state.read(`${FOLDER}/${name}`) ?? '');
      if (isRecord(stored) && Number(stored.format) > FORMAT)
        throw new Failure('failed', 'a newer pve-mcp has begun maintenance. Use that version to go on with it.');
      const { data } = progressFile.safeParse(stored);
      // A dead host is often taken off the list before the call is repeated.
      if (!data?.hosts.some((host) => api.hosts.includes(host))) continue;
      const isWithin = (ms: number, at = -Infinity): boolean => clock.now() - at < ms;
      this.#file = `${FOLDER}/${name}`;
      this.job = data.job;
      this.#noout = isWithin(KEPT_MS, data.noout) ? data.noout : undefined;
      for (const [node, each] of data.nodes)
        if (isWithin(each.finished ? REBOOT_COUNTS_MS : KEPT_MS, each.at))
          this.nodes.set(node, { ...each, rebootedAt: countedReboot(context, each.rebootedAt) });
      return;
    }
  }

  get ownsNoout(): boolean {
    return this.#noout !== undefined;
  }

  set ownsNoout(owns: boolean) {
    this.#noout = owns ? this.context.clock.now() : undefined;
    this.#save();
  }

  of(node: string): NodeProgress {
    return this.nodes.get(node) ?? { run: [node], at: this.context.clock.now(), away: [], toStart: [] };
  }

  note(node: string, change: Partial<NodeProgress>): void {
    this.nodes.set(node, { ...this.of(node), ...change, at: this.context.clock.now() });
    this.#save();
  }

  /** Forgets each run whose nodes are all finished, so that the same call is then a new one. */
  forgetFinishedRuns(): void {
    const isOver = (node: string): boolean => this.nodes.get(node)?.finished === true;
    for (const [node] of [...this.nodes].filter(([, { run }]) => run.every(isOver))) this.nodes.delete(node);
    this.#save();
  }

  #save(): void {
    const { state, api } = this.context;
    const content = { format: FORMAT, hosts: api.hosts, job: this.job, noout: this.#noout, nodes: [...this.nodes] };
    if (this.nodes.size === 0 && !this.ownsNoout) state.remove(this.#file);
    else state.write(this.#file, JSON.stringify(content));
    this.onChange?.();
  }
}
