import { expect } from 'vitest';
import { decodePath } from '../../src/sim/common/decode.ts';
import type { TokenCredentials } from '../../src/sim/index.ts';
import { routes } from '../../src/sim/routes/index.ts';
import { readReference } from '../support/reference.ts';
import { type Bench, type RawReply, startBench, tokenHeader } from './harness.ts';
import { LEFT_RUNNING, setStage } from './wire-scenes.ts';

export interface Recording {
  name: string;
  request: { method: string; path: string; contentType?: string; body?: string };
  response: RawReply;
  note?: string;
}

/** Fields that the recording setup could not produce: it had one node, no cgroups and a stock QEMU. */
const UNRECORDED_FIELDS = /^(clustername|diskread|diskwrite|running-qemu)$/;
const FIELDS_OF_9 = /^(memhost|pressure\w+|unprivileged|VM\.GuestAgent\..*|VM\.Replicate)$/;
const FIELDS_OF_8 = /^VM\.Monitor$/;
/** Replies whose values, and not only their types, follow from the requests before them. */
const EXACT_PATHS = /\/(exec-status|file-read|config|nextid|permissions)(\?|$)/;

export function loadRecordings(file = 'transcripts.json'): Recording[] {
  const text = JSON.stringify(readReference(`wire/${file}`));
  return JSON.parse(text.replaceAll('pve1', 'oak').replaceAll('pve2', 'elm'));
}

/** The 501s are the HTTP layer's, whatever the route. */
export function concernsSimulator({ request, response }: Recording) {
  const path = decodePath(request.path.split('?')[0] ?? '').replace('/api2/json', '');
  const matches = (template: string) => new RegExp(`^${template.replace(/\{\w+\}/g, '[^/]+')}$`).test(path);
  return response.status === 501 || routes.some((route) => route.method === request.method && matches(route.path));
}

function unshortened(text: string) {
  return text.replace(/<(\d+) × (space|.)>/g, (_, count, what) => what.replace('space', ' ').repeat(Number(count)));
}

function kindOf(value: unknown) {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

function field(value: unknown, key: string): unknown {
  return typeof value === 'object' && value !== null ? Reflect.get(value, key) : undefined;
}

function rows(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function isUpid(value: unknown): value is string {
  return typeof value === 'string' && value.startsWith('UPID');
}

/** Where two values differ in their fields or types. Each recorded row needs a simulated row of its shape. */
function shapeDifferences(recorded: unknown, actual: unknown, ignored: RegExp[], at = ''): string[] {
  if (kindOf(recorded) !== kindOf(actual)) return [`${at}: ${kindOf(actual)} instead of ${kindOf(recorded)}`];
  if (Array.isArray(recorded) && Array.isArray(actual)) {
    if (!recorded.length !== !actual.length) return [`${at}: ${actual.length} rows instead of ${recorded.length}`];
    return recorded.flatMap((row) => {
      const candidates = actual.map((other) => shapeDifferences(row, other, ignored, `${at}[]`));
      return candidates.sort((a, b) => a.length - b.length)[0] ?? [];
    });
  }
  if (kindOf(recorded) !== 'object') return [];
  const [left, right] = [recorded, actual] as Record<string, unknown>[];
  return Object.keys({ ...left, ...right })
    .filter((key) => (key in left && key in right) || !ignored.some((pattern) => pattern.test(key)))
    .flatMap((key) => shapeDifferences(left[key], right[key], ignored, `${at}.${key}`));
}

function withoutRandomValues(data: unknown, ignored: RegExp[]) {
  const text = JSON.stringify(data, (key, value) => (ignored.some((pattern) => pattern.test(key)) ? undefined : value));
  return JSON.parse(text.replace(/BC:24:11(:\w\w){3}|[0-9a-f-]{36,40}|creation-qemu=[^"]+/g, 'RANDOM'));
}

function credentialsFor(stage: Bench, session: Record<string, string>, note = ''): Record<string, string> {
  const { sim } = stage;
  const full = sim.addToken('mcp@pve!full', { '/': ['Administrator'] });
  const cookie = { Cookie: `PVEAuthCookie=${session.ticket}` };
  const choices: [string, () => Record<string, string>][] = [
    ['no credentials', () => ({})],
    ['wrong secret', () => tokenHeader({ ...full, tokenSecret: 'wrong' })],
    ['does not exist', () => tokenHeader({ ...full, tokenId: 'mcp@pve!missing' })],
    ['invalid PVEAuthCookie', () => ({ Cookie: 'PVEAuthCookie=invalid' })],
    ['with CSRFPreventionToken', () => ({ ...cookie, CSRFPreventionToken: session.CSRFPreventionToken })],
    ['PVEAuthCookie', () => cookie],
    ['PVEAuditor token', () => tokenHeader(sim.addToken('mcp@pve!audit', { '/': ['PVEAuditor'] }))],
    ['without ACLs', () => tokenHeader(sim.addToken('mcp@pve!empty', {}))],
    ['token of root@pam', () => tokenHeader(sim.addToken('root@pam!all', {}, { privsep: false }))],
    ['pool token', () => tokenHeader({ tokenId: 'mcp@pve!pool', tokenSecret: session.poolSecret })],
    ['chunked', () => ({ ...tokenHeader(full), 'Transfer-Encoding': 'chunked' })],
  ];
  return choices.find(([phrase]) => note.includes(phrase))?.[1]() ?? tokenHeader(full);
}

/** Replays recordings in order, putting the simulator's UPIDs, pids and digests in place of the recorded ones. */
export class Replay {
  private readonly stage: Bench;
  private readonly session: Record<string, string>;
  private readonly substitutes = new Map<string, string>();
  private readonly latestUpids = new Map<string, string>();

  private readonly secrets = new Map<string, string>();
  private readonly isExact: Topic['isExact'];

  constructor(stage: Bench, isExact: Topic['isExact'] = ({ request }) => EXACT_PATHS.test(request.path)) {
    this.isExact = isExact;
    this.stage = stage;
    stage.sim.addUser('mcp@pve', { '/': ['Administrator'] }, { password: 'PASSWORD' });
    this.session = { poolSecret: stage.sim.addToken('mcp@pve!pool', {}).tokenSecret };
  }

  /** Lets recordings with the note `caller TOKEN` use a token. One that a recording makes is known already. */
  remember({ tokenId, tokenSecret }: TokenCredentials) {
    this.secrets.set(tokenId, tokenSecret);
  }

  async check(recording: Recording) {
    const { name, request, response, note } = recording;
    const { clock, sim, exchange, finish } = this.stage;
    const expected = response.body.startsWith('{') ? JSON.parse(unshortened(response.body)) : undefined;
    const path = this.translate(request.path, name);
    if (expected?.data?.exitstatus) await finish(decodeURIComponent(path.split('/').at(-2) ?? ''));

    const tokenId = /caller (\S+!\w+)/.exec(note ?? '')?.[1];
    const headers: Record<string, string> = tokenId
      ? tokenHeader({ tokenId, tokenSecret: this.secrets.get(tokenId) ?? 'unknown' })
      : credentialsFor(this.stage, this.session, note);
    if (request.contentType) headers['Content-Type'] = request.contentType;
    const sentAt = clock.now();
    const reply = await exchange({
      method: request.method,
      path,
      headers,
      body: this.translate(request.body ?? '', name),
    });
    expect.soft([reply.status, reply.reason], name).toEqual([response.status, response.reason]);
    if (reply.status !== response.status) return;
    const took = /took (\d+) s/.exec(note ?? '')?.[1];
    if (took) expect.soft(clock.now() - sentAt, `${name}: delay`).toBe(Number(took) * 1000);
    if (!expected) return expect.soft(reply.body, name).toBe(response.body);
    const actual = JSON.parse(reply.body);
    if (response.status !== 200) return expect.soft(actual, name).toEqual(expected);

    this.compareData(recording, expected, actual);
    this.learn(expected.data, actual.data);
    if (name === 'login') Object.assign(this.session, actual.data);
    const started = sim.tasks.find(({ upid }) => upid === actual.data);
    if (started && !LEFT_RUNNING.includes(name)) await finish(started.upid);
  }

  private compareData(recording: Recording, expected: { data: unknown }, actual: { data: unknown }) {
    const { name } = recording;
    const ofOtherVersion = this.stage.sim.version === 8 && !name.startsWith('8.4: ');
    const ignored = [UNRECORDED_FIELDS, ...(ofOtherVersion ? [FIELDS_OF_8, FIELDS_OF_9] : [])];
    const [want, got] = [expected.data, actual.data];
    const zoneOf9 = (row: unknown) => ofOtherVersion && field(row, 'type') === 'network';
    const comparable = Array.isArray(want) ? { ...expected, data: want.filter((row) => !zoneOf9(row)) } : expected;
    expect.soft(shapeDifferences(comparable, actual, ignored), name).toEqual([]);

    // The 8.4 session built its own guests, so their configs differ in value from those replayed here.
    if (this.isExact(recording) && !/^8\.4: .* config$/.test(name) && !isUpid(want)) {
      expect.soft(withoutRandomValues(got, ignored), name).toEqual(withoutRandomValues(want, ignored));
    }
    if (isUpid(want)) expect.soft(String(got).split(':').slice(5), name).toEqual(want.split(':').slice(5));
    for (const key of ['status', 'qmpstatus', 'exitstatus']) expect.soft(field(got, key), name).toBe(field(want, key));
    const lastLine = (log: unknown) => String(field(rows(log).at(-1), 't'));
    if (/^(TASK|no content|unable)/.test(lastLine(want))) expect.soft(lastLine(got), name).toBe(lastLine(want));
    if (name.endsWith('after recycling an id')) {
      const recycled = (list: unknown) => rows(list).find((row) => field(row, 'vmid') === 150);
      expect.soft(field(recycled(got), 'name'), name).toBe(field(recycled(want), 'name'));
    }
  }

  private learn(want: unknown, got: unknown) {
    const madeToken = field(got, 'full-tokenid');
    if (typeof madeToken === 'string') this.secrets.set(madeToken, String(field(got, 'value')));
    if (isUpid(want) && isUpid(got)) {
      this.substitutes.set(encodeURIComponent(want).replaceAll('!', '%21'), encodeURIComponent(got));
      this.latestUpids.set(want.split(':').slice(5, 7).join('%3A'), encodeURIComponent(got));
    }
    const pidQuery = (data: unknown) => `?pid=${Number(field(data, 'pid'))}`;
    if (field(want, 'pid') && !field(want, 'status')) this.substitutes.set(pidQuery(want), pidQuery(got));
    const digestIn = (data: unknown) => /\b[0-9a-f]{40}\b/.exec(JSON.stringify(data))?.[0];
    const [recordedDigest, digest] = [digestIn(want), digestIn(got)];
    if (recordedDigest && digest) this.substitutes.set(recordedDigest, digest);
  }

  private translate(text: string, name: string) {
    return unshortened(text).replace(/UPID[^/]+|\?pid=\d+|[0-9a-f]{40}/g, (recorded) => {
      // An 8.4 entry names a task of its own session; it means the latest task of that kind.
      const namesake = name.startsWith('8.4: ') && this.latestUpids.get(recorded.split('%3A').slice(5, 7).join('%3A'));
      return this.substitutes.get(recorded) ?? (namesake || recorded);
    });
  }
}

export interface Topic {
  /** Picks recordings by name. */
  names: RegExp;
  /** Whether a reply must have the recorded values, and not only their types. */
  isExact(recording: Recording): boolean;
  /** What happened off the record, by the name of the recording that it came before. */
  scenes: Record<string, (stage: Bench, replay: Replay) => unknown>;
}

/** Replays every recording of a topic in the second file, which is of version 9. Returns how many there were. */
export async function replayTopic({ names, isExact, scenes }: Topic) {
  const recordings = loadRecordings('transcripts-2.json').filter(({ name }) => names.test(name));
  expect(recordings.map(({ name }) => name)).toEqual(expect.arrayContaining(Object.keys(scenes)));
  const stage = await startBench({ version: 9 });
  const replay = new Replay(stage, isExact);
  setStage(stage);
  for (const recording of recordings) {
    await scenes[recording.name]?.(stage, replay);
    await replay.check(recording);
  }
  return recordings.length;
}
