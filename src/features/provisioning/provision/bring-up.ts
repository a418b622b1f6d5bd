import * as z from 'zod';
import { type GuestSummary, guestSummary, readConfig, summaryOf } from '../../../cluster/guest.ts';
import type { Limiter } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { type Identity, identityOf, isSameGuest } from '../../../guard/guest-facts.ts';
import { outputFields, showOutput } from '../../../jobs/command-output.ts';
import { noteCreation } from '../../../jobs/guests/new-guest.ts';
import { provenIdentity } from '../../../jobs/guests/own-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import { slot } from '../../../jobs/slot.ts';
import { asText } from '../../../pve/values.ts';
import { runInGuest } from '../../commands/agent-exec/index.ts';
import { powerStep } from '../../guests/power/index.ts';
import { beginClone, finishClone } from '../clone/index.ts';
import { beginCreation, finishCreation, type GivenConfig } from '../create-guest/index.ts';
import { existingFields } from './earlier.ts';
import { type Failed, handleFailure, stepFailure } from './failure.ts';
import { setUpClone } from './from-template.ts';
import { asTexts, type ProvisionInput, scriptOf, settingsFor } from './input.ts';
import { awaitAddresses, awaitAgent, awaitCloudInit, type Finding, requireInstance } from './readiness.ts';
import {
  ADDRESSES,
  AGENT,
  CLOUD_INIT,
  CONFIGURED,
  CREATED,
  IDENTITY,
  PLACED,
  STARTED,
  type StepSlot,
} from './slots.ts';
import { insertCidata, instanceIdOf, removeCidata } from './user-data/drive.ts';
import type { Item, ProvisionWork, Step } from './work.ts';

const FAILURE = slot('setback', stepFailure);
const ISO_LEFT = slot('cidata/left', z.object({ volume: z.string().optional() }));

export const provisionedFields = guestSummary.extend({
  addresses: z.array(z.string()),
  verified: z.boolean().optional(),
  unverified: z.string().optional(),
  reachability: z.enum(['dhcp_lease', 'not_checked']).optional(),
  ...existingFields.partial().shape,
  cloud_init: z.string().optional(),
  /** The ISO with its user data, if that is still on the storage. */
  user_data_iso: z.string().optional(),
  ...outputFields.partial().shape,
});

type Provisioned = z.infer<typeof provisionedFields>;

/** What the guests of one job share. */
export interface SharedProgress {
  work: ProvisionWork;
  /** Limits how many guests copy disks at once, since that loads the storage. Waiting for a boot is not limited. */
  building: Limiter;
  stepDone(): void;
}

/** Creates, configures and starts one guest. If a step fails, it cleans up where that is safe. */
export class BringUp {
  #step: Step = 'create';
  /** These are tracked separately, since a failed read is no reason to remove the guest. */
  readonly #failedReads = new Set<unknown>();
  private readonly job: Job<ProvisionInput>;

  constructor(
    job: Job<ProvisionInput>,
    private readonly item: Item,
    private readonly shared: SharedProgress,
  ) {
    const noteFailure = (error: unknown): never => {
      this.#failedReads.add(error);
      throw error;
    };
    this.job = { ...job, api: { ...job.api, get: (...read) => job.api.get(...read).catch(noteFailure) } };
  }

  async run(): Promise<Provisioned | Failed> {
    const { job } = this;
    // After a failure a replay must continue the clean-up, and not try the failed step again.
    const earlier = job.recall(FAILURE);
    if (earlier) return handleFailure(job, this.shared.work, this.item, earlier);
    const outcome = await attempt(this.#advance());
    if (!(outcome instanceof Failure)) return outcome;
    // That `pve_wait` cannot reach Proxmox must not count as the guest's failure.
    if (outcome.code === 'unreachable') job.stopIfObserving();
    const { code, message } = outcome;
    const failure = { step: this.#step, code, message: job.redact(message), inRead: this.#failedReads.has(outcome) };
    job.remember(FAILURE, failure);
    return handleFailure(job, this.shared.work, this.item, failure);
  }

  async #do<T>(result: StepSlot<T>, work: () => Promise<NoInfer<T>>): Promise<T> {
    this.#step = result.step;
    const value = await once(this.job, result, work);
    this.shared.stepDone();
    return value;
  }

  async #build(): Promise<GuestSummary> {
    const { job, item } = this;
    const { recipe } = item;
    const wanted = (): GivenConfig => settingsFor(job.input(), item.guest.type, item.ip);
    const created = await this.#do(CREATED, async () => ({
      ...item.guest,
      ...(await (recipe.by === 'clone' ? beginClone(job, recipe.work) : beginCreation(job, recipe.work, wanted))),
    }));
    const first = await once(
      job,
      IDENTITY,
      async () => provenIdentity(job, created.vmid) ?? identityOf(await readConfig(job, created)),
    );
    const guest = await this.#do(PLACED, async () =>
      recipe.by === 'clone' ? summaryOf(await finishClone(job, recipe.work, created.vmid)) : created,
    );
    return this.#do(CONFIGURED, async () => {
      if (recipe.by === 'create') await finishCreation(job, recipe.work, guest.vmid, wanted);
      else
        await setUpClone(
          job,
          guest,
          () => ({ ...wanted(), ...recipe.devices }),
          recipe.grow,
          item.cidata !== undefined,
        );
      // Moving it and setting it up can change its identity.
      const now = identityOf(await readConfig(job, guest));
      const asked = (): Identity => identityOf(asTexts(wanted()));
      if (isSameGuest(first, now) || isSameGuest(asked(), now)) job.remember(IDENTITY, now);
      await noteCreation(job, guest);
      if (item.cidata)
        await insertCidata(job, guest, item.cidata, () => ({
          text: job.input().user_data ?? '',
          password: asText(wanted().cipassword) || undefined,
        }));
      return guest;
    });
  }

  async #awaitCloudInit(guest: GuestSummary): Promise<Finding> {
    const found = await awaitCloudInit(this.job, guest, this.shared.work.execRefusal);
    const instanceId = this.item.cidata?.isSecondUse && instanceIdOf(this.job);
    if (instanceId && !found.gap) await requireInstance(this.job, guest, instanceId);
    return found;
  }

  /** Returns the ISO with the guest's user data, if that stays. */
  async #removeIso(guest: GuestSummary, whyNot: string | undefined): Promise<string | undefined> {
    const { job } = this;
    const { cidata } = this.item;
    if (!cidata) return undefined;
    const left = await once(job, ISO_LEFT, async () => {
      const staying = await removeCidata(job, guest, cidata, whyNot);
      if (staying) job.warn(staying.words);
      return { volume: staying?.volume };
    });
    return left.volume;
  }

  async #advance(): Promise<Provisioned> {
    const { job, shared } = this;
    const { statics, cidata } = this.item;
    const built = await shared.building(() => this.#build());
    const guest = await this.#do(STARTED, () => powerStep(built, 'start').run(job));
    const agent = await this.#do(AGENT, () => awaitAgent(job, guest, cidata?.installsAgent));
    if (agent.gap && shared.work.runs) throw new Failure('failed', `run cannot be honoured, since ${agent.gap}`);
    const ifReachable = (look: () => Promise<Finding>) => async (): Promise<Finding> => (agent.gap ? {} : look());
    const setup = await this.#do(
      CLOUD_INIT,
      ifReachable(() => this.#awaitCloudInit(guest)),
    );
    const isoLeft = await this.#removeIso(guest, agent.gap ?? setup.gap);
    const network = await this.#do(
      ADDRESSES,
      ifReachable(() => awaitAddresses(job, guest, this.item)),
    );
    const gaps = [agent, setup, network].flatMap(({ gap }) => gap ?? []);
    if (!network.addresses && statics.length > 0) gaps.push(`Its config gives it ${joinFirst(statics)}.`);
    // Without cloud-init, the guest did not take its settings from the config.
    const isLeased = network.leased && (guest.type === 'container' || (setup.cloudInit && !setup.gap));
    const result: Provisioned = {
      ...guest,
      addresses: network.addresses ?? [],
      verified: gaps.length === 0,
      unverified: gaps.join(' ') || undefined,
      reachability: isLeased ? 'dhcp_lease' : 'not_checked',
      cloud_init: setup.cloudInit,
      user_data_iso: isoLeft,
    };
    this.#step = 'run';
    const output = shared.work.runs ? await runInGuest(job, guest, false, () => scriptOf(job.input())) : undefined;
    shared.stepDone();
    return { ...result, ...(output && showOutput(job, output)) };
  }
}
