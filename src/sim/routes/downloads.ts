import { flag, oneOf, required, storageParam, text } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { fail, forbid, rejectParams } from '../common/errors.ts';
import { addVolume } from '../model/archives.ts';
import { digestOf } from '../model/guest.ts';
import { findVolume } from '../model/inventory.ts';
import { GIB, MIB } from '../model/property-string.ts';
import { checkActive, checkRoom, holdsFiles, pathOf, type SimStorage } from '../model/storage.ts';

const PROGRESS_STEPS = 4;
const DEFAULT_BYTES = 384 * MIB;
export const mayStore = { path: '/storage/{storage}', anyOf: ['Datastore.AllocateTemplate'] };
const EXTENSIONS = {
  iso: /.\.(iso|img)$/i,
  vztmpl: /.\.tar(\.(gz|xz|zst|bz2))?$/i,
  import: /.\.(ova|qcow2|raw|vmdk)$/,
};

export const checksumParams = {
  checksum: text({ requires: 'checksum-algorithm' }),
  'checksum-algorithm': { ...oneOf('md5', 'sha1', 'sha224', 'sha256', 'sha384', 'sha512'), requires: 'checksum' },
};

/** The name under which a file is stored. */
export function checkedFilename(content: keyof typeof EXTENSIONS, given: string): string {
  const filename = given.replace(/^.*[/\\]/, '').replace(/[^\w.-]/g, '_');
  if (EXTENSIONS[content].test(filename)) return filename;
  return rejectParams({
    filename: content === 'import' ? 'invalid filename or wrong extension' : 'wrong file extension',
  });
}

const APPLIANCES = [
  ['debian-12-standard', '12.7-1', 'zst', 'Debian 12 Bookworm (standard)'],
  ['debian-13-standard', '13.1-2', 'zst', 'Debian 13 Trixie (standard)'],
  ['ubuntu-24.04-standard', '24.04-2', 'zst', 'Ubuntu 24.04 Noble (standard)'],
  ['alpine-3.22-default', '20250617', 'xz', 'Alpine 3.22 (default)'],
].map(([name = '', version, compression, headline]) => {
  const template = `${name}_${version}_amd64.tar.${compression}`;
  return {
    template,
    package: name,
    version,
    headline,
    description: headline,
    os: name.split('-').slice(0, 2).join('-'),
    type: 'lxc',
    section: 'system',
    architecture: 'amd64',
    location: `http://download.example.test/images/system/${template}`,
    sha512sum: digestOf(template).repeat(4).slice(0, 128),
  };
});

/** Nothing is fetched: a URL gives what `cluster.urls` says, and by default matches any checksum. */
function download(
  { cluster, caller, node }: Call,
  storage: SimStorage,
  name: string,
  url: string,
  checksum?: string,
): string {
  const volid = `${storage.id}:${name}`;
  const path = pathOf(storage, name);
  const mismatch = (got: string | undefined) => `checksum mismatch: got '${got}' != expect '${checksum}'`;
  return cluster.tasks.start({
    node,
    type: 'download',
    id: name.slice(name.indexOf('/') + 1),
    user: caller.id,
    async run(worker) {
      const { error, size = DEFAULT_BYTES, checksum: actual = checksum } = cluster.urls.get(url) ?? {};
      worker.log(`downloading ${url} to ${path}`);
      const existing = findVolume(cluster, volid, node);
      if (existing) {
        const known = existing.checksum ?? actual;
        if (!checksum) fail(`refusing to override existing file '${path}'`);
        if (known?.toLowerCase() !== checksum.toLowerCase()) fail(`${mismatch(known)}, aborting`);
        return worker.log('calculating checksum of existing file...OK, got correct file already, no need to download');
      }
      if (error) {
        worker.log(error);
        fail('download failed: exit code 8');
      }
      checkRoom(storage, node);
      for (let step = 1; step <= PROGRESS_STEPS; step++) {
        await worker.sleep(cluster.timings.download / PROGRESS_STEPS);
        const kib = String(Math.round((size * (step - 1)) / PROGRESS_STEPS / 1024)).padStart(6);
        worker.log(`${kib}K ${'........ '.repeat(4)}${String((100 * step) / PROGRESS_STEPS).padStart(2)}% 96.0M 1s`);
      }
      if (checksum && actual?.toLowerCase() !== checksum.toLowerCase()) fail(mismatch(actual));
      if (checksum) worker.log('calculating checksum...OK, checksum verified');
      const virtualSize = name.startsWith('import/') ? 3 * GIB : undefined;
      addVolume(cluster, { volid, size, virtualSize, checksum: actual }, node);
      worker.log(`download of '${url}' to '${path}' finished`);
    },
  }).upid;
}

const fromUrl = route({
  method: 'POST',
  path: '/nodes/{node}/storage/{storage}/download-url',
  params: {
    storage: required(storageParam),
    url: required(text({ pattern: 'https?://.*' })),
    content: required(oneOf('iso', 'vztmpl', 'import')),
    filename: required(text({ maxLength: 255 })),
    ...checksumParams,
    compression: text(),
    'verify-certificates': flag(),
  },
  permission: mayStore,
  handle(call) {
    const { cluster, caller, node, params } = call;
    const { content } = params;
    const administers = caller.can('/', 'Sys.Audit') && caller.can('/', 'Sys.Modify');
    if (!administers && !caller.can(`/nodes/${node}`, 'Sys.AccessNetwork')) forbid();
    const storage = checkActive(cluster.storage(params.storage), node);
    if (!holdsFiles(storage)) fail(`can't upload to storage type '${storage.type}', not a file based storage!`);
    if (!storage.content.includes(content))
      fail(`storage '${storage.id}' is not configured for content-type '${content}'`);
    const filename = checkedFilename(content, params.filename);
    if (params.compression && content !== 'iso') {
      const run = () => fail(`decompression not supported for ${content}`);
      return cluster.tasks.start({ node, type: 'download', id: filename, user: caller.id, run }).upid;
    }
    return download(call, storage, `${content}/${filename}`, params.url, params.checksum);
  },
});

export const downloadRoutes: Route[] = [
  fromUrl,
  route({ method: 'GET', path: '/nodes/{node}/aplinfo', permission: 'user', handle: () => APPLIANCES }),
  route({
    method: 'POST',
    path: '/nodes/{node}/aplinfo',
    params: { storage: required(storageParam), template: required(text({ maxLength: 255 })) },
    permission: mayStore,
    handle(call) {
      const { cluster, node, params } = call;
      const { template, location, sha512sum } =
        APPLIANCES.find((entry) => entry.template === params.template) ??
        rejectParams({ template: 'no such template' });
      const storage = checkActive(cluster.storage(params.storage), node);
      if (!storage.content.includes('vztmpl')) fail(`storage '${storage.id}' does not support templates`);
      return download(call, storage, `vztmpl/${template}`, location, sha512sum);
    },
  }),
];
