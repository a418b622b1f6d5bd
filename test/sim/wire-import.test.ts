import { expect, it } from 'vitest';
import { descriptorIn, parseOvf } from '../../src/sim/model/ovf.ts';
import { ovaOf, ovfOf } from '../support/ova.ts';
import { referenceDir } from '../support/reference.ts';
import { startBench } from './harness.ts';
import { loadRecordings, Replay } from './wire-replay.ts';
import { setStage } from './wire-scenes.ts';

it.skipIf(!referenceDir)('replays every recording of an import', async () => {
  const recordings = loadRecordings('transcripts-2.json').filter(({ name }) =>
    /^(import content rows|import-metadata|create from (an OVA|the OVA|a disk that the OVA))/.test(name),
  );
  const stage = await startBench({ version: 9 });
  const { sim } = stage;
  const replay = new Replay(stage, ({ request }) => /import-metadata|config$/.test(request.path));
  setStage(stage);
  sim.addStorage({ id: 'local', type: 'dir', content: ['import'] });
  sim.addStorage({ id: 'data', type: 'dir', path: '/srv/data' });
  sim.addVolume({ volid: 'local:import/e.qcow2' });
  for (const name of ['small', 'efi']) {
    const archive = ovaOf(ovfOf({ name: 'Small Appliance_1', memory: 512, mebibytes: [16], efi: name === 'efi' }));
    sim.addVolume({ volid: `local:import/${name}.ova`, foreign: parseOvf(descriptorIn(archive) ?? '') });
  }
  replay.remember(sim.addToken('audit@pve!ro', { '/': ['PVEAuditor'] }));
  for (const { response, ...recording } of recordings) {
    // Proxmox puts its worker's process id into the name of the temporary folder.
    await replay.check({ ...recording, response: { ...response, body: response.body.replace(/tmp_\d+_/g, 'tmp_') } });
  }
  expect(recordings).toHaveLength(19);
});
