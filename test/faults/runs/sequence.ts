import { createHash } from 'node:crypto';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { Client, InMemoryTransport } from '@modelcontextprotocol/client';
import { readSettings } from '../../../src/core/settings.ts';
import { serve } from '../../../src/mcp/server.ts';
import { type Simulator, startSimulator } from '../../../src/sim/index.ts';
import { Service } from '../../../src/tools/service.ts';
import { journalOf } from '../../support/state-files.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { Dice } from './dice.ts';
import { isWrite, type Tally } from './facts.ts';
import { chooseIntent, type Fields, type Intent, type Scene } from './intents.ts';
import { type Answer, SETTLED_INVARIANTS, touched, untruths } from './invariants.ts';
import { Mischief, SABOTAGE } from './mischief.ts';
import { makeRepeatable } from './surroundings.ts';

const MINUTE = 60_000;
/** Simulated time for one call to answer, and for a job to end. The longest outage lasts 11 minutes. */
const CALL_ENDS_MS = 15 * MINUTE;
const JOB_ENDS_MS = 120 * MINUTE;

export type Counts = Record<'totals' | 'calls' | 'outcomes' | 'faults', Tally>;

export interface Verdict {
  seed: number;
  violations: string[];
  /** Of every request, fault and answer: equal digests mean equal runs. */
  digest: string;
  /** Only after a violation, or if asked for. */
  story?: string;
  counts: Counts;
}

class NeverEnds extends Error {}

async function startServer(env: Record<string, string>, clock: VirtualClock) {
  const service = new Service(readSettings(env), { clock, echo: () => {} });
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  const server = serve(service.desk(), theirs);
  const client = new Client({ name: 'fault-runs', version: '0' });
  await client.connect(ours);
  return { client, stop: () => client.close().then(() => Promise.all([server.close(), service.close()])) };
}

/** One seed's calls and faults. */
class Sequence {
  readonly violations: string[] = [];
  readonly counts: Counts = { totals: {}, calls: {}, outcomes: {}, faults: {} };
  readonly story: string[] = [];
  readonly #mischief: Mischief;
  readonly #began: number;
  #server!: Awaited<ReturnType<typeof startServer>>;
  #told = 0;
  #journalled = 0;

  constructor(
    private readonly sim: Simulator,
    private readonly clock: VirtualClock,
    private readonly dice: Dice,
    private readonly env: Record<string, string> & { PVE_STATE_DIR: string },
  ) {
    this.#began = clock.now();
    this.#mischief = new Mischief(sim, clock, dice.split(), this.counts.faults, (line) => this.#tell(line));
  }

  async run() {
    this.#server = await startServer(this.env, this.clock);
    let last: Scene['last'];
    try {
      for (let round = 1; round <= 5 && this.violations.length === 0; round++) last = await this.#round(round, last);
      await this.#inTime('stopping the server', this.#server.stop());
    } catch (error) {
      if (!(error instanceof NeverEnds)) throw error;
      this.violations.push(`every call ends: ${error.message}`);
    }
    await this.sim.close();
    this.#count('faults', 'task failed', this.sim.tasks.filter(({ log }) => log.includes(SABOTAGE)).length);
    this.#count('totals', 'sequences');
    this.#count('totals', 'requests', this.sim.requests.length);
    this.#count('totals', 'writes', this.sim.requests.filter(isWrite).length);
  }

  async #round(number: number, last: Scene['last']) {
    const { sim, dice } = this;
    const mark = `mark${number}`;
    const intent = chooseIntent({ sim, dice, mark, last });
    const { rivalGuests } = this.#mischief;
    rivalGuests.clear();
    // A drain rightly moves whatever is on its node.
    this.#mischief.takesIds = intent.tool !== 'pve_drain';
    const [before, firstRequest] = [sim.state(), sim.requests.length];
    this.#count('totals', 'intents');

    const answer = await this.#pursue(intent);
    this.#blame('done is true of the cluster', untruths(sim, intent, answer));
    if (answer.text.includes('unexpected error')) this.#blame('every call ends', ['it broke down']);
    await this.#settle();
    const [after, journal] = [sim.state(), this.#newRecords()];
    const round = { sim, intent, mark, answer, before, after, firstRequest, rivalGuests, journal };
    for (const [name, judge] of Object.entries(SETTLED_INVARIANTS)) this.#blame(name, judge(round));

    const { status, change } = answer.data ?? {};
    const canUndo = intent.reversible && status === 'done' && typeof change === 'string';
    return canUndo ? { change, before, touched: touched(round) } : undefined;
  }

  /** Does what each answer asks for, until one is final. Sometimes a host resends, cancels or restarts the server. */
  async #pursue({ tool, args, repeat }: Intent) {
    const { dice, clock } = this;
    const waits = !['pve_list', 'pve_guest'].includes(tool);
    const given = waits && dice.chance(0.5) ? { ...args, timeout: dice.pick([0, 2]) } : args;
    const deadline = clock.now() + JOB_ENDS_MS;
    const twin = repeat !== 'makes another' && dice.chance(0.1) ? this.#call(tool, given) : undefined;
    let [, answer] = await Promise.all([twin, this.#call(tool, given)]);
    for (let calls = 1; clock.now() < deadline && calls < 200; calls++) {
      const { status, confirm, handle } = answer.data ?? {};
      if (status === 'needs_confirmation') answer = await this.#call(tool, { ...given, confirm });
      else if (status === 'interrupted' && repeat !== 'starts afresh') answer = await this.#call(tool, given);
      else if (status !== 'running') return answer;
      else {
        if (dice.chance(0.15)) await this.#restart();
        if (dice.chance(0.04)) await this.#cancel(handle);
        answer = await this.#call('pve_wait', { handle });
      }
    }
    throw new NeverEnds(`the job of ${tool} is still not over`);
  }

  async #cancel(handle: unknown) {
    const { data } = await this.#call('pve_cancel', { handle });
    if (data?.status === 'running') await this.#call('pve_wait', { handle: data.handle, timeout: 840 });
  }

  async #restart() {
    this.#tell('  ! the server restarts');
    this.#count('totals', 'restarts');
    await this.#inTime('stopping the server', this.#server.stop());
    this.#server = await startServer(this.env, this.clock);
  }

  async #call(name: string, args: Fields): Promise<Answer> {
    this.#tell(`> ${name} ${JSON.stringify(args)}`);
    const reply = await this.#inTime(name, this.#server.client.callTool({ name, arguments: args }));
    const text = reply.content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n');
    const data = reply.structuredContent as Answer['data'];
    this.#tell(`< ${text}`);
    this.#count('totals', 'calls');
    this.#count('calls', name);
    this.#count('outcomes', data?.status ?? text.slice(0, text.indexOf(':')));
    return { text, data };
  }

  #inTime<T>(what: string, work: Promise<T>) {
    const late = this.clock.sleep(CALL_ENDS_MS).then(() => Promise.reject(new NeverEnds(`${what} has not ended`)));
    return this.clock.during(Promise.race([work, late]));
  }

  /** Waits until nothing that was set in motion can still change a guest. HA and reboots act without a task for a while. */
  async #settle() {
    const { sim, clock } = this;
    const isBusy = () => this.#mischief.configLocks > 0 || sim.tasks.some(({ exitStatus }) => !exitStatus);
    do {
      while (isBusy()) await clock.pass(2000);
      await clock.pass(this.dice.pick([6000, 6000, 40_000]));
    } while (isBusy());
  }

  #newRecords(): Fields[] {
    const folder = this.env.PVE_STATE_DIR;
    const all = existsSync(join(folder, 'journal')) ? journalOf(folder) : [];
    const fresh = all.toSorted((a, b) => a.time.localeCompare(b.time)).slice(this.#journalled);
    this.#journalled = all.length;
    return fresh;
  }

  #blame(invariant: string, found: string[]) {
    this.violations.push(...found.map((violation) => `${invariant}: ${violation}`));
  }

  #count(group: keyof Counts, what: string, amount = 1) {
    this.counts[group][what] = (this.counts[group][what] ?? 0) + amount;
  }

  #tell(line: string) {
    const seconds = (at: number) => ((at - this.#began) / 1000).toFixed(2).padStart(8);
    for (const request of this.sim.requests.slice(this.#told)) {
      const params = isWrite(request) ? ` ${JSON.stringify(request.params).slice(0, 200)}` : '';
      this.story.push(`${seconds(request.at)}     ${request.method} ${request.path}${params}`);
    }
    this.#told = this.sim.requests.length;
    this.story.push(`${seconds(this.clock.now())} ${line.replaceAll(`:${this.sim.port}`, '')}`);
  }
}

/** Keeps its state in a new folder under `scratch`. */
export async function runSequence(seed: number, scratch: string, withStory: boolean): Promise<Verdict> {
  const dice = new Dice(seed).split();
  const clock = new VirtualClock();
  const sim = await startSimulator({
    clock,
    seed,
    version: dice.pick([8, 9] as const),
    latencyMs: dice.pick([0, 20]),
    // Parsing the schema costs as much as the rest of a sequence.
    schema: dice.chance(0.05) ? undefined : false,
  });
  makeRepeatable(sim, clock, dice.split());
  // Polls of healthy tasks would be most of the requests.
  Object.assign(sim.timings, {
    fullClone: 1200,
    backup: 1200,
    migrate: 1200,
    download: 800,
    shutdown: 800,
    start: 400,
  });
  sim.addGuest({ vmid: 140, name: 'ha-a', node: 'elm', storage: 'ceph', state: 'running', ha: true });
  sim.addGuest({ vmid: 150, name: 'old-a', node: 'oak' });
  for (const vmid of [130, 150]) sim.addSnapshot(vmid, 'base');

  const { admin } = sim;
  const login = dice.pick<Record<string, string>>([
    { PVE_TOKEN_ID: admin.tokenId, PVE_TOKEN_SECRET: admin.tokenSecret },
    { PVE_USERNAME: admin.username, PVE_PASSWORD: admin.password },
  ]);
  const stateDir = mkdtempSync(join(scratch, 'state-'));
  const sequence = new Sequence(sim, clock, dice, {
    ...login,
    PVE_HOST: `127.0.0.1:${sim.port}`,
    PVE_FINGERPRINT: sim.fingerprint,
    PVE_ALLOW_WRITES: 'true',
    PVE_CONFIG: devNull,
    PVE_CONFIRM: dice.pick(['off', 'repeat']),
    PVE_STATE_DIR: stateDir,
  });
  await sequence.run();
  rmSync(stateDir, { recursive: true });

  const { violations, counts } = sequence;
  const story = sequence.story.join('\n');
  const digest = createHash('sha256').update(story).digest('hex');
  return { seed, violations, digest, counts, story: withStory || violations.length > 0 ? story : undefined };
}
