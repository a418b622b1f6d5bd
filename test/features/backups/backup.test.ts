import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const backupsOn = ({ sim }: Lab, storage: string) =>
  sim
    .storage(storage)
    .files.filter(({ content }) => content === 'backup')
    .map(({ name }) => `${storage}:${name}`);

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test.each([
    [120, 'nas'],
    [210, 'nas'],
    [120, 'pbs'],
    [210, 'pbs'],
  ])('a restricted token backs %i up to %s', async (vmid, storage) => {
    const lab = await startLab({ version });
    const { sim, writes } = lab;
    sim.addStorage({ id: 'pbs', type: 'pbs' });
    const acl = { [`/vms/${vmid}`]: ['VM.Audit', 'VM.Backup'], [`/storage/${storage}`]: ['PVEDatastoreUser'] };
    const { ok } = await lab.connect({ env: tokenEnv(sim, acl) });
    const before = backupsOn(lab, storage);
    const notes = 'before C:\\new\nupgrade ✓';
    const result = await ok('pve_backup', { vmid, notes });
    expect(result).toMatchObject({ status: 'done', vmid, state: 'running', size: 2 ** 31 });
    expect(backupsOn(lab, storage)).toEqual([...before, result.backup]);
    expect(sim.storage(storage).files.at(-1)?.notes).toBe(notes);
    expect(writes().map(({ params }) => String(params.remove))).toEqual(['0']);
  });

  test('at the retention limit it says what would work, and prunes only when asked and confirmed', async () => {
    const lab = await startLab({ version });
    const { sim, error, ok, confirmed, writes } = lab;
    sim.storage('nas').retention = 'keep-last=2';
    const before = backupsOn(lab, 'nas');
    expect(await error('pve_backup', { vmid: 120 })).toMatch(
      /^conflict: .*keep-last=2.*prune: true.*another storage \(local\)/,
    );
    expect((await ok('pve_backup', { vmid: 120, prune: true })).status).toBe('needs_confirmation');
    expect(writes()).toEqual([]);
    const { data } = await confirmed('pve_backup', { vmid: 120, prune: true });
    expect(data.pruned.toSorted()).toEqual(before.slice(0, 2));
    expect(backupsOn(lab, 'nas')).toEqual([before[2], data.backup]);
    expect(await error('pve_undo', { change: data.change })).toMatch(
      /cannot be undone: the backup nas:.*pruning of 2 older/,
    );
  });
});

test('a selector backs each guest up on its own node, to its usual storage', async () => {
  const { ok, sim } = await startLab();
  sim.addStorage({ id: 'pbs', type: 'pbs' });
  sim.guest(130).config.scsi1 = 'ceph:vm-130-disk-1,backup=0,size=1G';
  const { results, warnings } = await ok('pve_backup', { vmid: 'state:running', mode: 'stop' });
  expect(results).toMatchObject([
    { vmid: 120, state: 'running', backup: expect.stringMatching(/^nas:.*vma\.zst$/) },
    { vmid: 130, state: 'running', backup: expect.stringMatching(/^pbs:backup\/vm\/130/) },
    { vmid: 210, state: 'running', backup: expect.stringMatching(/^pbs:backup\/ct\/210/) },
  ]);
  expect(warnings).toEqual(['backups of db-a (130) leave out scsi1.']);
});

test('job errors come with their cause, and OK without a backup is a failure', async () => {
  const { error, sim } = await startLab();
  sim.taskFault({ type: 'vzdump', noEffect: true });
  expect(await error('pve_backup', { vmid: 120 })).toMatch(/^failed: .*no new backup/);
  sim.storage('nas').usedBytes = sim.storage('nas').totalBytes;
  expect(await error('pve_backup', { vmid: 120 })).toMatch(/^failed: .*job errors.*ERROR: Backup of VM 120 failed/s);
  sim.fault({ path: /vzdump$/, before: () => Object.assign(sim.guest(120), { node: 'elm' }) });
  expect(await error('pve_backup', { vmid: 120, storage: 'local' })).toMatch(/^failed: .*backed nothing up/);
});

test('a lost reply gives one backup', async () => {
  const lab = await startLab();
  lab.sim.fault({ path: /vzdump$/, effect: 'drop-reply' });
  const { backup } = await lab.ok('pve_backup', { vmid: 120 });
  expect(backupsOn(lab, 'nas').slice(3)).toEqual([backup]);
  expect(lab.writes()).toHaveLength(1);
});

test.each([
  [{ storage: 'local-lvm' }, /^invalid_input: .*one of: local, nas/],
  [{ notes: 'a {{b}}' }, /^invalid_input: .*variable/],
  [{ mode: 'stop' }, /^conflict: HA manages/],
  [{ job: 'nightly', storage: 'nas' }, /^invalid_input: .*Omit storage/],
  [{ job: 'weekly' }, /^not_found: .*The jobs are pooled, elsewhere/],
  [{ job: 'pooled' }, /^conflict: .*pool lab.*pve_configure/],
  [{ job: 'elsewhere' }, /^conflict: .*only on elm/],
])('%o is refused before any write', async (args, reason) => {
  const { error, sim, writes } = await startLab();
  sim.guest(120).ha = true;
  sim.backupJobs.set('pooled', { pool: 'lab' }).set('elsewhere', { vmid: '210', node: 'elm' });
  expect(await error('pve_backup', { vmid: 120, ...args })).toMatch(reason);
  expect(writes()).toEqual([]);
});

test('policy and privileges refuse before any write', async () => {
  const { connect, sim, writes } = await startLab();
  sim.backupJobs.set('nightly', { vmid: '210' });
  const refusal = async (env: Record<string, string | undefined>, args = {}) =>
    (await connect({ env })).error('pve_backup', { vmid: 120, ...args });
  expect(await refusal({ PVE_PROTECT: 'tag:web' })).toMatch(/^denied:/);
  expect(await refusal({ PVE_SCOPE: 'tag:web' }, { job: 'nightly' })).toMatch(/^denied:/);
  const user = tokenEnv(sim, { '/': ['PVEAuditor', 'VM.Backup'] });
  expect(await refusal(user)).toMatch(/^forbidden: .*Datastore\.AllocateSpace/);
  expect(await refusal(user, { job: 'nightly' })).toMatch(/^forbidden: .*Sys\.Modify/);
  expect(writes()).toEqual([]);
});

test.each<[Record<string, string | number>, object, number]>([
  [{ vmid: '130' }, { vmid: '130,120,210' }, 2],
  [{ all: 1, exclude: '120,130,210' }, { all: '1', exclude: '130' }, 2],
  [{ all: 1, exclude: '120' }, { all: '1' }, 1],
  [{ all: 1 }, { all: '1' }, 0],
])('job %o is widened, never narrowed', async (before, after, edits) => {
  const { ok, sim, writes } = await startLab();
  const settings = { schedule: '02:00', storage: 'nas' };
  sim.backupJobs.set('nightly', { ...settings, ...before });
  sim.fault({ method: 'PUT', path: /nightly/, effect: 'drop-reply' });
  expect((await ok('pve_backup', { vmid: 'vmid:120,210', job: 'nightly' })).counts.done).toBe(2);
  expect(sim.state().backupJobs).toEqual({ nightly: { ...settings, ...after } });
  expect(writes()).toHaveLength(edits);
});
