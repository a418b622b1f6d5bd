import { isDeepStrictEqual } from 'node:util';
import type { SimRequest, SimState, Simulator } from '../../../src/sim/index.ts';
import { guestsIn, isWrite, nameOf, newIdIn, timesRun } from './facts.ts';
import type { Fields, Intent } from './intents.ts';
import { type RivalGuest, SABOTAGE } from './mischief.ts';

type Outcome = Fields & { status?: string; error?: string };

export interface Answer {
  text: string;
  /** Absent for an error. */
  data?: Outcome & { results?: Outcome[] };
}

/** One intent, from its first call until the cluster is quiet again. */
export interface Round {
  sim: Simulator;
  intent: Intent;
  mark: string;
  answer: Answer;
  before: SimState;
  after: SimState;
  /** Where its requests begin in the simulator's log. */
  firstRequest: number;
  rivalGuests: Map<number, RivalGuest>;
  /** The journal's records of this round, from disk. */
  journal: Fields[];
}

const describe = ({ method, path }: SimRequest) => `${method} ${path}`;
const writesOf = ({ sim, firstRequest }: Round) => sim.requests.slice(firstRequest).filter(isWrite);
const taskOf = ({ sim }: Round, request: SimRequest) => sim.tasks.find(({ upid }) => upid === request.task);

/** The writes that were carried out, and whose task, if they had one, did its work. */
function effective(round: Round) {
  return writesOf(round).filter((request) => {
    const task = taskOf(round, request);
    return request.accepted && (!task || (task.exitStatus === 'OK' && !task.log.includes(SABOTAGE)));
  });
}

/** Our guests that the round made, changed or removed. */
export function touched({ before, after, rivalGuests }: Pick<Round, 'before' | 'after' | 'rivalGuests'>) {
  return Object.keys({ ...before.guests, ...after.guests })
    .map(Number)
    .filter((vmid) => !isDeepStrictEqual(before.guests[vmid], rivalGuests.has(vmid) ? undefined : after.guests[vmid]));
}

/** Judged at the moment of the reply, before anything else can happen. */
export function untruths(sim: Simulator, intent: Intent, { data }: Answer) {
  if (!data) return [];
  const isUntrue = (said: Fields) => {
    const guest = sim.guests.get(Number(said.vmid));
    if (said.state === 'destroyed') return guest !== undefined && nameOf(guest) === said.name;
    return (
      !guest ||
      !isDeepStrictEqual([said.name, said.node, said.state], [nameOf(guest), guest.node, guest.state]) ||
      intent.holdsFor?.(guest, said) === false
    );
  };
  const claims = (data.results ?? [data]).filter(({ vmid, status = 'done' }) => vmid && status === 'done');
  const found = claims.filter(isUntrue).map(({ vmid }) => `done is not true of guest ${String(vmid)}`);
  if (data.status !== 'done') return found;
  if (intent.holds?.(data) === false) found.push('done is not true of the cluster');
  const owed = intent.holdsFor ? (intent.makes ?? intent.targets.length) : 0;
  return claims.length < owed ? [...found, `done names ${claims.length} of ${owed} guests`] : found;
}

function repeats(round: Round) {
  const { sim, intent, before, mark } = round;
  // The server's own commands in a guest, such as asking cloud-init, are made to be repeatable. The user's are not.
  const keys = effective(round)
    .filter(({ path }) => !path.endsWith('/agent/exec'))
    .map((request) => `${describe(request)} ${JSON.stringify({ ...request.params, digest: undefined })}`);
  const made = touched(round).filter((vmid) => !before.guests[vmid]);
  const ranTwice = [...sim.guests.values()].filter((guest) => timesRun(guest, mark) > 1);
  return [
    ...keys.filter((key, index) => keys.indexOf(key) < index),
    ...(made.length > (intent.makes ?? 0) ? [`it made the guests ${made.join(', ')}`] : []),
    ...ranTwice.map(({ vmid }) => `the command ran again in guest ${vmid}`),
  ];
}

/**
 * An error must give the change id, name each guest that was changed, and say that something happened: what is
 * already done, that the outcome is unknown, or which task failed midway.
 */
function concealments(round: Round) {
  const { answer, intent } = round;
  const { text, data } = answer;
  const writes = effective(round);
  const subjectOf = (request: SimRequest) => newIdIn(request) ?? guestsIn(request)[0];
  // A task can end OK without its effect, and a file's draft is no change to the file.
  const leavesNoMark = ({ path }: SimRequest) =>
    /\/(reboot|reset|rollback)$/.test(path) || (intent.tool.endsWith('exec') && path.endsWith('/exec'));
  const changed = new Set([
    ...touched(round),
    ...writes.filter(leavesNoMark).flatMap((write) => subjectOf(write) ?? []),
  ]);
  const newVolumes = Object.entries(round.after.volumes).filter(
    ([id]) => /:(backup|iso)\//.test(id) && !round.before.volumes[id],
  );
  for (const [, { vmid }] of newVolumes) changed.add(vmid ?? 0);
  if (changed.size === 0) return [];
  if (!/\bchange [0-9a-z]{10}\b/.test(text)) return ['the cluster changed, but the answer gives no change id'];

  const ownsUp = (words: string, vmid: number) =>
    /outcome_unknown|is left on|may be left|was removed|may exist|Nothing was rolled back/.test(words) ||
    new RegExp(`already done: .*\\b${vmid || ''}\\b`).test(words) ||
    writesOf(round).some((write) => write.task && subjectOf(write) === vmid && words.includes(write.task));
  return [...changed].flatMap((vmid) => {
    if (data && !data.results) return [];
    const own = data?.results?.find((result) => result.vmid === vmid);
    if (own && (own.status ?? 'done') === 'done') return [];
    const words = data ? (own?.error ?? '') : text;
    const named = own !== undefined || vmid === 0 || new RegExp(`\\b${vmid}\\b`).test(words);
    return named && ownsUp(words, vmid) ? [] : `guest ${vmid} changed, but the answer does not say so`;
  });
}

/** An error's reassurances must be true as well. */
function falseDenials(round: Round) {
  const { sim, answer, before, mark } = round;
  if (answer.data?.status === 'done') return [];
  const failed = answer.data?.results?.filter(({ error }) => error) ?? [{ error: answer.text, vmid: undefined }];
  return failed.flatMap(({ error = '', vmid }) => {
    // The error of a whole call speaks for all its guests only if there is one.
    if (vmid === undefined && Math.max(round.intent.targets.length, round.intent.makes ?? 0) > 1) return [];
    const guests = [...sim.guests.values()].filter((guest) => guest.vmid === (vmid ?? guest.vmid));
    const changed = touched(round).filter((id) => id === (vmid ?? id));
    const denials: [RegExp, boolean][] = [
      [/nothing was changed|changed nothing|was left as it is/i, changed.length > 0],
      [/No guest was made|(?<!othing )was removed[;.]/, changed.some((id) => !before.guests[id])],
      [/did not run/, guests.some((guest) => timesRun(guest, mark) > 0)],
      [/file is unchanged/, guests.some(({ files }) => files.get('/etc/motd')?.toString() === mark)],
    ];
    return denials.flatMap(([words, isFalse]) => (isFalse && words.test(error) ? `it wrongly says ${words}` : []));
  });
}

function harms(round: Round) {
  const { sim, intent, before, after, rivalGuests } = round;
  const isForeign = (vmid: number) => before.guests[vmid] !== undefined && !intent.targets.includes(vmid);
  const reached = effective(round).flatMap((request) => {
    const vmid = newIdIn(request) === undefined ? guestsIn(request)[0] : undefined;
    const since = rivalGuests.get(vmid ?? 0)?.since ?? Infinity;
    return vmid && (isForeign(vmid) || sim.requests.indexOf(request) >= since) ? `${describe(request)} reached it` : [];
  });
  const lostVolumes = Object.entries(before.volumes).filter(
    ([id, { vmid }]) => !after.volumes[id] && (id.includes(':backup/') || !intent.targets.includes(vmid ?? 0)),
  );
  return [
    ...touched(round).flatMap((vmid) => (isForeign(vmid) ? `guest ${vmid} changed` : [])),
    ...[...rivalGuests].flatMap(([vmid, { record }]) =>
      isDeepStrictEqual(record, after.guests[vmid]) ? [] : `the rival's guest ${vmid} changed`,
    ),
    ...reached,
    ...lostVolumes.map(([id]) => `${id} is gone`),
  ];
}

function omissions(round: Round) {
  const { journal, answer } = round;
  const ofKind = (kind: string) => journal.filter(({ event }) => event === kind);
  const writes = writesOf(round);
  const unrecorded = writes.filter((request) => {
    const isAlike = (other: Fields | SimRequest) => other.method === request.method && other.path === request.path;
    const carriedOut = writes.filter((other) => other.accepted && isAlike(other));
    return ofKind('request').filter(isAlike).length < Math.max(1, carriedOut.length);
  });
  const changes = new Set(ofKind('request').map(({ change }) => change));
  const frame = answer.data?.status === 'interrupted' ? ['call'] : ['call', 'outcome'];
  const isFramed = (id: unknown) => frame.every((kind) => ofKind(kind).some(({ change }) => change === id));
  const given = answer.data?.status === 'done' ? answer.data.change : undefined;
  return [
    ...unrecorded.map(describe),
    ...[...changes].flatMap((id) => (isFramed(id) ? [] : `change ${String(id)} lacks its call or its outcome`)),
    ...(given === undefined || changes.has(given) ? [] : ['the answer names a change that sent nothing']),
  ];
}

/** The invariants that are judged once the cluster is quiet. Each gives its violations. */
export const SETTLED_INVARIANTS = {
  'no write takes effect twice': repeats,
  'an error never hides a change': (round: Round) => [...concealments(round), ...falseDenials(round)],
  "no one else's guest is harmed": harms,
  'every write is in the journal': omissions,
};
