import * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import { Failure } from '../core/errors.ts';
import { hasProcess } from '../core/heartbeat.ts';
import { digestOf, parseJson } from '../core/json.ts';
import { newId, type StateFolder, unlessUnusable } from '../core/state-folder.ts';
import type { Judgement } from './judgement.ts';

const FOLDER = 'drains';
/** No plan takes this long, so an older mark without a job was left by a crash. */
const PLANNING_MS = 10 * 60_000;
/** HA acts on a request within this time, also if the job that filed it has ended. */
const HA_DELAY_MS = 30_000;

const mark = z.object({ hosts: z.array(z.string()), node: z.string(), job: z.string().optional() });
const departure = mark.extend({ job: z.string(), vmid: z.number().optional(), at: z.number() });

type Mark = z.infer<typeof mark>;

/**
 * Keeps guests off the nodes that are being drained, across all processes that share a state folder. A drain marks its
 * node and then looks for guests on their way there. A request marks its guests and then looks for a drain. So
 * whichever comes second sees the other. A mark counts only while a process runs its job.
 */
export class Drains {
  constructor(
    private readonly state: StateFolder,
    private readonly clock: Clock,
    private readonly hosts: string[],
  ) {}

  /** Closes the node to new guests for as long as `work` takes. */
  async during<T>(node: string, job: string, work: () => Promise<T>): Promise<T> {
    return this.#marked({ hosts: this.hosts, node, job }, work);
  }

  /** Lets plans that are made side by side avoid each other's nodes. It closes nothing, since it may be a dry run. */
  async planning<T>(node: string, plan: () => Promise<T>): Promise<T> {
    return this.#marked({ hosts: this.hosts, node }, plan);
  }

  /** The nodes for which a drain is planned or under way. */
  nodes(): string[] {
    return this.#marks().map(({ node }) => node);
  }

  /** Why the node takes no guest, if it does not. */
  objection(node: string): string | undefined {
    const job = this.#marks().find((each) => each.node === node && each.job)?.job;
    return job && `${node} is being drained by job ${job}, and takes no guest until that ends`;
  }

  requireOpen(node: string | undefined): void {
    const why = node && this.objection(node);
    if (why) throw new Failure('conflict', `${why}. Choose another node, or wait for it with pve_wait.`);
  }

  /** Marks the guests that a request is about to send to a node, and refuses if that node is being drained. */
  admit({ destination: node, newGuest, guests, anyGuest }: Judgement, job: string): void {
    if (!node) return;
    const { state, hosts, clock } = this;
    const vmids = newGuest ? [newGuest.vmid] : anyGuest ? [undefined] : [...guests];
    // A guest's next move replaces its mark, and the folder's old files are swept.
    const fileOf = (vmid?: number): string => `recent/bound-${digestOf(hosts)}-${vmid ?? job}`;
    this.requireOpen(node);
    for (const vmid of vmids) state.write(fileOf(vmid), JSON.stringify({ hosts, node, job, vmid, at: clock.now() }));
    if (this.objection(node)) for (const vmid of vmids) state.remove(fileOf(vmid));
    this.requireOpen(node);
  }

  /** Where jobs have sent guests that may not have arrived yet. Without `vmid`, a job has sent any number. */
  underWay(): { node: string; job: string; vmid?: number }[] {
    const { state, clock } = this;
    return state
      .list('recent')
      .filter((name) => name.startsWith('bound-'))
      .flatMap((name) => departure.safeParse(parseJson(state.read(`recent/${name}`) ?? '')).data ?? [])
      .filter((each) => this.#isOurs(each) && (clock.now() - each.at < HA_DELAY_MS || hasProcess(state, each.job)));
  }

  /** If the mark cannot be written, the job cannot record its intent either, so no request is sent without a mark. */
  async #marked<T>(content: Mark, work: () => Promise<T>): Promise<T> {
    const file = `${FOLDER}/${newId()}`;
    unlessUnusable(() => this.state.write(file, JSON.stringify(content)));
    return work().finally(() => unlessUnusable(() => this.state.remove(file)));
  }

  #isOurs({ hosts }: Mark): boolean {
    return hosts.some((host) => this.hosts.includes(host));
  }

  #marks(): Mark[] {
    const { state } = this;
    return state.list(FOLDER).flatMap((name) => {
      const file = `${FOLDER}/${name}`;
      const { data } = mark.safeParse(parseJson(state.read(file) ?? ''));
      const isOld = (state.age(file) ?? 0) > PLANNING_MS;
      if (data?.job ? hasProcess(state, data.job) : !isOld) return data && this.#isOurs(data) ? data : [];
      if (isOld) unlessUnusable(() => state.remove(file));
      return [];
    });
  }
}
