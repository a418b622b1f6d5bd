import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { isOnTrial, isSwitchedOn, known } from '../../../cluster/firewall/model.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import type { Job } from '../../../jobs/job.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { wasSent, write } from '../../../jobs/write.ts';
import { pingNode } from '../../../pve/api/cluster.ts';
import { type FirewallOptions, getFirewallOptions, setFirewallOptions } from '../../../pve/api/firewall.ts';
import { hasReason } from '../../../pve/errors.ts';
import type { ApiRequest } from '../../../pve/request.ts';
import { readExposure } from './exposure.ts';
import { type Firewalls, nameOf, type Owner, ownRuleset, vmidOf, withFilteredNics, withSwitch } from './firewalls.ts';
import { refuseLockout, refuseLockoutByGuests } from './lockout.ts';
import { statingAdvice, statingCall } from './own-address.ts';
import { STALE_DIGEST } from './write-rules.ts';

/** An absent value means that `enable` is not set. */
export const switchChange = z.object({
  from: z.number().optional(),
  to: z.number().optional(),
  /** Of the options that the plan was made for. */
  digest: z.string().optional(),
  /** The nodes that must still answer during the trial. */
  trial: z.array(z.string()).optional(),
});

export type SwitchChange = z.infer<typeof switchChange>;

/** Any value above 1 starts the trial. */
const TRIAL = 2;
/** The node that answers applies the trial at once, and the others within 10 s. */
const SETTLE_MS = 12_000;
/** A blocked connection is not refused, but hangs. */
const CONNECT_MS = 10_000;

function requestFor(owner: Owner, enable: number | undefined, digest?: string): ApiRequest {
  return setFirewallOptions(owner, enable === undefined ? { delete: 'enable', digest } : { enable, digest });
}

export function isOn(owner: Owner, enable: number | undefined): boolean {
  return isSwitchedOn(owner.kind, { enable });
}

/** Plans to set the owner's switch. `withNics` says that an earlier step makes all of a guest's NICs filter. */
export async function planSwitch(
  context: Context,
  firewalls: Firewalls,
  to: number | undefined,
  { withNics = false, reachedIn }: { withNics?: boolean; reachedIn?: string } = {},
): Promise<{ steps: PlanStep[]; change?: SwitchChange }> {
  const { owner, nodes } = firewalls;
  const { options } = ownRuleset(firewalls);
  const [vmid, name, turnsOn] = [vmidOf(owner), nameOf(owner), isOn(owner, to)];
  const isSet = !isOnTrial(options) && isOn(owner, options.enable) === turnsOn;
  if (isSet && !withNics)
    return { steps: [{ vmid, action: `leave the firewall of ${name} ${turnsOn ? 'on' : 'off'}` }] };

  const isTrial = turnsOn && owner.kind === 'cluster';
  // A trial lapses to off, so that is what an undo returns to.
  const change = isSet ? undefined : { from: isOnTrial(options) ? 0 : options.enable, to, digest: options.digest };
  const request = change && requestFor(owner, isTrial ? TRIAL : to, options.digest);
  const asking = (action: string): Partial<PlanStep> => ({
    vmid,
    request,
    concerns: [action],
    summary: { action, vmids: [], forGuests: `${turnsOn ? 'begin to filter' : 'stop filtering'} the traffic of` },
  });
  if (!turnsOn) {
    const opened = owner.kind === 'cluster' ? 'every node and guest' : owner.kind === 'node' ? 'the node itself' : 'it';
    const action = `turn off the firewall of ${name}, which opens every port of ${opened}`;
    return { steps: [{ ...asking(action), action }], change };
  }

  const after = (before: Firewalls): Firewalls => withSwitch(withNics ? withFilteredNics(before) : before, to);
  const now = isTrial ? withSwitch(firewalls, 0) : firewalls;
  const ownAddress = await refuseLockout(context, now, after, { isTrial, reachedIn });
  const { brief, filtered, reachable, guests } = await readExposure(context, after(firewalls));
  await refuseLockoutByGuests(context, guests);
  const action = `turn on the firewall of ${name}`;
  const steps: PlanStep[] = [
    { ...asking(`${action}, ${brief}`), action: isTrial ? `${action} for Proxmox's trial of 60 s` : action },
    { vmid, action: filtered },
    { vmid, action: reachable },
  ];
  if (!isTrial || !change) return { steps, change };
  const doubt = ownAddress ? '' : ', which alone can show that our address is let in, since a proxy or NAT may hide it';
  steps.push({ action: `keep it on if every node answers over a new connection${doubt}` });
  const trial = nodes.flatMap(({ node, options: own }) => (known(own) ? node : []));
  return { steps, change: { ...change, trial } };
}

async function setSwitch(
  job: Job,
  name: string,
  owner: Owner,
  enable: number | undefined,
  digest: string | undefined,
): Promise<void> {
  const isThere = (options: FirewallOptions): boolean =>
    enable === TRIAL ? isOnTrial(options) : options.enable === enable;
  const words = `the firewall of ${nameOf(owner)} ${isOn(owner, enable) ? 'on' : 'off'}${enable === TRIAL ? ' for a trial of 60 s' : ''}`;
  const outcome = await attempt(
    write(job, name, {
      request: requestFor(owner, enable, digest),
      tookEffect: async () => isThere(await getFirewallOptions(job.api, owner)),
      doing: `turning ${words}`,
      did: `turned ${words}`,
    }),
  );
  if (hasReason(outcome, STALE_DIGEST))
    throw new Failure(
      'conflict',
      `the firewall options of ${nameOf(owner)} have changed meanwhile, and were left as they are. Repeat the call if it is still wanted.`,
    );
  if (outcome instanceof Failure) throw outcome;
}

function unconfirmed(job: Job, owner: Owner, cause: Failure): Failure {
  return new Failure(
    'failed',
    `the firewall was not kept on, since a new connection failed during its trial: ${cause.message} Proxmox turns it off by itself about 70 s after the trial began, and new connections may fail until then. Then let us in with ${statingCall(job, owner)}, and repeat this call. ${statingAdvice(job)}`,
  );
}

/** Gives the digest of the running trial, as read over a connection that the firewall has had to let in. */
async function testTrial(job: Job, owner: Owner, nodes: readonly string[]): Promise<string | undefined> {
  job.stopIfObserving();
  job.progress('waiting for the nodes to apply the trial');
  await job.clock.sleep(SETTLE_MS, job.signal);
  job.api.reconnect();
  const options = await attempt(
    Promise.all(nodes.map((node) => pingNode(job.api, node, CONNECT_MS))).then(() =>
      getFirewallOptions(job.api, owner),
    ),
  );
  if (options instanceof Failure) throw unconfirmed(job, owner, options);
  if (isOn(owner, options.enable)) return options.digest;
  throw new Failure(
    'failed',
    "the trial lapsed or was ended before it was confirmed, so the cluster's firewall is off. Repeat the call.",
  );
}

export async function applySwitch(job: Job, owner: Owner, { to, digest, trial }: SwitchChange): Promise<void> {
  if (!trial) return setSwitch(job, 'switch', owner, to, digest);
  await setSwitch(job, 'trial', owner, TRIAL, digest);
  // The digest keeps a late confirmation from turning on what has lapsed.
  const running = wasSent(job, 'switch') ? digest : await testTrial(job, owner, trial);
  await setSwitch(job, 'switch', owner, to, running);
}
