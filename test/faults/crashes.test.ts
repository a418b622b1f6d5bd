// @module-tag slow
import { execFileSync, spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as realPause } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { spawnServer } from '../support/binary.ts';
import { envFor, type Lab, startLab } from '../support/lab.ts';
import { filesIn } from '../support/state-files.ts';
import { isWrite } from './runs/facts.ts';
import { Random } from './runs/random.ts';
import { type CountedCall, conclude, countedCallsFor, expectHonest } from './workload.ts';

const SEED = Number(process.env.PVE_TEST_SEED ?? 2026);
const KILLS = 20;
const LIMITS = 12;
/** Roughly the number of requests that the four calls send together. */
const REQUESTS = 70;

type Server = Awaited<ReturnType<typeof spawnServer>>;

/** Spawns the real binary. The lab's own server acts as the next process to use the state folder. */
function spawnFor({ sim, stateDir }: Lab) {
  return spawnServer(envFor(sim, stateDir));
}

async function ask({ client }: Server, name: string, args: Record<string, unknown>) {
  const { content, isError = false } = await client.callTool({ name, arguments: args });
  return { failed: isError, text: content.map((part) => (part.type === 'text' ? part.text : '')).join('') };
}

function atRequest({ sim }: Lab, skip: number, act: () => void) {
  const due = sim.requests.length + skip;
  let isArmed = true;
  const watch = async () => {
    while (isArmed && sim.requests.length <= due) await realPause(1);
    if (isArmed) act();
  };
  void watch();
  return () => {
    isArmed = false;
  };
}

/** Reads the journal through the tool, and finishes each job that is new in it. */
async function recover(lab: Lab, countedCalls: CountedCall[], known: Set<string>) {
  const { items } = await lab.ok('pve_list', { kind: 'changes', limit: 20 });
  for (const counted of countedCalls) {
    const row = items.find(
      ({ tool, change }: Record<string, string>) => tool === counted.tool && change && !known.has(change),
    );
    if (row) {
      known.add(row.change);
      expectHonest(counted, await conclude(lab, counted, row.change));
    } else {
      expect(counted.effects(), `${counted.tool} is not in the journal`).toBe(0);
    }
  }
  return items.filter(({ outcome }: Record<string, string>) => outcome === 'unfinished').length;
}

test(`after kill -9 at ${KILLS} random moments, the journal opens and every handle resolves`, async () => {
  const [lab, random, known] = [await startLab(), new Random(SEED), new Set<string>()];
  let cutShort = 0;
  for (let round = 0; round < KILLS; round++) {
    const [server, countedCalls] = [await spawnFor(lab), countedCallsFor(lab, `round${round}`)];
    const moment = new Promise<void>((resolve) => atRequest(lab, random.between(10, REQUESTS), resolve));
    const calls = Promise.allSettled(countedCalls.map(({ tool, args }) => ask(server, tool, args)));
    await lab.clock.during(Promise.race([moment, calls]));
    await realPause(random.between(0, 4));
    await server.kill();
    await lab.clock.pass(10_000);
    cutShort += await recover(lab, countedCalls, known);
  }
  expect(cutShort).toBeGreaterThan(KILLS / 2);
  expect(lab.sim.requests.filter(isWrite).length).toBeGreaterThan(KILLS);
}, 600_000);

const hasPrlimit = !spawnSync('prlimit', ['--version']).error;

/** The kernel cuts a write short at the limit, and refuses the next. */
function limitFileSize({ pid }: Server, bytes: number | 'unlimited') {
  execFileSync('prlimit', ['--pid', String(pid), `--fsize=${bytes}:`]);
}

test.runIf(hasPrlimit)(
  'when files cannot grow, the real server answers honestly, and works again once they can',
  async () => {
    const [lab, random, known] = [await startLab(), new Random(SEED), new Set<string>()];
    const server = await spawnFor(lab);
    const journalBytes = () => Math.max(...filesIn(join(lab.stateDir, 'journal')).map((file) => statSync(file).size));
    await server.ok('pve_agent_exec', { vmid: 130, command: ['true'] }).then(({ change }) => known.add(change));
    let refused = 0;
    for (let round = 0; round < LIMITS; round++) {
      const countedCalls = countedCallsFor(lab, `round${round}`);
      // Either every file is cut short, or only the journal, in the middle of a record.
      const [everyFile, more] = [random.chance(0.5), random.between(1, 600)];
      const disarm = atRequest(lab, random.between(10, REQUESTS), () =>
        limitFileSize(server, (everyFile ? 0 : journalBytes()) + more),
      );
      const answers = await lab.clock.during(
        Promise.all(countedCalls.map(({ tool, args }) => ask(server, tool, args))),
      );
      disarm();
      for (const [index, answer] of answers.entries()) {
        expectHonest(countedCalls[index] as CountedCall, answer);
        if (answer.failed) expect(answer.text).toMatch(/cannot write to the state folder \(EFBIG/);
        if (answer.failed) refused++;
        const handle = /\nchange (\w{10})/.exec(answer.text)?.[1];
        if (handle) expect(await ask(server, 'pve_wait', { handle })).toEqual(answer);
      }
      expect(await server.ok('pve_list', {})).toMatchObject({ status: 'done' });
      limitFileSize(server, 'unlimited');
      const { change } = await server.ok('pve_agent_exec', { vmid: 130, command: ['true'] });
      known.add(change);
      await recover(lab, countedCalls, known);
      expect(JSON.stringify(await lab.ok('pve_list', { kind: 'changes', limit: 1 }))).toContain('"outcome":"done"');
    }
    expect(refused).toBeGreaterThan(2);
  },
  600_000,
);
