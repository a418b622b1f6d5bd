// @module-tag slow
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startShellLab } from '../support/command-line.ts';
import { UPLOAD, uploadEnv } from '../support/uploads.ts';

test('the shell uploads any path, and stays until it is sent even with --timeout 0', async () => {
  const { run, sim, writes } = await startShellLab();
  const file = join(uploadEnv().PVE_UPLOAD_DIR, UPLOAD.file);
  const done = await run(['upload', file], { env: uploadEnv() });
  expect(done).toMatchObject({ code: 0, stdout: expect.stringContaining('nas:iso/Rescue_Disc.iso') });
  expect(sim.state().volumes['nas:iso/Rescue_Disc.iso'].size).toBe(2 ** 20);
  sim.timings.uploadCopy = 60_000;
  expect(await run(['upload', file, '--filename', 'second', '--timeout', '0'])).toMatchObject({ code: 0 });
  expect(writes().map(({ file, accepted }) => accepted && file?.size)).toEqual([2 ** 20, 2 ** 20]);
});

test('doctor names the upload folder, and warns if it cannot be read', async () => {
  const { run } = await startShellLab();
  const env = uploadEnv();
  expect((await run('doctor', { env })).stdout).toContain(`may upload any file under ${env.PVE_UPLOAD_DIR}`);
  const missing = await run('doctor', { env: { PVE_UPLOAD_DIR: join(env.PVE_UPLOAD_DIR, 'missing') } });
  expect(missing.stdout).toContain('cannot be read (ENOENT)');
});
