import * as z from 'zod';
import type { Limiter } from '../../core/concurrency.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { some } from '../../core/text.ts';
import { identity, identityOf } from '../../guard/guest-facts.ts';
import { beginClone, finishClone } from '../clone/clone.ts';
import { beginCreation, finishCreation } from '../create/create.ts';
import type { GivenConfig } from '../create/settings.ts';
import { runInGuest } from '../exec/exec.ts';
import { outputFields, showOutput } from '../exec/output.ts';
import { type GuestSummary, guestSummary, readConfig, summaryOf } from '../guest.ts';
import { type Job, once } from '../jobs/job.ts';
import { noteCreation } from '../new-guest.ts';
import { powerStep } from '../power.ts';
import { setUpClone } from './from-template.ts';
import { awaitAddresses, awaitAgent, awaitCloudInit, type Finding, finding } from './readiness.ts';
import { type Failed, retreat, setback } from './retreat.ts';
import { type ProvisionInput, scriptOf, settingsFor } from './wishes.ts';
import type { Item, ProvisionWork, Step } from './work.ts';

export const provisionedFields = guestSummary.extend({
  addresses: z.array(z.string()),
  verified: z.boolean(),
  unverified: z.string().optional(),
  cloud_init: z.string().optional(),
  ...outputFields.partial().shape,
});

type Provisioned = z.infer<typeof provisionedFields>;

/** What the guests of one job share. */
export interface Crew {
  work: ProvisionWork;
  /** Bounds the copying of disks, which contends for storage. Waiting for a boot does not. */
  building: Limiter;
  stepDone(): void;
}

/** Takes one guest from nothing to running, or retreats. */
export class BringUp {
  #step: Step = 'create';

  constructor(
    private readonly job: Job<ProvisionInput>,
    private readonly item: Item,
    private readonly crew: Crew,
  ) {}

  async run(): Promise<Provisioned | Failed> {
    const { job } = this;
    // Once it has failed, a replay goes on with the cleaning up, never with the guest.
    const earlier = job.recall('setback', setback);
    if (earlier) return retreat(job, this.crew.work, this.item, earlier);
    const outcome = await attempt(this.#advance());
    if (!(outcome instanceof Failure)) return outcome;
    // An observer's own trouble in reaching Proxmox must not doom the guest.
    if (outcome.code === 'unreachable') job.input();
    const failure = { step: this.#step, code: outcome.code, message: job.redact(outcome.message) };
    job.remember('setback', failure);
    return retreat(job, this.crew.work, this.item, failure);
  }

  async #do<T>(step: Step, schema: z.ZodType<T>, work: () => Promise<T>): Promise<T> {
    this.#step = step;
    const value = await once(this.job, `step/${step}`, schema, work);
    this.crew.stepDone();
    return value;
  }

  async #build(): Promise<GuestSummary> {
    const { job, item } = this;
    const { recipe } = item;
    const wanted = (): GivenConfig => settingsFor(job.input(), item.guest.type, item.ip);
    const born = await this.#do('create', guestSummary, async () => ({
      ...item.guest,
      ...(await (recipe.by === 'clone' ? beginClone(job, recipe.work) : beginCreation(job, recipe.work, wanted))),
    }));
    await once(job, 'marks', identity, async () => identityOf(await readConfig(job, born)));
    const guest = await this.#do('place', guestSummary, async () =>
      recipe.by === 'clone' ? summaryOf(await finishClone(job, recipe.work, born.vmid)) : born,
    );
    return this.#do('configure', guestSummary, async () => {
      if (recipe.by === 'create') return finishCreation(job, recipe.work, guest.vmid);
      await setUpClone(job, guest, wanted, recipe.grow);
      // Its config can have changed the marks that it is known by.
      job.remember('marks', identityOf(await readConfig(job, guest)));
      await noteCreation(job, guest);
      return guest;
    });
  }

  async #advance(): Promise<Provisioned> {
    const { job, crew } = this;
    const { statics } = this.item;
    const built = await crew.building(() => this.#build());
    const guest = await this.#do('start', guestSummary, () => powerStep(built, 'start').run(job));
    const agent = await this.#do('agent', finding, () => awaitAgent(job, guest));
    if (agent.gap && crew.work.runs) throw new Failure('failed', `run cannot be honoured, since ${agent.gap}`);
    const ifReachable = (look: () => Promise<Finding>) => async (): Promise<Finding> => (agent.gap ? {} : look());
    const setup = await this.#do(
      'cloud-init',
      finding,
      ifReachable(() => awaitCloudInit(job, guest, crew.work.execRefusal)),
    );
    const network = await this.#do(
      'address',
      finding,
      ifReachable(() => awaitAddresses(job, guest, statics)),
    );
    const gaps = [agent, setup, network].flatMap(({ gap }) => gap ?? []);
    if (!network.addresses && statics.length > 0) gaps.push(`Its config gives it ${some(statics)}.`);
    const result = {
      ...guest,
      addresses: network.addresses ?? [],
      verified: gaps.length === 0,
      unverified: gaps.join(' ') || undefined,
      cloud_init: setup.cloudInit,
    };
    this.#step = 'run';
    const output = crew.work.runs ? await runInGuest(job, guest, false, () => scriptOf(job.input())) : undefined;
    crew.stepDone();
    return { ...result, ...(output && showOutput(job, output)) };
  }
}
