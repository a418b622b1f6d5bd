import { describe, expect, it } from 'vitest';
import { referenceDir } from '../support/reference.ts';
import { startBench } from './harness.ts';
import { concernsSimulator, loadRecordings, type Recording, Replay } from './wire-replay.ts';
import { LEFT_RUNNING, ONLY_ON_9, SCENES, setStage } from './wire-scenes.ts';

/** For 8, each `8.4:` entry takes the place of its namesake. */
function scriptFor(version: 8 | 9, all: Recording[]) {
  const nine = all.filter(({ name }) => !name.startsWith('8.4: '));
  if (version === 9) return nine;
  const merged = nine.map((entry) => all.find(({ name }) => name === `8.4: ${entry.name}`) ?? entry);
  return [...merged, ...all.filter((entry) => !nine.includes(entry) && !merged.includes(entry))];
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
