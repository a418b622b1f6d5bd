import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { checkGuestName } from '../../../cluster/guests/names.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { requireOnNewGuest } from '../../../cluster/new-guest.ts';
import { onlineNodes } from '../../../cluster/placement/nodes.ts';
import { readReceiver } from '../../../cluster/storage/upload-room.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { plural, quote } from '../../../core/text.ts';
import type { Plan, PlanStep } from '../../../jobs/operation.ts';
import { appliedAddressesOf } from '../../../pve/cloud-init.ts';
import { agentEnabled, hasCloudInit, isWindows } from '../../../pve/guest-config.ts';
import type { Privilege } from '../../../pve/privileges.ts';
import { splitList } from '../../../pve/values.ts';
import { entryRequest } from '../../commands/agent-exec/index.ts';
import { destroyRequest } from '../../guests/destroy/index.ts';
import { powerStep } from '../../guests/power/index.ts';
import { refuseAddressesInUse } from './address-use.ts';
import { findExisting, fingerprintOf } from './earlier.ts';
import { imageOrigin, isImageName } from './from-image.ts';
import { templateOrigin } from './from-template.ts';
import { checkInput, type ProvisionInput, scriptOf, settingsFor } from './input.ts';
import { NodeChooser } from './node-chooser.ts';
import { doubtAddresses, hostOf, numberAddresses, numberNames } from './numbering.ts';
import type { Draft, Origin } from './origin.ts';
import { PRIVILEGES } from './privileges.ts';
import { CLOUD_INIT_STATUS } from './readiness.ts';
import { withSnippetChecks } from './snippets.ts';
import { type CidataWork, checkUserData, cidataSteps, planCidata } from './user-data/plan.ts';
import type { ProvisionWork } from './work.ts';

/** Refuses unless the script can be run in the guest. Returns the privileges that this needs. */
async function checkScriptEntry(
  context: Context,
  { guest, config }: Draft,
  from: string,
): Promise<readonly Privilege[]> {
  if (guest.type === 'container') {
    await context.api.locate(guest.node);
    return [];
  }
  if (isWindows(config))
    throw new Failure(
      'invalid_input',
      `run is a Unix shell script, and ${from} is Windows. Omit run, then use pve_agent_exec.`,
    );
  if (!agentEnabled(config))
    throw new Failure(
      'invalid_input',
      `run needs the guest agent, which ${from} does not enable. Omit run; or, if qemu-guest-agent is installed in it, give config {"agent":1}.`,
    );
  return PRIVILEGES.commands.guest;
}

function cloudInitStep({ guest, config }: Draft): PlanStep[] {
  if (!hasCloudInit(config) || !agentEnabled(config) || isWindows(config)) return [];
  const request = entryRequest(guest, CLOUD_INIT_STATUS, false);
  return [{ vmid: guest.vmid, action: `wait for cloud-init in ${label(guest)}`, request }];
}

/** Asking cloud-init is a command, which policy may forbid although the guests may be made. */
async function execRefusalOf({ api }: Context, draft: Draft): Promise<string | undefined> {
  if (cloudInitStep(draft).length === 0) return undefined;
  const verdict = await attempt(
    api.approve([...draft.steps, ...cloudInitStep(draft)].flatMap(({ request }) => request ?? [])),
  );
  return verdict instanceof Failure && verdict.code === 'denied' ? verdict.message : undefined;
}

/** Says why the job will not learn when cloud-init is done, if it will not. */
async function whyUnwatched(context: Context, draft: Draft): Promise<string | undefined> {
  if (!agentEnabled(draft.config)) return 'the guest agent is not enabled.';
  const newGuest = { vmid: draft.guest.vmid, pool: draft.recipe.work.pool };
  const refusal = await attempt(requireOnNewGuest(context, newGuest, PRIVILEGES.commands.guest));
  const why = refusal instanceof Failure ? refusal.message : await execRefusalOf(context, draft);
  return why && `cloud-init cannot be asked: ${why}`;
}

async function planUserData(
  context: Context,
  input: ProvisionInput,
  origin: Origin,
  drafts: Draft[],
): Promise<CidataWork[]> {
  const { user_data: text, from, count = 1, storage } = input;
  if (!text || drafts.length === 0) return [];
  const receiver = await readReceiver(context);
  const call = { text, from, count, storage, receiver, given: settingsFor(input, origin.type, undefined) };
  return mapLimited(drafts, 4, async (draft) => {
    const subject = { ...draft, isSecondUse: origin.hadUserData ?? false };
    const work = await planCidata(context, call, subject, await whyUnwatched(context, draft));
    await requireOnNewGuest(context, { vmid: draft.guest.vmid, pool: draft.recipe.work.pool }, [
      ...PRIVILEGES.userData.guest,
      ...PRIVILEGES.cloudInit.guest,
    ]);
    return work;
  });
}

function stepsOf(
  draft: Draft,
  input: ProvisionInput,
  execRefusal: string | undefined,
  cidata?: CidataWork,
): PlanStep[] {
  const { guest, steps } = draft;
  const { before = [], after = [] } = cidata ? cidataSteps(guest, cidata) : {};
  const { vmid } = guest;
  const script = (): PlanStep => ({
    vmid,
    action: `run ${quote(input.run)} in ${label(guest)}`,
    request: entryRequest(guest, scriptOf(input), false),
  });
  return [
    ...steps,
    ...before,
    {
      vmid,
      action: `start ${label(guest)}, and wait for its address`,
      request: powerStep(guest, 'start').request,
      contingent: input.keep_on_failure ? [] : [powerStep(guest, 'stop').request, destroyRequest(guest, false)],
      choices: { [`node of ${guest.name}`]: guest.node },
    },
    ...(execRefusal ? [] : cloudInitStep(draft)),
    ...after,
    ...(input.run ? [script()] : []),
  ];
}

export async function planProvision(input: ProvisionInput, context: Context): Promise<Plan<ProvisionWork>> {
  const { from, count = 1, run, keep_on_failure: keep = false } = input;
  checkInput(input);
  if (input.user_data) await checkUserData(context, input.user_data);
  const [names, ips, nodes] = [numberNames(input.name, count), numberAddresses(input, count), splitList(input.node)];
  for (const name of names) checkGuestName(name);
  for (const doubt of doubtAddresses(ips, input.gateway)) context.warn(doubt);
  const inventory = await readInventory(context, { probe: () => !input.node });
  const fingerprint = count > 1 ? fingerprintOf(context, input) : undefined;
  const existing = await findExisting(context, inventory, input, { names, fingerprint });
  const missing = names
    .map((name, index) => ({ name, ip: ips[index], node: nodes[index % nodes.length] }))
    .filter(({ name }) => !existing.some(({ guest }) => guest.name === name));
  for (const node of nodes) onlineNodes(inventory, node);
  const origin = await (isImageName(from) ? imageOrigin(context, inventory, input) : templateOrigin(context, input));
  if (origin.type === 'container' && input.user)
    throw new Failure(
      'invalid_input',
      'a container has only root, who gets the ssh_keys. Omit user, or add one with run.',
    );

  context.progress(`planning for ${plural(missing.length, 'guest')}`);
  const spread = new NodeChooser(
    context,
    inventory,
    withSnippetChecks(origin, input),
    existing.map(({ guest }) => guest.node),
  );
  const drafts: Draft[] = [];
  for (const { name, ip, node } of missing) {
    const draft = await spread.place({ name, ip }, node);
    const entry = run ? await checkScriptEntry(context, draft, from) : [];
    const newGuest = { vmid: draft.guest.vmid, pool: draft.recipe.work.pool };
    await requireOnNewGuest(context, newGuest, [...PRIVILEGES.main.guest, ...entry]);
    drafts.push(draft);
  }
  if (count > 1) for (const [node, { message }] of spread.refusals) context.warn(`${node} was left out: ${message}`);

  const cidata = await planUserData(context, input, origin, drafts);
  const items = drafts.map(({ guest, recipe, config }, index) => ({
    guest,
    recipe,
    ip: missing[index]?.ip,
    cidata: cidata[index],
    statics: appliedAddressesOf(config).map(({ cidr }) => hostOf(cidr)),
  }));
  await refuseAddressesInUse(
    context,
    items.flatMap(({ statics }) => statics),
  );
  const execRefusal = drafts[0] && (await execRefusalOf(context, drafts[0]));
  return {
    work: { items, existing, fingerprint, execRefusal, runs: Boolean(run), keep },
    steps: [
      ...existing.map(({ guest, change }) => ({ action: `leave ${label(guest)} as it is: change ${change} made it` })),
      ...drafts.flatMap((draft, index) => stepsOf(draft, input, execRefusal, cidata[index])),
    ],
  };
}
