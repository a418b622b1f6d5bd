import { oneOf, required, storageParam, text } from '../api/params.ts';
import { type Route, route } from '../api/route.ts';
import { fail } from '../common/errors.ts';
import type { ReceivedFile } from '../http/multipart.ts';
import { addVolume } from '../model/archives.ts';
import { dropFile } from '../model/inventory.ts';
import { descriptorIn, parseOvf } from '../model/ovf.ts';
import { checkActive, checkEnabled, holdsFiles, pathOf, usedOn } from '../model/storage.ts';
import { checkedFilename, checksumParams, mayStore } from './downloads.ts';

/** Where a qcow2 header has the size of its disk. */
const QCOW2_SIZE_AT = 24;

function checkFormat(filename: string, { start }: ReceivedFile, temporary: string, log: (line: string) => void): void {
  const hasAt = (offset: number, magic: string): boolean =>
    start.toString('latin1', offset, offset + magic.length) === magic;
  if (filename.endsWith('.ova') && !hasAt(257, 'ustar')) fail(`command 'tar -t -f ${temporary}' failed: exit code 2`);
  if (filename.endsWith('.qcow2') && !hasAt(0, 'QFI')) {
    log(`command '/usr/bin/qemu-img info '--output=json' ${temporary} -f qcow2' failed: exit code 1`);
    fail(`qemu-img: Could not open '${temporary}': Image is not in qcow2 format`);
  }
}

function virtualSizeOf(filename: string, { start }: ReceivedFile): number | undefined {
  const hasHeader = filename.endsWith('.qcow2') && start.length >= QCOW2_SIZE_AT + 8;
  return (hasHeader && Number(start.readBigUInt64BE(QCOW2_SIZE_AT))) || undefined;
}

/** Everything but the privilege is checked only after the transfer. The task runs on the node that took the request. */
const upload = route({
  method: 'POST',
  path: '/nodes/{node}/storage/{storage}/upload',
  params: {
    storage: required(storageParam),
    content: required(oneOf('iso', 'vztmpl', 'import')),
    filename: required(text({ maxLength: 255 })),
    ...checksumParams,
  },
  permission: mayStore,
  handle({ cluster, caller, node, host, params, file }) {
    const { content, checksum } = params;
    const storage = checkEnabled(cluster.storage(params.storage), node);
    if (!holdsFiles(storage)) fail(`can't upload to storage type '${storage.type}'`);
    if (!file) fail('missing temporary file name');
    const filename = checkedFilename(content, params.filename);
    if (!storage.content.includes(content)) fail(`storage '${storage.id}' does not support '${content}' content`);
    checkActive(storage, node);
    const name = `${content}/${filename}`;
    const path = pathOf(storage, name);
    const temporary = `/var/tmp/pveupload-${cluster.random.hex(32)}`;
    return cluster.tasks.start({
      node: host,
      type: 'imgcopy',
      id: '',
      user: caller.id,
      async run(worker) {
        const { size, digest } = file;
        worker.log(`starting file import from: ${temporary}`);
        const isIntact = checksum?.toLowerCase() === digest;
        if (checksum) worker.log(`calculating checksum...${isIntact ? 'OK, checksum verified' : ''}`);
        if (!isIntact) fail(`checksum mismatch: got '${digest}' != expect '${checksum}'`);
        checkFormat(filename, file, temporary, (line) => worker.log(line));
        worker.log(`target node: ${node}`);
        worker.log(`target file: ${path}`);
        worker.log(`file size is: ${size}`);
        const copy = node === host ? `cp -- ${temporary} ` : `/usr/bin/scp -p -- ${temporary} [${node}]:`;
        worker.log(`command: ${copy}${path}`);
        // The copy writes straight to the final name, and a failed one deletes whatever has that name.
        dropFile(storage, name, node);
        const stored = addVolume(cluster, { volid: `${storage.id}:${name}`, size: Math.floor(size / 2) }, node);
        try {
          await worker.sleep(cluster.timings.uploadCopy);
          if (usedOn(storage, node) + size > storage.totalBytes)
            fail(`import failed: cp: error writing '${path}': No space left on device`);
        } catch (error) {
          dropFile(storage, name, node);
          throw error;
        }
        const bytes = file.start.length === size ? file.start : undefined;
        Object.assign(stored, { size, virtualSize: virtualSizeOf(filename, file), checksum: digest, bytes });
        if (filename.endsWith('.ova')) {
          const descriptor = descriptorIn(file.start);
          if (descriptor) stored.foreign = parseOvf(descriptor);
        }
        worker.log('finished file import successfully');
      },
    }).upid;
  },
});

export const uploadRoutes: Route[] = [upload];
