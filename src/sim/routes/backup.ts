import { flag, integer, nodeParam, oneOf, required, storageParam, text } from '../api/params.ts';
import { type Call, onCluster, type Route, route } from '../api/route.ts';
import { EDITING, editSettings, givenSettings } from '../api/settings.ts';
import { fail, rejectParams, withPrefix } from '../common/errors.ts';
import { includedGuests, runBackups } from '../model/backup.ts';
import { type GuestConfig, nameOf } from '../model/guest.ts';
import { checkVolumeAccess, contentOf, findVolume } from '../model/inventory.ts';
import { parseProperties } from '../model/property-string.ts';
import { RETENTION_KEYS } from '../model/retention.ts';
import { checkActive } from '../model/storage.ts';
import { formatOf, ownerOfVolume, volumesOf } from '../model/volumes.ts';

const vmidList = text({ format: 'pve-vmid-list' });
const OPTIONS = {
  vmid: vmidList,
  exclude: vmidList,
  all: flag(),
  pool: text(),
  node: nodeParam,
  storage: storageParam,
  mode: oneOf('snapshot', 'suspend', 'stop'),
  compress: oneOf('0', '1', 'gzip', 'lzo', 'zstd'),
  'notes-template': text({ maxLength: 1024, requires: 'storage' }),
  'notification-mode': oneOf('auto', 'legacy-sendmail', 'notification-system'),
  'prune-backups': text({ keys: RETENTION_KEYS }),
  protected: flag({ requires: 'storage' }),
  remove: flag(),
  mailto: text(),
  bwlimit: integer({ minimum: 0 }),
  lockwait: integer({ minimum: 0 }),
};
const JOB = {
  ...OPTIONS,
  schedule: text({ maxLength: 128 }),
  enabled: flag(),
  comment: text({ maxLength: 512 }),
  'repeat-missed': flag(),
};
const jobId = required(text());

function checkOptions({ caller }: Call, options: GuestConfig): void {
  if (options.bwlimit !== undefined) caller.need('/', 'Sys.Modify');
  const rival = options.vmid && ['all', 'exclude', 'pool'].find((key) => options[key]);
  if (rival) rejectParams({ [rival]: "option conflicts with option 'vmid'" });
  const notes = String(options['notes-template'] ?? '');
  const unknown = [...notes.matchAll(/\{\{(?!(?:cluster|guestname|node|vmid)\}\})([^\s{}]+)\}\}/g)].map(
    ({ 1: name, index }) => `variable '${name}' at char ${index + 4}`,
  );
  if (notes.includes('\n')) rejectParams({ 'notes-template': 'contains a line feed\n' });
  if (unknown.length) rejectParams({ 'notes-template': `found unknown: ${unknown.join(', ')}\n` });
}

function checkSelects(options: GuestConfig): void {
  if (!['vmid', 'all', 'exclude', 'pool'].some((key) => options[key])) rejectParams({ vmid: 'property is missing' });
}

const vzdump = route({
  method: 'POST',
  path: '/nodes/{node}/vzdump',
  params: OPTIONS,
  permission: 'user',
  handle(call) {
    const { cluster, caller, node, params } = call;
    const { storage: storageId = 'local' } = params;
    const options = givenSettings(OPTIONS, params);
    if (params['prune-backups']) caller.need(`/storage/${storageId}`, 'Datastore.Allocate');
    checkOptions(call, options);
    checkSelects(options);
    const ids = includedGuests(cluster, options);
    // Nothing is backed up, and Proxmox still reports success.
    if (!ids.length && !params.all) return 'OK';
    caller.need(`/storage/${storageId}`, 'Datastore.AllocateSpace');
    return cluster.tasks.start({
      node,
      type: 'vzdump',
      id: ids.length === 1 ? String(ids[0]) : '',
      user: caller.id,
      run(worker) {
        const storage = withPrefix(`could not activate storage '${storageId}': `, () =>
          checkActive(cluster.storage(storageId), node),
        );
        if (!storage.content.includes('backup')) {
          fail(
            `could not get storage information for '${storageId}': can't use storage '${storageId}' for backups - wrong content type`,
          );
        }
        for (const id of params.all ? [] : ids) caller.need(`/vms/${id}`, 'VM.Backup');
        const allowed = ids.filter((id) => caller.can(`/vms/${id}`, 'VM.Backup'));
        return runBackups({ cluster, worker, node, storage, options }, allowed);
      },
    }).upid;
  },
});

const defaults = route({
  method: 'GET',
  path: '/nodes/{node}/vzdump/defaults',
  params: { storage: storageParam },
  permission: 'user',
  handle({ cluster, caller, params: { storage = 'local' } }) {
    caller.need(`/storage/${storage}`, 'Datastore.Audit', 'Datastore.AllocateSpace');
    return {
      storage,
      mode: 'snapshot',
      remove: 1,
      'prune-backups': cluster.storage(storage).retention ?? 'keep-all=1',
    };
  },
});

const extractConfig = route({
  method: 'GET',
  path: '/nodes/{node}/vzdump/extractconfig',
  params: { volume: required(text()) },
  permission: 'user',
  handle({ cluster, caller, node, params: { volume } }) {
    if (contentOf(volume) !== 'backup') fail(`unable to use volume ${volume} - content type needs to be 'backup'`);
    checkVolumeAccess(caller, volume);
    caller.need(`/vms/${ownerOfVolume(volume)}`, 'VM.Backup');
    const archive = findVolume(cluster, volume, node);
    const { description, lxc, ...config } = archive?.saved?.config ?? fail(`volume '${volume}' does not exist`);
    const disks = archive?.subtype === 'qemu' ? volumesOf(config).filter(({ role }) => role === 'disk') : [];
    const lines = [
      ...(description ? String(description).split('\n') : []).map(
        (line) => `#${encodeURI(line).replaceAll('%20', ' ').replaceAll(':', '%3A')}`,
      ),
      ...Object.entries(config)
        .map(([key, value]) => `${key}: ${value}`)
        .sort(),
      ...(lxc ? [lxc] : []),
      ...disks.map(({ key, storage, volid }) => `#qmdump#map:${key}:drive-${key}:${storage}:${formatOf(volid)}:`),
    ];
    return `${lines.join('\n')}\n`;
  },
});

/** Retention is written as a property string, and read back as an object. */
function jobRow(id: string, job: GuestConfig): object {
  const retention = job['prune-backups'];
  return { id, type: 'vzdump', enabled: 1, ...job, ...(retention && { 'prune-backups': parseProperties(retention) }) };
}

function checkJob(call: Call, options: GuestConfig, current = options): void {
  const { cluster, caller } = call;
  const before = current.storage ?? 'local';
  for (const storage of [options.storage ?? before, before]) caller.need(`/storage/${storage}`, 'Datastore.Allocate');
  cluster.checkPool(options.pool?.toString());
  if (options.pool) caller.need(`/pool/${options.pool}`, 'VM.Backup');
  checkOptions(call, options);
  cluster.checkQuorum();
}

const jobRoutes = [
  route({
    method: 'GET',
    path: '/cluster/backup',
    permission: onCluster('Sys.Audit'),
    handle: ({ cluster }) => [...cluster.backupJobs].map(([id, job]) => jobRow(id, job)),
  }),
  route({
    method: 'GET',
    path: '/cluster/backup/{id}',
    params: { id: jobId },
    permission: onCluster('Sys.Audit'),
    handle: ({ cluster, params: { id } }) =>
      jobRow(id, cluster.backupJobs.get(id) ?? rejectParams({ id: `No such job '${id}'` })),
  }),
  route({
    method: 'POST',
    path: '/cluster/backup',
    params: { ...JOB, id: text({ format: 'pve-configid' }) },
    permission: onCluster('Sys.Modify'),
    handle(call) {
      const { cluster, params } = call;
      const { id = cluster.random.uuid() } = params;
      const job = { enabled: 1, ...givenSettings(JOB, params) };
      checkJob(call, job);
      if (!params.schedule) rejectParams({ schedule: "neither 'starttime' nor 'schedule' were set" });
      if (cluster.backupJobs.has(id)) fail(`Job '${id}' already exists`);
      checkSelects(job);
      cluster.backupJobs.set(id, job);
    },
  }),
  route({
    method: 'PUT',
    path: '/cluster/backup/{id}',
    params: { ...JOB, id: jobId, delete: EDITING.delete },
    permission: onCluster('Sys.Modify'),
    handle(call) {
      const { cluster, params } = call;
      const given = givenSettings(JOB, params);
      if (!Object.keys(given).length && !params.delete) fail('no options specified');
      const job = { ...(cluster.backupJobs.get(params.id) ?? fail('no such vzdump job')) };
      checkJob(call, given, job);
      editSettings(job, JOB, params);
      if (job.exclude && !job.pool) job.all = 1;
      // Setting one way of selecting guests silently removes the others.
      const dropped = params.vmid
        ? ['all', 'exclude', 'pool']
        : params.all
          ? ['vmid', 'pool']
          : job.pool
            ? ['vmid', 'all', 'exclude']
            : [];
      for (const key of dropped) delete job[key];
      checkSelects(job);
      cluster.backupJobs.set(params.id, job);
    },
  }),
  route({
    method: 'GET',
    path: '/cluster/backup-info/not-backed-up',
    permission: onCluster('Sys.Audit'),
    handle({ cluster, caller }) {
      const covered = new Set([...cluster.backupJobs.values()].flatMap((job) => includedGuests(cluster, job)));
      return cluster
        .guestsInOrder()
        .filter(({ vmid }) => !covered.has(vmid) && caller.can(`/vms/${vmid}`, 'VM.Audit'))
        .map((guest) => ({ vmid: guest.vmid, type: guest.kind, name: nameOf(guest) }));
    },
  }),
];

export const backupRoutes: Route[] = [vzdump, defaults, extractConfig, ...jobRoutes];
