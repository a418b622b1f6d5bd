import { required, storageParam, text } from '../api/params.ts';
import { type Route, route } from '../api/route.ts';
import { fail } from '../common/errors.ts';
import { addVolume } from '../model/archives.ts';
import { type ForeignGuest, guestIn } from '../model/foreign-guest.ts';
import { checkVolumeAccess, findVolume } from '../model/inventory.ts';
import { PLAIN_APPLICATION } from '../model/oci.ts';
import { MIB } from '../model/property-string.ts';
import { checkActive, checkRoom, holdsFiles, pathOf } from '../model/storage.ts';

const STORAGE = '/nodes/{node}/storage/{storage}';

/** Two disks at one address leave only the later in `disks`, but both in the boot order. */
function describe(guest: ForeignGuest, folder: string, source: string): object {
  const { args, disks, nics, power = 'poweredOff', warnings = [] } = guest;
  const isEfi = args.bios === 'ovmf';
  return {
    type: 'vm',
    source,
    'create-args': { ...(disks.length > 0 && { boot: `order=${disks.map(({ key }) => key).join(';')}` }), ...args },
    disks: {
      ...Object.fromEntries(disks.map(({ key, file, size }) => [key, { volid: `${folder}/${file}`, size }])),
      ...(isEfi && { efidisk0: 1 }),
    },
    net: Object.fromEntries(nics.map((nic, index) => [`net${index}`, nic])),
    warnings: [
      ...(source.endsWith('.ova') ? [{ type: 'ova-needs-extracting' }] : []),
      ...(isEfi ? [{ type: 'efi-state-lost', key: 'bios', value: 'ovmf' }] : []),
      ...warnings,
      ...(power === 'poweredOff' ? [] : [{ type: 'guest-is-running' }]),
    ],
  };
}

const metadata = route({
  method: 'GET',
  path: `${STORAGE}/import-metadata`,
  params: { storage: required(storageParam), volume: required(text()) },
  permission: 'user',
  handle({ cluster, caller, node, params: { storage: id, volume } }) {
    const storage = cluster.storage(id);
    const volid = `${id}:${volume}`;
    const isEsxi = storage.type === 'esxi';
    if (!isEsxi && !/^(import|iso|vztmpl)\//.test(volume)) fail(`unable to parse directory volume name '${volume}'`);
    checkVolumeAccess(caller, volid);
    checkActive(storage, node);
    const file = findVolume(cluster, volid, node);
    const folder = volid.replace(/\/[^/]*$/, '');
    if (isEsxi) {
      if (!volume.endsWith('.vmx')) fail(`volume '${volume}' does not look like an importable vm config`);
      const missing = `can't open '/run/pve/import/esxi/${id}/mnt/${volume}' - No such file or directory`;
      return describe(guestIn(file ?? fail(missing)), folder, 'esxi');
    }
    if (!/\.ov[af]$/.test(volume)) fail('invalid format');
    const command = `tar -xO --wildcards '--occurrence=1' -f ${pathOf(storage, volume)} '*.ovf'`;
    if (!file) fail(`command '${command}' failed: exit code 2`);
    return describe(guestIn(file), volume.endsWith('.ova') ? volid : folder, volume);
  },
});

const pull = route({
  method: 'POST',
  path: `${STORAGE}/oci-registry-pull`,
  versions: [9],
  params: {
    storage: required(storageParam),
    reference: required(text({ pattern: '([a-zA-Z\\d.-]+(:\\d+)?/)?[a-z\\d][a-z\\d._/-]*:\\w[\\w.-]{0,127}' })),
    filename: text({ maxLength: 255 }),
  },
  permission: { path: '/storage/{storage}', anyOf: ['Datastore.AllocateTemplate'] },
  handle({ cluster, caller, node, params }) {
    const { reference } = params;
    caller.need(`/nodes/${node}`, 'Sys.AccessNetwork');
    const storage = checkActive(cluster.storage(params.storage), node);
    if (!holdsFiles(storage)) fail(`can't upload to storage type '${storage.type}', not a file based storage!`);
    if (!storage.content.includes('vztmpl'))
      fail(`storage '${storage.id}' is not configured for content-type 'vztmpl'`);
    const filename = `${(params.filename ?? reference).replace(/^.*[/\\]/, '').replace(/[^\w.-]/g, '_')}.tar`;
    const volid = `${storage.id}:vztmpl/${filename}`;
    if (findVolume(cluster, volid, node)) fail(`refusing to override existing file '${filename}'`);
    return cluster.tasks.start({
      node,
      type: 'ociregistrypull',
      id: filename,
      user: caller.id,
      // Nothing is fetched.
      async run(worker) {
        const { error, size = 64 * MIB, oci = PLAIN_APPLICATION } = cluster.urls.get(`docker://${reference}`) ?? {};
        if (error) {
          worker.log(error);
          const archive = `oci-archive:${pathOf(storage, `vztmpl/${filename}`)}.tmp`;
          fail(`command 'skopeo copy docker://${reference} ${archive}' failed: exit code 1`);
        }
        checkRoom(storage, node);
        worker.log('Getting image source signatures');
        await worker.sleep(cluster.timings.download);
        worker.log('Writing manifest to image destination');
        addVolume(cluster, { volid, size, format: 'tar', oci }, node);
      },
    }).upid;
  },
});

export const importRoutes: Route[] = [metadata, pull];
