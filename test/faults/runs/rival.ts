import type { SimGuest, Simulator } from '../../../src/sim/index.ts';
import { layoutOf } from './estates.ts';
import { nameOf, tagsOf } from './facts.ts';
import { type Intent, ours } from './intents.ts';
import type { Random } from './random.ts';

interface Opening {
  sim: Simulator;
  random: Random;
  intent: Intent;
  /** One of the call's guests. */
  guest: SimGuest;
}

interface Move {
  /** Whether the move affects what the call would do. */
  fits(opening: Opening): boolean;
  make(opening: Opening): void;
}

const wipesGuest = ({ intent }: Opening) => intent.tool === 'pve_destroy' || intent.args.overwrite === true;
const prunes = ({ intent }: Opening) => intent.args.prune === true;
const snapshotIn = (opening: Opening) =>
  opening.guest.snapshots.find(({ name }) => name === opening.intent.args.name || wipesGuest(opening));

function setTags(guest: SimGuest, tags: string[]) {
  if (tags.length > 0) guest.config.tags = tags.toSorted().join(';');
  else delete guest.config.tags;
}

const MOVES = {
  'newer backup': {
    fits: (opening) => prunes(opening) || opening.intent.args.overwrite === true,
    make(opening) {
      opening.sim.addBackup({
        vmid: opening.guest.vmid,
        storage: prunes(opening) ? 'local' : layoutOf(opening.sim).backups,
      });
    },
  },
  'retention lowered': {
    fits: prunes,
    make({ sim }) {
      sim.storage('local').retention = 'keep-last=1';
    },
  },
  'snapshot made again': {
    fits: (opening) => snapshotIn(opening) !== undefined,
    make(opening) {
      const { sim, guest } = opening;
      const old = snapshotIn(opening);
      if (!old) return;
      guest.snapshots = guest.snapshots.filter((snapshot) => snapshot !== old);
      for (const child of guest.snapshots) if (child.parent === old.name) child.parent = old.parent;
      if (guest.config.parent === old.name) delete guest.config.parent;
      sim.addSnapshot(guest.vmid, old.name);
    },
  },
  'disk added': {
    fits: wipesGuest,
    make({ sim, guest: { vmid, kind, config } }) {
      const { spare, local } = layoutOf(sim);
      // A file storage names its volumes differently.
      const disk = `${sim.storage(spare).type === 'nfs' ? local : spare}:vm-${vmid}-disk-9,size=1G`;
      Object.assign(config, kind === 'qemu' ? { scsi9: disk } : { mp9: `${disk},mp=/srv` });
    },
  },
  'guest replaced': {
    fits: (opening) => !opening.guest.ha && !prunes(opening),
    make({ sim, guest }) {
      const { vmid, kind, node, state, config, snapshots } = guest;
      sim.removeGuest(vmid);
      sim.addGuest({
        vmid,
        kind,
        node,
        state,
        name: nameOf(guest),
        storage: layoutOf(sim).local,
        config: { tags: config.tags },
      });
      for (const { name } of snapshots) sim.addSnapshot(vmid, name);
    },
  },
  'guests retagged': {
    fits: ({ intent }) => intent.selector !== undefined,
    make({ sim, random, intent: { selector, targets } }) {
      if (!selector) return;
      const { tag, fits } = selector;
      for (const guest of ours({ sim })) {
        const others = tagsOf(guest).filter((other) => other !== tag);
        if (targets.includes(guest.vmid) && random.chance(0.6)) setTags(guest, others);
        else if (fits(guest) && random.chance(0.2)) setTags(guest, [...others, tag]);
      }
    },
  },
} satisfies Record<string, Move>;

export type RivalMove = keyof typeof MOVES;

export const RIVAL_MOVES = Object.keys(MOVES) as RivalMove[];

/** Another client changes something that the call depends on. Returns the move, if any of them applies. */
export function makeRivalMove(sim: Simulator, random: Random, intent: Intent, moves: readonly RivalMove[]) {
  const guest = sim.guests.get(random.pick(intent.targets));
  if (!guest) return undefined;
  const opening = { sim, random, intent, guest };
  const move: RivalMove | undefined = random.pick(moves.filter((name) => MOVES[name].fits(opening)));
  if (move) MOVES[move].make(opening);
  return move && { move, vmid: guest.vmid };
}
