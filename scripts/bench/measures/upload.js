import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { createReadStream, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { finished, pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { ratio, timed } from '../sampling.js';

const BYTES = 5 * 2 ** 30;

/** Sends the same form as the server does. */
async function curl({ url, caPem, tokenId, tokenSecret }, folder, file, checksum) {
  const ca = join(folder, 'ca.pem');
  writeFileSync(ca, caPem);
  const fields = [
    'content=iso',
    'checksum-algorithm=sha256',
    `checksum=${checksum}`,
    `filename=@${file};filename=curl.iso`,
  ];
  await promisify(execFile)('curl', [
    '-q',
    '-sSf',
    '--noproxy',
    '*',
    '--cacert',
    ca,
    '-H',
    'Expect:',
    '-H',
    `Authorization: PVEAPIToken=${tokenId}=${tokenSecret}`,
    ...fields.flatMap((field) => ['-F', field]),
    `${url}/api2/json/nodes/oak/storage/nas/upload`,
  ]);
}

/** Runs once, whatever `--rounds` says. The file is sparse, so no disk is measured. */
export async function measureUpload(bench) {
  const folder = bench.newFolder();
  const file = join(folder, 'large.iso');
  writeFileSync(file, '');
  truncateSync(file, BYTES);
  const cluster = await bench.cluster();
  await cluster.ask('setTimings', { uploadCopy: 0 });

  const read = () => createReadStream(file, { highWaterMark: 2 ** 20 });
  // The first read fills the page cache, which would otherwise count only against curl's side.
  await finished(read().resume());
  const hash = createHash('sha256');
  const hashMs = await timed(() => pipeline(read(), hash));
  const checksum = hash.digest('hex');
  const curlMs = await timed(() => curl(cluster, folder, file, checksum));

  const server = await bench.start(bench.ours(cluster, { PVE_UPLOAD_DIR: folder }));
  const args = { file: 'large.iso', storage: 'nas', node: 'oak' };
  await server.call('pve_upload', { ...args, dry_run: true }, 'planned');
  const before = server.memory();
  const ms = await timed(async () => {
    const { sha256 } = await server.call('pve_upload', { ...args, timeout: 600 }, 'done', 600_000);
    if (sha256 !== checksum) throw new Error(`the upload has the checksum ${sha256}`);
  });
  return [
    {
      name: 'The memory that a 5 GiB upload adds',
      value: (server.memory() - before) * 1.048576,
      unit: 'MB',
      atMost: 64,
    },
    ratio('Its time against curl, which is given the checksum', ms, curlMs, 'ms', 1.2),
    ratio('Its time against computing the checksum, then curl', ms, hashMs + curlMs, 'ms', 1.2),
  ];
}
