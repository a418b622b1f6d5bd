import * as z from 'zod';
import { Failure } from '../core/errors.ts';
import type { Effect } from '../core/policy.ts';
import { plural } from '../core/text.ts';
import { ownersOf } from '../pve/volume-id.ts';
import type { Bounds } from './bounds.ts';
import { type GuestFacts, identity, isSameGuest, type Placed, readFacts, readPlaces } from './guest-facts.ts';
import type { Judgement, Newcomer } from './judgement.ts';
import type { Reader } from './reader.ts';
import { refuseFreeingSharedDisks, refuseVolumeInUse } from './volume-use.ts';

/** More guests than this in one change need confirmation. */
const MANY_GUESTS = 10;

/** What the guard allowed a plan, kept with its job. */
export const approval = z.object({
  /** The existing guests that it may touch, with their identity where that could be read. */
  guests: z.record(z.string(), identity.nullable()),
  anyGuest: z.boolean(),
  /** The tags that the plan gives its new guests before it ends. */
  newTags: z.array(z.string()).optional(),
  /** Why it needs confirmation. A job exists only once that was given. */
  concerns: z.array(z.string()),
});

export type Approval = z.infer<typeof approval>;

export interface Inspection {
  reader: Reader;
  bounds: Bounds;
  /** Throws if policy refuses any of the effects. */
  allow(effects: Iterable<Effect>, what: string): void;
}

/** Removing or setting up what the job itself has just made loses nothing and enters nobody's guest. */
export function effectsGiven(judgement: Judgement, made: ReadonlySet<number>): Effect[] {
  const own = judgement.address && [...judgement.guests].every((vmid) => made.has(vmid));
  const isSetUp = own && (judgement.effects.has('write') || judgement.effects.has('destroy'));
  return [...judgement.effects].map((effect) =>
    isSetUp && (effect === 'destroy' || effect === 'exec') ? 'write' : effect,
  );
}

export function concernOf(judgement: Judgement, effects: readonly Effect[]): string | undefined {
  return (effects.includes('destroy') || judgement.grantsRights) && !judgement.unasked
    ? [judgement.rule, ...judgement.notes].join('; this ')
    : undefined;
}

function denied(why: string): Failure {
  return new Failure('denied', why);
}

async function factsOf(
  { reader, bounds }: Inspection,
  vmids: number[],
  places: readonly Placed[],
): Promise<Map<number, GuestFacts>> {
  const [facts, poolsHidden] = await Promise.all([
    readFacts(reader, vmids, places),
    vmids.length > 0 && bounds.poolsMayBeHidden(reader),
  ]);
  return new Map(
    facts.map((guest) => [
      guest.vmid,
      { ...guest, poolUnknown: guest.poolUnknown ?? (poolsHidden && guest.pool === undefined) },
    ]),
  );
}

/** Refuses unless every one of these guests may be changed. */
export async function checkGuests(inspection: Inspection, vmids: number[], how?: { copying: boolean }): Promise<void> {
  if (!inspection.bounds.setting) return;
  for (const guest of (await factsOf(inspection, vmids, await readPlaces(inspection.reader))).values()) {
    const objection = inspection.bounds.objection(guest, how);
    if (objection) throw denied(objection);
  }
}

/** Whoever changes, enters or copies a guest reaches every disk that is attached to it. */
async function refuseBorrowedDisks(
  inspection: Inspection,
  guests: GuestFacts[],
  places: readonly Placed[],
): Promise<void> {
  for (const { vmid, identity: marks } of guests) {
    const lenders = (marks?.volumes ?? [])
      .flatMap(ownersOf)
      .filter((owner) => owner !== vmid && places.some((place) => place.vmid === owner));
    for (const lender of (await factsOf(inspection, lenders, places)).values()) {
      const objection = inspection.bounds.objection(lender);
      if (objection) throw denied(`guest ${vmid} has a disk of guest ${lender.vmid} attached, and ${objection}`);
    }
  }
}

/** Holds requests against the bounds. Gives the facts of the existing guests that they reach. */
async function checkBounds(
  inspection: Inspection,
  judgements: readonly Judgement[],
  places: readonly Placed[],
  { made, newTags }: { made: ReadonlySet<number>; newTags?: string[] },
): Promise<GuestFacts[]> {
  const { bounds, reader } = inspection;
  const replaces = ({ vmid, overwrites }: Newcomer): boolean =>
    !!overwrites && places.some((place) => place.vmid === vmid);
  const changedBy = ({ guests, newcomer }: Judgement): number[] => [
    ...guests,
    ...(newcomer && replaces(newcomer) ? [newcomer.vmid] : []),
  ];
  // A backup or disk that a new guest is made from is its former owner's, even under the same id.
  const reachedBy = (judgement: Judgement): number[] =>
    [...changedBy(judgement), ...judgement.sources].filter((vmid) => judgement.newcomer || !made.has(vmid));
  const facts = await factsOf(inspection, [...new Set(judgements.flatMap(reachedBy))], places);
  const present = [...facts.values()];
  if (bounds.setting) await refuseBorrowedDisks(inspection, present, places);
  const edited = new Set<number>();
  const check = (vmid: number, copying: boolean): void => {
    const guest = facts.get(vmid);
    const objection = guest && bounds.objection(guest, { copying });
    if (objection)
      throw denied(
        edited.has(vmid)
          ? `after this call's first steps, ${objection} Make that change last, in a call of its own.`
          : objection,
      );
  };

  for (const judgement of judgements) {
    const { anyGuest, newcomer, sources, deletedVolume, rule } = judgement;
    if (anyGuest && bounds.setting)
      throw denied(
        `a request to ${rule} that does not list its guests by id may reach all of them, which ${bounds.setting} forbids.`,
      );
    for (const vmid of reachedBy(judgement)) check(vmid, sources.has(vmid) && !changedBy(judgement).includes(vmid));
    if (newcomer && !replaces(newcomer)) {
      // A forced restore must not take a guest that is merely hidden from us for a free id.
      if (newcomer.overwrites && bounds.setting)
        await reader.get('/cluster/nextid', z.unknown(), { vmid: newcomer.vmid });
      const objection = bounds.objection({
        ...newcomer,
        tags: newTags ?? newcomer.tags ?? facts.get(newcomer.cloneOf ?? 0)?.tags,
      });
      if (objection)
        throw denied(
          `the new guest would be out of bounds: ${objection} Give it a name, id, pool or tag that the policy allows.`,
        );
    }
    if (deletedVolume) await refuseVolumeInUse(reader, deletedVolume);
    for (const vmid of judgement.guests) {
      const [guest, edits] = [facts.get(vmid), judgement.membership];
      if (!guest || !edits) continue;
      facts.set(vmid, { ...guest, ...edits });
      edited.add(vmid);
    }
  }
  return present;
}

function reachesGuests({ guests, sources, newcomer, anyGuest }: Judgement): boolean {
  return guests.size + sources.size > 0 || newcomer !== undefined || anyGuest;
}

/** Judges a whole plan before its first write. A refusal of any part refuses all of it. */
export async function approve(
  inspection: Inspection,
  judgements: readonly Judgement[],
): Promise<{ approval: Approval; guests: GuestFacts[] }> {
  const places = judgements.some(reachesGuests) ? await readPlaces(inspection.reader) : [];
  const listed = new Set(places.map(({ vmid }) => vmid));
  const made = new Set<number>();
  const concerns = new Set<string>();
  let newTags: string[] | undefined;
  for (const judgement of judgements) {
    const { newcomer, address, params, rule } = judgement;
    const effects = effectsGiven(judgement, made);
    inspection.allow(effects, rule);
    const concern = concernOf(judgement, effects);
    if (concern) concerns.add(concern);
    if (address && made.has(address.vmid) && params.text('tags') !== undefined) newTags = params.list('tags');
    if (newcomer && !listed.has(newcomer.vmid)) made.add(newcomer.vmid);
  }
  const guests = await checkBounds(inspection, judgements, places, { made, newTags });
  await refuseFreeingSharedDisks(inspection.reader, places, judgements);

  const anyGuest = judgements.some((judgement) => judgement.anyGuest);
  const count = anyGuest
    ? places.length
    : new Set([...made, ...judgements.flatMap((judgement) => [...judgement.guests])]).size;
  if (count > MANY_GUESTS) concerns.add(`change ${anyGuest ? 'up to ' : ''}${plural(count, 'guest')}`);
  const identities = Object.fromEntries(guests.map((guest) => [guest.vmid, guest.identity ?? null]));
  return { approval: { guests: identities, anyGuest, newTags, concerns: [...concerns] }, guests };
}

/** What a running job may do. */
export interface Licence {
  approval: Approval;
  /** Guests that the job has provably made. */
  made: ReadonlySet<number>;
  /** Guests whose marks of identity the job itself may have changed. */
  altered: Set<number>;
}

/** Judges one request of an approved plan, just before it leaves: guests and policy can have changed since. */
export async function admit(
  inspection: Inspection,
  judgement: Judgement,
  { approval: granted, made, altered }: Licence,
): Promise<void> {
  const effects = effectsGiven(judgement, made);
  const { address, guests, sources, newcomer, anyGuest, rule } = judgement;
  inspection.allow(effects, rule);
  if (concernOf(judgement, effects) && granted.concerns.length === 0)
    throw denied(`to ${rule} needs a confirmation that this job does not have. Repeat the call.`);
  const isPlanned = (vmid: number): boolean => made.has(vmid) || vmid in granted.guests;
  if (!granted.anyGuest && (anyGuest || ![...guests, ...sources].every(isPlanned)))
    throw denied(`the request to ${rule} reaches a guest that the plan did not show.`);

  const { bounds, reader } = inspection;
  const onlyItsOwn = address && !newcomer?.overwrites && [...guests, ...sources].every((vmid) => vmid === address.vmid);
  const places = onlyItsOwn && !bounds.setting ? [address] : reachesGuests(judgement) ? await readPlaces(reader) : [];
  for (const now of await checkBounds(inspection, [judgement], places, { made, newTags: granted.newTags })) {
    const before = altered.has(now.vmid) ? undefined : granted.guests[now.vmid];
    if (before && (now.identity ? !isSameGuest(before, now.identity) : effects.includes('destroy'))) {
      throw new Failure(
        'conflict',
        `guest ${now.vmid} cannot be confirmed as the one that the plan showed: it was replaced, moved or removed since. Look at it again.`,
      );
    }
  }
}
