// @module-tag slow
import { expect, test } from 'vitest';
import { spawnServer } from '../support/binary.ts';
import { envFor } from '../support/lab.ts';
import { uploadLab } from '../support/uploads.ts';

const CALL = { file: 'a.iso', timeout: 3600 };
const IMAGE = 'nas:iso/a.iso';
const SMALL = { 'a.iso': 'installer' };

type UploadLab = Awaited<ReturnType<typeof uploadLab>>;

const stored = ({ writes }: UploadLab) => writes(/upload$/).filter(({ accepted }) => accepted);

test.each(['drop-request', 'drop-reply', 'stall-reply'] as const)(
  'after %s from any request on, the answer is true, and a repeat stores the file once',
  { timeout: 120_000 },
  async (effect) => {
    const healthy = await uploadLab(SMALL);
    await healthy.ok('pve_upload', CALL);
    for (let skip = 0; skip < healthy.sim.requests.length; skip++) {
      const lab = await uploadLab(SMALL);
      let isBroken = true;
      lab.sim.fault({ path: /./, skip, times: 7, effect: () => (isBroken ? effect : undefined) });
      const first = await lab.call('pve_upload', CALL);
      isBroken = false;
      await lab.clock.pass(20_000);
      const [image] = lab.added();
      if (first.data?.status === 'done') expect.soft(image, first.text).toBe(first.data.image);
      else if (image) expect.soft(first.text).toMatch(/^(outcome_unknown|interrupted|running)/m);
      if (/not stored|nothing was stored/i.test(first.text)) expect.soft(image, first.text).toBeUndefined();
      const again = await lab.call('pve_upload', CALL);
      const story = `${skip}: ${first.text}\n${again.text}`;
      // The stored file is recognised only if the first call could list it after the upload.
      const wasListed = skip + 7 < healthy.sim.requests.length && !first.failed;
      expect.soft(again.text, story).toMatch(image && !wasListed ? /^done|^conflict.*cannot be compared/ : /^done/);
      expect.soft(stored(lab), story).toHaveLength(1);
      await lab.stop();
    }
  },
);

test.each(['the transfer', 'the copy'])('after kill -9 during %s, a repeat stores the file once', async (moment) => {
  const size = 16 * 2 ** 20;
  const lab = await uploadLab({ 'a.iso': Buffer.alloc(size) });
  lab.sim.timings.uploadCopy = 60_000;
  const server = await spawnServer({ ...envFor(lab.sim, lab.stateDir), PVE_UPLOAD_DIR: lab.folder });
  const killed = new Promise((resolve) => {
    const before = () => resolve(server.kill());
    if (moment === 'the transfer') lab.sim.uploadFault({ before });
    else lab.sim.fault({ path: /\/tasks\/.*\/status$/, before });
  });
  await Promise.all([killed, expect(server.ok('pve_upload', CALL)).rejects.toThrow('closed')]);
  await lab.clock.pass(10_000);
  expect(await lab.ok('pve_upload', CALL)).toMatchObject({ status: 'done', image: IMAGE });
  expect([lab.sim.state().volumes[IMAGE].size, stored(lab).length]).toEqual([size, 1]);
});
