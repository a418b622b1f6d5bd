import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { known, nicsOf } from '../../../cluster/firewall/model.ts';
import { type GuestSummary, summaryOf } from '../../../cluster/guest.ts';
import type { Found } from '../../../cluster/guests/find-guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { Failure } from '../../../core/errors.ts';
import { isSelector } from '../../../core/selector.ts';
import { eachGuest, type GuestOperation } from '../../../jobs/guests/each-guest.ts';
import { type Job, partOf } from '../../../jobs/job.ts';
import type { Operation, Plan } from '../../../jobs/operation.ts';
import { fieldsOf } from '../../../pve/api/firewall.ts';
import { getGuestConfig } from '../../../pve/api/guests.ts';
import { configureOne, configureWork } from '../../guests/configure/index.ts';
import { type Firewalls, nameOf, type Owner, ownRuleset, readFirewalls, vmidOf } from './firewalls.ts';
import { checkInput, describesTraffic, type FirewallInput, intent } from './intent.ts';
import { accessDigest } from './lockout.ts';
import { type FirewallFields, readOutcome, warnOfState } from './outcome.ts';
import { planIntent, planRemoval } from './plan-rules.ts';
import { PRIVILEGES } from './privileges.ts';
import { planSwitch } from './switch.ts';
import { applyWrites, firewallWrites } from './work.ts';
import { ruleSteps } from './write-rules.ts';

const firewallWork = firewallWrites.extend({
  intent: intent.optional(),
  /** Gives a guest's NICs `firewall=1`. */
  nics: configureWork.optional(),
  /** The steps that change something. */
  did: z.array(z.string()),
});

type Work = z.infer<typeof firewallWork>;

async function requireRights(context: Context, owner: Owner): Promise<void> {
  if (owner.kind === 'guest') return requirePrivileges(context, [`/vms/${owner.guest.vmid}`], PRIVILEGES.main.guest);
  await requirePrivileges(context, ['/'], PRIVILEGES[owner.kind].cluster);
  if (owner.kind === 'node') await requirePrivileges(context, [`/nodes/${owner.node}`], PRIVILEGES.node.node);
}

/** `pve_configure` keeps the other parts of each NIC, notices what stays pending, and can undo it. */
async function planNics(context: Context, { guest }: Firewalls, found: Found): Promise<Plan<Work['nics']> | undefined> {
  // This config has the pending changes applied, which the next start puts in force.
  const next = nicsOf(await getGuestConfig(context.api, found.guest, {}));
  const running = (guest && known(guest.nics)) ?? [];
  // To set a NIC whose removal is pending would bring it back.
  const open = next.filter(({ key, firewall }) => !firewall || running.some((nic) => nic.key === key && !nic.firewall));
  if (open.length === 0) return undefined;
  const set = Object.fromEntries(open.map(({ key }) => [key, 'firewall=1']));
  return configureOne.plan(found, { vmid: String(found.guest.vmid), set }, context);
}

async function planFirewall(context: Context, owner: Owner, input: FirewallInput, found?: Found): Promise<Plan<Work>> {
  const { action } = input;
  await requireRights(context, owner);
  const firewalls = await readFirewalls(context, owner);
  const base = { owner, reachedIn: accessDigest(context, firewalls) };
  if (action === 'enable' || action === 'disable') {
    const nics = action === 'enable' && found ? await planNics(context, firewalls, found) : undefined;
    const { steps, change } = await planSwitch(context, firewalls, Number(action === 'enable'), { withNics: !!nics });
    warnOfState(context, firewalls, action);
    const did = change ? [`turn ${action === 'enable' ? 'on' : 'off'} the firewall of ${nameOf(owner)}`] : [];
    // The NICs go first, so that the guest's switch starts the filtering at one stroke.
    return { steps: [...(nics?.steps ?? []), ...steps], work: { ...base, switch: change, nics: nics?.work, did } };
  }
  const planned =
    action === 'remove'
      ? { changes: await planRemoval(context, firewalls, input), intent: undefined }
      : await planIntent(context, firewalls, input);
  const { changes } = planned;
  warnOfState(context, firewalls, action, changes);
  const idle = { vmid: vmidOf(owner), action: `leave the firewall of ${nameOf(owner)} as it is` };
  const rules = { before: ownRuleset(firewalls).rules.map(fieldsOf), changes };
  return {
    steps: changes.length > 0 ? ruleSteps(owner, changes) : [idle],
    work: { ...base, rules, intent: planned.intent, did: changes.map(({ words }) => words) },
  };
}

async function applyFirewall(work: Work, job: Job): Promise<FirewallFields> {
  const { owner, nics } = work;
  const part = { ...partOf(job, 'nics'), input: () => ({ vmid: String(vmidOf(owner)) }) };
  const configured = nics && owner.kind === 'guest' ? await configureOne.apply(owner.guest, nics, part) : undefined;
  await applyWrites(job, work);
  const changes = [...(configured?.changes.map(({ key }) => `set firewall=1 on ${key}`) ?? []), ...work.did];
  return {
    ...(await readOutcome(job, owner, work.intent)),
    changes,
    already: changes.length === 0 || undefined,
    pending: configured?.pending.length ? configured.pending : undefined,
  };
}

const onGuest: GuestOperation<FirewallInput & { vmid: string }, Work, FirewallFields & GuestSummary> = {
  work: firewallWork,
  plan: (found, input, context) =>
    planFirewall(context, { kind: 'guest', guest: summaryOf(found.guest) }, input, found),
  apply: async (guest, work, job) => ({ ...(await applyFirewall(work, job)), ...guest }),
};

const onGuests = eachGuest(onGuest);

const work = z.union([z.object({ hosts: firewallWork }), z.object({ guests: onGuests.work })]);

export const firewall: Operation<FirewallInput, z.infer<typeof work>, object> = {
  work,

  // A fresh plan for a position would remove the rule that has moved up into it.
  repeat: ({ action }) => (action === 'remove' ? 'resend' : 'goal'),

  async plan(input, context) {
    checkInput(context, input);
    const { action, vmid, node } = input;
    if (vmid === undefined) {
      const plan = await planFirewall(
        context,
        node === undefined ? { kind: 'cluster' } : { kind: 'node', node },
        input,
      );
      return { steps: plan.steps, work: { hosts: plan.work } };
    }
    if (action === 'remove' && isSelector(vmid) && !describesTraffic(input))
      throw new Failure(
        'invalid_input',
        'a position means another rule in each guest. Give one guest, or name the rule by port and peer.',
      );
    const { steps, work: guests } = await onGuests.plan({ ...input, vmid }, context);
    return { steps, work: { guests } };
  },

  apply(stored, job) {
    if ('hosts' in stored) return applyFirewall(stored.hosts, job);
    return onGuests.apply(stored.guests, { ...job, input: () => ({ vmid: '', ...job.input() }) });
  },
};
