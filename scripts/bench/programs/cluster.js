import { readFileSync } from 'node:fs';
import { startSimulator } from '../../../src/sim/index.ts';

const { schemaFile, ...options } = JSON.parse(process.argv[2]);
const sim = await startSimulator({ ...options, schema: schemaFile && JSON.parse(readFileSync(schemaFile, 'utf8')) });

let commandEnd;
sim.guest(120).programs.work = ([, ms]) => {
  commandEnd = Date.now() + Number(ms);
  return { durationMs: Number(ms) };
};

const QUESTIONS = {
  setTimings: (timings) => Object.assign(sim.timings, timings),
  /** Those since it was last asked. */
  requests: () => sim.requests.splice(0).map(({ path, principal }) => ({ path, principal })),
  lastTask: () => ({ startedAt: sim.tasks.at(-1).startedAt, endedAt: sim.tasks.at(-1).endedAt }),
  /** Of `work MILLISECONDS` in guest 120. */
  lastCommand: () => ({ endedAt: commandEnd }),
};

process.on('message', ({ question, args }) => process.send({ answer: QUESTIONS[question](...args) }));
process.on('disconnect', () => process.exit());
const { fingerprint, caPem, admin } = sim;
process.send({ answer: { url: `https://127.0.0.1:${sim.port}`, fingerprint, caPem, ...admin } });
