import type { SimGuest, SimState, Simulator } from '../../../src/sim/index.ts';
import type { Dice } from './dice.ts';
import { bootDiskOf, nameOf, settingOf, timesRun } from './facts.ts';
import { NODES } from './mischief.ts';

/** A result's fields, or those of one guest in it. */
export type Fields = Record<string, unknown>;

/** A call, with what it may touch and what its `done` would mean. */
export interface Intent {
  tool: string;
  args: Fields;
  /** The existing guests that it may change. */
  targets: number[];
  /** How many guests it may make. */
  makes?: number;
  /** Whether `done` is true of a guest that the result names. */
  holdsFor?(guest: SimGuest, said: Fields): boolean;
  /** Whether `done` is true of the cluster. */
  holds?(said: Fields): boolean;
  /** `pve_undo` can revert all of it. */
  reversible?: boolean;
  /** What the same call does when it comes again, unless it joins the unfinished one. */
  repeat?: 'makes another' | 'starts afresh';
}

export interface Scene {
  sim: Simulator;
  dice: Dice;
  /** Unique to this call: for names, and for telling its effects from others. */
  mark: string;
  /** The call before, if it is done and can be reverted. */
  last?: { change: string; before: SimState; touched: number[] };
}

type Maker = (scene: Scene) => Intent | undefined;

const isVm = ({ kind }: SimGuest) => kind === 'qemu';
const runs = ({ state }: SimGuest) => state === 'running';
const hasAgent = (guest: SimGuest) => isVm(guest) && runs(guest) && !nameOf(guest).startsWith('blank');
const snapshotsOf = ({ snapshots }: { snapshots: { name: string }[] }) => snapshots.map(({ name }) => name);

function ours({ sim }: Scene) {
  return [...sim.guests.values()].filter((guest) => !guest.config.template && /^(?!rival)./.test(nameOf(guest)));
}

/** An intent for one of our guests that fit, by id or name, or for several by a selector. */
function forGuests(
  fits: (guest: SimGuest) => boolean,
  make: (scene: Scene, first: SimGuest) => Omit<Intent, 'targets'> & { single?: boolean },
): Maker {
  return (scene) => {
    const { dice } = scene;
    const candidates = ours(scene).filter(fits);
    const first = dice.pick(candidates);
    if (!first) return undefined;
    const { single, args, ...intent } = make(scene, first);
    const many = !single && dice.chance(0.25);
    const targets = [...new Set([first, ...(many ? [dice.pick(candidates), dice.pick(candidates)] : [])])].map(
      ({ vmid }) => vmid,
    );
    const vmid = many ? `vmid:${targets.join()}` : dice.pick([String(first.vmid), nameOf(first)]);
    return { ...intent, args: { vmid, ...args }, targets };
  };
}

const any = () => true;

const GOALS = { start: 'running', resume: 'running', stop: 'stopped', shutdown: 'stopped', suspend: 'paused' };

const power = forGuests(any, ({ dice, sim }, first) => {
  const possible = { stopped: ['start'], paused: ['resume', 'stop'], running: ['stop', 'shutdown', 'reboot'] };
  const action = dice.pick([...possible[first.state], ...(isVm(first) && runs(first) ? ['reset', 'suspend'] : [])]);
  const boots = new Map([...sim.guests.values()].map(({ vmid, boot }) => [vmid, boot.at]));
  const goal = GOALS[action as keyof typeof GOALS];
  return {
    tool: 'pve_power',
    args: { action },
    repeat: goal ? 'starts afresh' : undefined,
    reversible: action === 'start' || action === 'shutdown',
    holdsFor: (guest) => (goal ? guest.state === goal : runs(guest) && guest.boot.at !== boots.get(guest.vmid)),
  };
});

const clone: Maker = (scene) => {
  const { dice, mark, sim } = scene;
  const source = dice.pick([sim.guest(9000), sim.guest(9100), dice.pick(ours(scene)) ?? sim.guest(9000)]);
  const name = dice.pick([undefined, `${nameOf(source).slice(0, 5)}-${mark}`]);
  const target = dice.pick([undefined, undefined, dice.pick(NODES)]);
  const newid = dice.chance(0.2) ? dice.between(500, 5000) : undefined;
  return {
    tool: 'pve_clone',
    args: { vmid: source.vmid, name, newid, target, full: dice.pick([undefined, true]) },
    targets: [],
    makes: 1,
    reversible: true,
    repeat: name === undefined && newid === undefined ? 'makes another' : undefined,
    holdsFor: (guest) =>
      nameOf(guest) === (name ?? `${nameOf(source)}-${guest.vmid}`) &&
      guest.node === (target ?? source.node) &&
      guest.vmid === (newid ?? guest.vmid) &&
      bootDiskOf(guest).gib === bootDiskOf(source).gib,
  };
};

const create: Maker = ({ dice, mark }) => {
  const [name, start] = [`blank-${mark}`, dice.chance(0.5)];
  const kind = dice.pick([{ type: 'vm' }, { type: 'container', image: 'debian-12-standard_12.7-1_amd64.tar.zst' }]);
  return {
    tool: 'pve_create_guest',
    args: { ...kind, name, start, disk: '9G' },
    targets: [],
    makes: 1,
    reversible: !start,
    holdsFor: (guest) => nameOf(guest) === name && runs(guest) === start && bootDiskOf(guest).gib === 9,
  };
};

const provision: Maker = ({ dice, mark }) => {
  const count = dice.pick([1, 1, 2]);
  const run = dice.pick([undefined, `echo ${mark}`]);
  const node = dice.pick(['oak', 'oak', 'elm']);
  return {
    tool: 'pve_provision',
    args: { from: 'tpl-deb', name: `app-${mark}`, count, node, cores: 3, disk: '25G', run },
    targets: [],
    makes: count,
    holdsFor: (guest) =>
      nameOf(guest).startsWith(`app-${mark}`) &&
      runs(guest) &&
      guest.node === node &&
      settingOf(guest, 'cores') === '3' &&
      bootDiskOf(guest).gib === 25 &&
      timesRun(guest, mark) === (run ? 1 : 0),
  };
};

const settings = forGuests(any, ({ dice, mark }) => {
  const cores = dice.between(1, 8);
  const pool = dice.pick([undefined, undefined, 'lab']);
  return {
    tool: 'pve_configure',
    args: { set: { cores, tags: `+${mark}`, ...(pool && { pool }) } },
    reversible: true,
    holdsFor: (guest) =>
      settingOf(guest, 'cores') === String(cores) &&
      settingOf(guest, 'tags').includes(mark) &&
      (!pool || guest.pool === pool),
  };
});

const disks = forGuests(any, ({ dice, mark }, first) => {
  const { key, storage, gib } = bootDiskOf(first);
  const count = (guest: SimGuest) => Object.keys(guest.config).filter((name) => /^(scsi|unused)\d/.test(name)).length;
  const had = count(first);
  const to = storage === 'ceph' ? 'local-lvm' : 'ceph';
  const edit = dice.pick([
    {
      args: { set: { tags: `+${mark}` }, resize: { [key]: '+1G' } },
      holdsFor: (guest: SimGuest) => bootDiskOf(guest).gib === gib + 1 && settingOf(guest, 'tags').includes(mark),
    },
    { args: { move: { [key]: to } }, holdsFor: (guest: SimGuest) => bootDiskOf(guest).storage === to },
    ...(isVm(first)
      ? [{ args: { set: { [`scsi${had}`]: 'ceph:2' } }, holdsFor: (guest: SimGuest) => count(guest) === had + 1 }]
      : []),
  ]);
  return { tool: 'pve_configure', single: true, ...edit };
});

const snapshot = forGuests(any, ({ mark }) => ({
  tool: 'pve_snapshot',
  args: { action: 'create', name: mark },
  reversible: true,
  holdsFor: (guest) => snapshotsOf(guest).includes(mark),
}));

const fromSnapshot = forGuests(
  ({ snapshots }) => snapshots.length > 0,
  ({ dice, sim }, first) => {
    const [name, action, ran] = [dice.pick(snapshotsOf(first)), dice.pick(['rollback', 'delete']), runs(first)];
    const earlier = sim.tasks.length;
    const rolledBack = () =>
      sim.tasks.slice(earlier).some(({ type, exitStatus }) => type.endsWith('rollback') && exitStatus === 'OK');
    return {
      tool: 'pve_snapshot',
      single: true,
      args: { action, name },
      holdsFor: (guest) =>
        action === 'delete'
          ? !snapshotsOf(guest).includes(name)
          : rolledBack() && guest.config.parent === name && (runs(guest) || !ran),
    };
  },
);

const backup = forGuests(any, ({ sim }) => {
  const before = sim.state().volumes;
  return {
    tool: 'pve_backup',
    args: { storage: 'nas' },
    holdsFor: ({ vmid }, said) =>
      !before[String(said.backup)] && sim.state().volumes[String(said.backup)]?.vmid === vmid,
  };
});

const restore: Maker = ({ sim, dice, mark }) => {
  const [backup] = dice.pick(Object.entries(sim.state().volumes).filter(([id]) => id.startsWith('nas:backup/'))) ?? [];
  const [name, start] = [`blank-${mark}`, dice.chance(0.3)];
  return {
    tool: 'pve_restore',
    args: { backup, name, start, isolated: true },
    targets: [],
    makes: 1,
    holdsFor: (guest) =>
      nameOf(guest) === name &&
      runs(guest) === start &&
      bootDiskOf(guest).gib > 0 &&
      settingOf(guest, 'net0').includes('link_down=1'),
  };
};

const overwrite: Maker = ({ sim }) => {
  const web = sim.guests.get(120);
  if (web?.state !== 'stopped' || nameOf(web) !== 'web-a') return undefined;
  const earlier = sim.tasks.length;
  return {
    tool: 'pve_restore',
    args: { vmid: 120, overwrite: true },
    targets: [120],
    holdsFor: () =>
      sim.tasks.slice(earlier).some(({ type, exitStatus }) => type === 'qmrestore' && exitStatus === 'OK'),
  };
};

const migrate = forGuests(any, ({ dice }, first) => {
  const target = dice.pick(NODES.filter((node) => node !== first.node));
  return { tool: 'pve_migrate', args: { target }, reversible: true, holdsFor: ({ node }) => node === target };
});

const drain: Maker = ({ sim, dice }) => {
  const node = dice.pick(['elm', 'ash']);
  const residents = () => [...sim.guests.values()].filter((guest) => guest.node === node).map(({ vmid }) => vmid);
  return {
    tool: 'pve_drain',
    args: { node },
    targets: residents(),
    holdsFor: (guest) => guest.node !== node,
    holds: () => residents().length === 0,
  };
};

const destroy = forGuests(any, () => ({
  tool: 'pve_destroy',
  args: { stop: true, purge: true },
  holdsFor: () => false,
}));

const exec = forGuests(hasAgent, ({ dice, mark }) => {
  const snapshot = dice.chance(0.2);
  return {
    tool: 'pve_agent_exec',
    args: { command: ['sh', '-c', `sleep ${dice.pick([0, 0, 2])}; echo ${mark}`], snapshot },
    holdsFor: (guest, said) =>
      timesRun(guest, mark) === 1 &&
      said.stdout === `${mark}\n` &&
      (!snapshot || snapshotsOf(guest).includes(String(said.snapshot))),
  };
});

const file = forGuests(hasAgent, ({ mark }) => ({
  tool: 'pve_guest_file',
  single: true,
  args: { path: '/etc/motd', action: 'write', content: mark },
  holdsFor: ({ files }) => files.get('/etc/motd')?.toString() === mark,
}));

const download: Maker = ({ sim, mark }) => ({
  tool: 'pve_download',
  args: { url: `https://images.example.test/${mark}.iso` },
  targets: [],
  holds: () => Object.keys(sim.state().volumes).some((id) => id.includes(`/${mark}.iso`)),
});

/** A relative size, which grows the disk again each time it is sent. */
const raw: Maker = (scene) => {
  const guest = scene.dice.pick(ours(scene));
  if (!guest) return undefined;
  const { key, gib } = bootDiskOf(guest);
  const path = `/nodes/${guest.node}/${guest.kind}/${guest.vmid}/resize`;
  return {
    tool: 'pve_api',
    args: { method: 'PUT', path, params: { disk: key, size: '+1G' } },
    targets: [guest.vmid],
    holds: () => bootDiskOf(guest).gib === gib + 1,
  };
};

const undo: Maker = ({ sim, last }) => {
  const outline = (guest?: SimState['guests'][number]) =>
    guest && !nameOf(guest).startsWith('rival')
      ? [guest.node, guest.state, guest.pool, snapshotsOf(guest), settingOf(guest, 'cores'), settingOf(guest, 'tags')]
      : [];
  return (
    last && {
      tool: 'pve_undo',
      args: { change: last.change },
      targets: last.touched,
      holds: () =>
        last.touched.every((id) => outline(sim.state().guests[id]).join() === outline(last.before.guests[id]).join()),
    }
  );
};

const look: Maker = (scene) => {
  const guest = scene.dice.pick(ours(scene));
  const known = ours(scene).map(({ vmid }) => vmid);
  const listsAll = ({ items, warnings }: Fields) =>
    warnings !== undefined || known.every((vmid) => (items as Fields[]).some((item) => item.vmid === vmid));
  return guest && scene.dice.chance(0.5)
    ? { tool: 'pve_guest', args: { vmid: nameOf(guest) }, targets: [] }
    : { tool: 'pve_list', args: {}, targets: [], holds: listsAll };
};

const MAKERS = [
  [power, power, power, clone, clone, create, provision, settings, disks, snapshot, fromSnapshot, backup, restore],
  [overwrite, migrate, drain, destroy, exec, exec, file, download, raw, look],
].flat();

/** A call that makes sense on the cluster as it is now. */
export function chooseIntent(scene: Scene): Intent {
  const maker = scene.last && scene.dice.chance(0.35) ? undo : scene.dice.pick(MAKERS);
  return maker(scene) ?? chooseIntent(scene);
}
