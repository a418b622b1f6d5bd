import type { StateFolder } from '../../core/state-folder.ts';

const KEEP_MS = 7 * 24 * 60 * 60_000;
const SWEEP_EVERY_MS = 60 * 60_000;

/** Keeps the state folder bounded: jobs with their output, and what dead processes left, go after a week. */
export function expireOldFiles(state: StateFolder): void {
  if ((state.age('swept') ?? Infinity) < SWEEP_EVERY_MS) return;
  state.write('swept', '');
  for (const folder of ['jobs', 'claims', 'confirmations', 'processes']) {
    for (const name of state.list(folder)) {
      const path = `${folder}/${name}`;
      const age = state.age(`${path}/record.jsonl`) ?? state.age(path) ?? 0;
      if (age > KEEP_MS) state.remove(path);
    }
  }
}
