import { expect, it } from 'vitest';
import { referenceDir } from '../support/reference.ts';
import { loadRecordings, replayTopic } from './wire-replay.ts';

it.skipIf(!referenceDir)('replays every recording of devices and mappings', async () => {
  const all = loadRecordings('transcripts-2.json').map(({ name }) => name);
  const names = all.slice(all.indexOf('PCI devices'), all.indexOf('delete a missing mapping') + 1);
  const replayed = await replayTopic({
    names: new RegExp(`^(${names.join('|')})$`),
    // Lists of several rows come in no fixed order.
    isExact: ({ name }) => /^(one PCI mapping|USB mappings, checked)$/.test(name),
    scenes: {
      'PCI devices': ({ sim }, replay) => {
        replay.remember(sim.addToken('audit@pve!ro', { '/': ['PVEAuditor'] }));
        sim.addGuest({ vmid: 450, name: 'vm-450', node: 'oak', storage: 'local' });
        const absent = ['0000:99:00.0', '1050:0407'];
        Object.assign(sim.node('oak'), { lacksIommu: true, pci: { '0000:00:01.0': {} }, absent });
      },
    },
  });
  expect(replayed).toBe(23);
});
