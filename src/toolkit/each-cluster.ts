import { waitAtMost } from '../core/clock.ts';
import { attempt, Failure } from '../core/errors.ts';
import { getVersion } from '../pve/api/cluster.ts';
import type { Call } from './definition.ts';

/** After this time a slow cluster is probed, and has `PROBE_TIMEOUT_MS` to respond. */
const PROBE_AFTER_MS = 2000;
const PROBE_TIMEOUT_MS = 8000;

/** Large lists are slow, so a cluster is given up only if it does not even answer a request for its version. */
async function unlessSilent<T>({ clock, signal, api }: Call, reading: Promise<T | Failure>): Promise<T | Failure> {
  let isOver = false;
  const done = reading.finally(() => {
    isOver = true;
  });
  await waitAtMost(clock, PROBE_AFTER_MS, done, signal);
  if (isOver) return done;
  let isAlive = false;
  const probe = attempt(getVersion(api)).then((reply) => {
    isAlive = !(reply instanceof Failure && reply.code === 'unreachable');
  });
  await waitAtMost(clock, PROBE_TIMEOUT_MS, Promise.race([done, probe]), signal);
  return isOver || isAlive
    ? done
    : new Failure('unreachable', 'it does not answer. Name it in cluster to wait longer.');
}

/** Each cluster's answer, by its name. A cluster that fails becomes a warning, unless all fail. */
export async function eachCluster<T>(calls: Call[], read: (call: Call) => Promise<T>): Promise<Map<string, T>> {
  const outcomes = await Promise.all(
    calls.map(async (call) => {
      const name = call.cluster ?? '';
      const named: Call = { ...call, warn: (warning) => call.warn(`${name}: ${warning}`) };
      return { call, name, answer: await unlessSilent(call, attempt(read(named))) };
    }),
  );
  const answers = new Map<string, T>();
  const failures: { call: Call; name: string; failure: Failure }[] = [];
  for (const { call, name, answer } of outcomes) {
    if (answer instanceof Failure) failures.push({ call, name, failure: answer });
    else answers.set(name, answer);
  }
  // A requested node or storage exists in only one cluster, so not_found from the others is expected.
  const errors = failures.filter(({ failure }) => failure.code !== 'not_found');
  const { failure: first } = errors[0] ?? failures[0] ?? {};
  if (first && answers.size === 0) {
    if (failures.every(({ failure }) => failure.message === first.message)) throw first;
    throw new Failure(first.code, failures.map(({ name, failure }) => `${name}: ${failure.message}`).join('\n'));
  }
  for (const { call, name, failure } of errors) call.warn(`the cluster ${name} is left out: ${failure.message}`);
  return answers;
}
