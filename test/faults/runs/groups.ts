import type { SimRequest } from '../../../src/sim/index.ts';
import { layoutOf } from './estates.ts';
import { bootDiskOf } from './facts.ts';
import {
  backupTo,
  chooseIntent,
  cloneOf,
  cloneSource,
  drainOf,
  gibOf,
  type Intent,
  MAKERS,
  ours,
  type Scene,
} from './intents.ts';

/** Makes different calls that run at once, one for each scene. */
type GroupMaker = (scenes: [Scene, Scene, ...Scene[]]) => Intent[] | undefined;

const onDifferentGuests: GroupMaker = (scenes) => {
  const busy: number[] = [];
  const intents = scenes.map((scene) => {
    const intent = chooseIntent({ ...scene, busy }, MAKERS.sideBySide);
    busy.push(...intent.targets, ...(intent.source ? [intent.source] : []));
    return intent;
  });
  // If one call freed an id and another took it, the two guests could not be told apart afterwards.
  const freesId = intents.some(
    ({ tool, targets }) => tool === 'pve_destroy' && targets.some((id) => id < layoutOf(scenes[0].sim).firstHighId),
  );
  return freesId ? undefined : intents;
};

const coldAndHotBackup: GroupMaker = ([scene]) => {
  const { sim, random } = scene;
  const guest = random.pick(ours(scene).filter(({ state, ha }) => state === 'running' && !ha));
  if (!guest) return undefined;
  return ['stop', 'snapshot'].map((mode) => ({
    ...backupTo(sim, layoutOf(sim).backups, { vmid: guest.vmid, mode }),
    targets: [guest.vmid],
    sent: ({ params }) => params.mode === mode,
  }));
};

const twoResizes: GroupMaker = ([scene]) => {
  const { sim, random } = scene;
  const guest = random.pick(ours(scene));
  if (!guest) return undefined;
  const { key, gib } = bootDiskOf(guest);
  const first = sim.requests.length;
  const sizeIn = ({ params }: SimRequest) => Number.parseInt(String(params.size), 10);
  const hasWorked = ({ accepted, task }: SimRequest) =>
    accepted && (!task || sim.tasks.some(({ upid, exitStatus }) => upid === task && exitStatus === 'OK'));
  /** Sizes are sent as absolute values, so a request is identified by how much it adds to the earlier ones. */
  const growthBy = (request: SimRequest) => {
    const earlier = sim.requests.slice(first, sim.requests.indexOf(request));
    return (
      sizeIn(request) - Math.max(gib, ...earlier.filter((each) => each.params.size && hasWorked(each)).map(sizeIn))
    );
  };
  return [2, 5].map((more) => ({
    tool: 'pve_configure',
    args: { vmid: guest.vmid, resize: { [key]: `+${more}G` } },
    targets: [guest.vmid],
    work: /\/resize$/,
    sent: (request) => growthBy(request) === more,
    holdsFor: (now, _, since) => [more, 7].includes(bootDiskOf(now).gib - gibOf(since, now.vmid)),
  }));
};

const twoDrains: GroupMaker = ([{ sim }]) => {
  const nodes = layoutOf(sim).others.slice(0, 2);
  if (nodes.length < 2) return undefined;
  return nodes.map((node) => ({ ...drainOf(sim, node), sent: ({ path }) => path.startsWith(`/nodes/${node}/`) }));
};

const clonesOfOne: GroupMaker = (scenes) => {
  const source = cloneSource(scenes[0]);
  return scenes.map((scene) => cloneOf({ ...scene, busy: [] }, source));
};

const GROUPS = {
  'different guests': onDifferentGuests,
  'cold and hot backup': coldAndHotBackup,
  'two resizes': twoResizes,
  'two drains': twoDrains,
  'clones of one guest': clonesOfOne,
};

export const GROUP_KINDS = Object.keys(GROUPS) as (keyof typeof GROUPS)[];

export function chooseGroup(scenes: Parameters<GroupMaker>[0]): { kind: string; intents: Intent[] } {
  const kind = scenes[0].random.pick([...GROUP_KINDS, 'different guests', 'different guests'] as const);
  const intents = GROUPS[kind](scenes);
  return intents ? { kind, intents } : chooseGroup(scenes);
}
