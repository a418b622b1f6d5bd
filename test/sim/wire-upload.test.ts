import { expect, it } from 'vitest';
import { referenceDir } from '../support/reference.ts';
import { startBench } from './harness.ts';
import { loadRecordings, type Recording, Replay } from './wire-replay.ts';
import { setStage } from './wire-scenes.ts';

/** The recordings leave binary files out. These stand-ins have their size and their format's mark. */
function withBytes({ request, ...rest }: Recording): Recording {
  const mark = request.body?.includes('.ova"') ? `${'\0'.repeat(257)}ustar` : 'QFI';
  const body = request.body?.replace(/<(\d+) × byte>/, (_, size) => mark.padEnd(Number(size), '\0'));
  return { ...rest, request: { ...request, body } };
}

it.skipIf(!referenceDir)('replays every recording of uploads', async () => {
  const recordings = loadRecordings('transcripts-2.json').filter(({ name }) => name.startsWith('upload'));
  const stage = await startBench({ version: 9 });
  const { sim } = stage;
  const replay = new Replay(stage, ({ name }) => name.endsWith('content row') || name.endsWith('task log'));
  setStage(stage);
  sim.storage('local').content.push('iso', 'import');
  sim.addStorage({ id: 'data', type: 'dir' });
  sim.addStorage({ id: 'tiny', type: 'dir', content: ['iso'], path: '/srv/tiny', totalBytes: 65_536, usedBytes: 0 });
  sim.addVolume({ volid: 'tiny:iso/keep.iso', size: 4096 });
  replay.remember(sim.addToken('audit@pve!ro', { '/': ['PVEAuditor'] }));

  for (const recording of recordings) {
    // A temporary file's name is random.
    const temporary = /pveupload-\w+/.exec(sim.tasks.at(-1)?.log[0] ?? '')?.[0] ?? '';
    const body = recording.response.body.replace(/pveupload-\w+/g, temporary);
    await replay.check(withBytes({ ...recording, response: { ...recording.response, body } }));
  }

  expect(recordings).toHaveLength(43);
  const stored = (id: string) => Object.fromEntries(sim.storage(id).files.map(({ name, size }) => [name, size]));
  expect(stored('tiny')).toEqual({});
  expect(stored('local')).toMatchObject({ 'iso/up.iso': 8192, 'iso/a_b___.iso': 4096, 'import/small.ova': 71_680 });
  expect(Object.keys(stored('local')).filter((name) => /bad|\/o\.iso|\/x\./.test(name))).toEqual([]);
});
