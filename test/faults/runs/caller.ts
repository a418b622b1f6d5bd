import type { VirtualClock } from '../../support/virtual-clock.ts';
import type { Faults } from './faults.ts';
import type { Fields, Intent } from './intents.ts';
import { stepsInAnswer, stepsInQuestion } from './plans.ts';
import type { Random } from './random.ts';
import type { Answer } from './round.ts';
import type { Server } from './server.ts';
import type { Trace } from './trace.ts';

const MINUTE = 60_000;
/** Simulated time for one call to answer, and for a job to end. The longest outage lasts 11 minutes. */
const CALL_ENDS_MS = 15 * MINUTE;
const JOB_ENDS_MS = 120 * MINUTE;

const CLOSED = /job [0-9a-z]{10}, unfinished .* was closed.*/;

export class NeverEnds extends Error {}

/** What can happen to a call, besides the cluster's faults. */
export type Scenario =
  /** Its host may resend it, cancel it or restart the server. */
  | 'alone'
  /** Like `alone`, but never sent twice, since a duplicate that is confirmed much later counts as another call. */
  | 'against a rival'
  /** Its host may resend or cancel it. */
  | 'beside others'
  /** The server is killed, and the host goes on with the next one within seconds. */
  | 'killed and resent'
  | 'killed';

/** Acts as an MCP host and its model, and follows the instructions in each answer. */
export class Caller {
  /** Called with each question's steps. It resolves when the answer is yes. */
  onQuestion: (steps: string[]) => Promise<void> = () => Promise.resolve();
  #killing?: Promise<void>;
  #closedInQuestion?: string;

  constructor(
    private readonly faults: Faults,
    private readonly clock: VirtualClock,
    private readonly random: Random,
    private readonly server: Server,
    private readonly trace: Trace,
  ) {
    server.person = (question) => {
      trace.log(`? ${question}`);
      this.#closedInQuestion = CLOSED.exec(question)?.[0] ?? this.#closedInQuestion;
      return this.onQuestion(stepsInQuestion(question));
    };
  }

  /** The arguments as this host sends them. */
  argumentsFor({ tool, args }: Intent, timeouts = [0, 2]) {
    const waits = !['pve_list', 'pve_guest'].includes(tool);
    return waits && this.random.chance(0.5) ? { ...args, timeout: this.random.pick(timeouts) } : args;
  }

  /** Continues until an answer is final. If the server is killed first, returns only the last `handle`, if any. */
  async pursue(
    { tool, repeat }: Intent,
    given: Fields,
    scenario: Scenario,
  ): Promise<{ answer?: Answer; handle?: unknown }> {
    const { random, clock } = this;
    const deadline = clock.now() + JOB_ENDS_MS;
    const isKilled = scenario.startsWith('killed');
    const callOff = isKilled ? this.#planKill() : undefined;
    const hasTwin = !isKilled && scenario !== 'against a rival' && repeat !== 'makes another';
    let twin = hasTwin && random.chance(0.1) ? this.call(tool, given) : undefined;
    let next: [tool: string, args: Fields] = [tool, given];
    let closed: string | undefined;
    this.#closedInQuestion = undefined;
    for (let calls = 1; clock.now() < deadline && calls < 200; calls++) {
      const [own, ofTwin] = await Promise.all([this.#callUnlessKilled(...next), twin]);
      // When a call's planning fails, its twin plans for itself, and is the one that may change something.
      const answer = own && !own.data && !/\bchange [0-9a-z]{10}\b/.test(own.text) ? (ofTwin ?? own) : own;
      twin = undefined;
      if (!answer) {
        const handle = next[1].handle;
        this.trace.situation(handle ? 'killed after its answer' : 'killed before its answer');
        if (scenario === 'killed') return { handle };
        await clock.pass(1000 * random.between(1, 60));
        continue;
      }
      closed = CLOSED.exec(answer.text)?.[0] ?? closed;
      const { status, confirm, handle } = answer.data ?? {};
      if (status === 'needs_confirmation') {
        await clock.during(this.onQuestion(stepsInAnswer(answer)));
        next = [tool, { ...given, confirm }];
      } else if (status === 'interrupted' && repeat !== 'starts afresh') {
        // The call itself was interrupted, as by an outage, which takes time to pass.
        if (next[0] === tool) await clock.pass(15_000);
        next = [tool, given];
      } else if (status === 'running') {
        if (!isKilled && scenario !== 'beside others' && random.chance(0.15)) await this.#restart();
        if (!isKilled && random.chance(0.04)) await this.#cancel(handle);
        next = ['pve_wait', { handle }];
      } else {
        callOff?.();
        return { answer: { ...answer, closed: closed ?? this.#closedInQuestion } };
      }
    }
    throw new NeverEnds(`the job of ${tool} is still not over`);
  }

  async call(name: string, args: Fields): Promise<Answer> {
    const { trace } = this;
    trace.log(`> ${name} ${JSON.stringify(args)}`);
    const answer = await this.#inTime(name, this.server.call(name, args));
    trace.log(`< ${answer.text}`);
    trace.count('totals', 'calls');
    trace.count('calls', name);
    trace.count('outcomes', answer.data?.status ?? answer.text.slice(0, answer.text.indexOf(':')));
    return answer;
  }

  stopServer() {
    return this.#inTime('stopping the server', this.server.stop());
  }

  async #callUnlessKilled(name: string, args: Fields) {
    const answer =
      !this.#killing &&
      (await this.call(name, args).catch((error: unknown) => {
        if (!this.#killing) throw error;
      }));
    if (!this.#killing) return answer || undefined;
    await this.#inTime('a killed server', this.#killing);
    this.#killing = undefined;
    await this.server.start();
    return undefined;
  }

  /** Schedules a kill at a write or soon after it. Returns a function that cancels the kill. */
  #planKill() {
    const { clock, random } = this;
    let writesLeft = random.pick([1, 1, 2]);
    const delay = random.pick([0, 10, 150, 300, 600, 1500]);
    let isOff = false;
    const kill = () => {
      if (!isOff) this.#killing = this.server.kill();
    };
    this.faults.onWrite = () => {
      if (--writesLeft !== 0) return;
      if (delay === 0) kill();
      else void clock.sleep(delay).then(kill);
    };
    return () => {
      isOff = true;
    };
  }

  async #cancel(handle: unknown) {
    const { data } = await this.call('pve_cancel', { handle });
    if (data?.status === 'running') await this.call('pve_wait', { handle: data.handle, timeout: 840 });
  }

  async #restart() {
    this.trace.log('  ! the server restarts');
    this.trace.count('totals', 'restarts');
    await this.stopServer();
    await this.server.start();
  }

  #inTime<T>(what: string, work: Promise<T>) {
    const over = new AbortController();
    const late = this.clock
      .sleep(CALL_ENDS_MS, over.signal)
      .then(() => Promise.reject(new NeverEnds(`${what} has not ended`)));
    return this.clock.during(Promise.race([work, late])).finally(() => over.abort());
  }
}
