import { describe, expect, it } from 'vitest';
import { decodePath } from '../../src/sim/common/decode.ts';
import { routes } from '../../src/sim/routes/index.ts';
import { readReference, referenceDir } from '../support/reference.ts';
import { type Bench, type RawReply, startBench, tokenHeader } from './harness.ts';
import { LEFT_RUNNING, ONLY_ON_9, SCENES, setStage } from './wire-scenes.ts';

interface Recording {
  name: string;
  request: { method: string; path: string; contentType?: string; body?: string };
  response: RawReply;
  note?: string;
}

/** Fields that the recording setup could not produce: it had one node and no cgroups. */
const UNRECORDED_FIELDS = /^(clustername|diskread|diskwrite)$/;
const FIELDS_OF_9 = /^(memhost|pressure\w+|unprivileged|VM\.GuestAgent\..*|VM\.Replicate)$/;
const FIELDS_OF_8 = /^VM\.Monitor$/;
/** Replies whose values, and not only their types, follow from the requests before them. */
const EXACT_PATHS = /\/(exec-status|file-read|config|nextid|permissions)(\?|$)/;

function loadRecordings(): Recording[] {
  const text = JSON.stringify(readReference('wire/transcripts.json'));
  return JSON.parse(text.replaceAll('pve1', 'oak').replaceAll('pve2', 'elm'));
}

/** For 8, each `8.4:` entry takes the place of its namesake. */
function scriptFor(version: 8 | 9, all: Recording[]) {
  const nine = all.filter(({ name }) => !name.startsWith('8.4: '));
  if (version === 9) return nine;
  const merged = nine.map((entry) => all.find(({ name }) => name === `8.4: ${entry.name}`) ?? entry);
  return [...merged, ...all.filter((entry) => !nine.includes(entry) && !merged.includes(entry))];
}

/** The 501s are the HTTP layer's, whatever the route. */
function concernsSimulator({ request, response }: Recording) {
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
class Replay {
  private readonly stage: Bench;
  private readonly session: Record<string, string>;
  private readonly substitutes = new Map<string, string>();
  private readonly latestUpids = new Map<string, string>();

  constructor(stage: Bench) {
    this.stage = stage;
    stage.sim.addUser('mcp@pve', { '/': ['Administrator'] }, { password: 'PASSWORD' });
    this.session = { poolSecret: stage.sim.addToken('mcp@pve!pool', {}).tokenSecret };
  }

  async check(recording: Recording) {
    const { name, request, response, note } = recording;
    const { clock, sim, exchange, finish } = this.stage;
    const expected = response.body.startsWith('{') ? JSON.parse(unshortened(response.body)) : undefined;
    const path = this.translate(request.path, name);
    if (expected?.data?.exitstatus) await finish(decodeURIComponent(path.split('/').at(-2) ?? ''));

    const headers = credentialsFor(this.stage, this.session, note);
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

  private compareData({ name, request }: Recording, expected: { data: unknown }, actual: { data: unknown }) {
    const ofOtherVersion = this.stage.sim.version === 8 && !name.startsWith('8.4: ');
    const ignored = [UNRECORDED_FIELDS, ...(ofOtherVersion ? [FIELDS_OF_8, FIELDS_OF_9] : [])];
    const [want, got] = [expected.data, actual.data];
    const zoneOf9 = (row: unknown) => ofOtherVersion && field(row, 'type') === 'network';
    const comparable = Array.isArray(want) ? { ...expected, data: want.filter((row) => !zoneOf9(row)) } : expected;
    expect.soft(shapeDifferences(comparable, actual, ignored), name).toEqual([]);

    // The 8.4 session built its own guests, so their configs differ in value from those replayed here.
    if (EXACT_PATHS.test(request.path) && !/^8\.4: .* config$/.test(name) && !isUpid(want)) {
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

describe.skipIf(!referenceDir)('the wire contract', () => {
  it.each([9, 8] as const)(
    'replays every recording of a route that version %i has',
    { tags: 'slow' },
    async (version) => {
      const all = loadRecordings();
      const stage = await startBench({ version });
      const replay = new Replay(stage);
      const excused = version === 8 ? ONLY_ON_9 : {};
      setStage(stage);

      let replayed = 0;
      for (const recording of scriptFor(version, all)) {
        await (SCENES[recording.name] ?? SCENES[recording.name.replace('8.4: ', '')])?.(stage);
        if (!concernsSimulator(recording) || recording.name in excused) continue;
        await replay.check(recording);
        replayed++;
      }
      expect(replayed).toBeGreaterThan(300);
    },
  );

  it('excuses only recordings that exist, of routes that the simulator has', () => {
    const all = loadRecordings();
    const relevant = all.filter(concernsSimulator).map(({ name }) => name);
    expect(relevant).toEqual(expect.arrayContaining([...Object.keys(ONLY_ON_9), ...LEFT_RUNNING]));
    expect(all.map(({ name }) => name)).toEqual(expect.arrayContaining(Object.keys(SCENES)));
  });
});
