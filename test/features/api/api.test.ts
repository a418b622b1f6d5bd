import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { officialTree } from '../../support/official-schema.ts';
import { referenceDir } from '../../support/reference.ts';

const VM = '/nodes/oak/qemu/120';

describe.each(VERSIONS)('pve_api on Proxmox VE %i', (version) => {
  test('reads, picking fields and paging', async () => {
    const { call } = await startLab({ version });
    const { data, text } = await call('pve_api', {
      path: '/cluster/resources?type=vm',
      fields: ['vmid'],
      limit: 2,
      offset: 1,
    });
    expect(data).toEqual({
      status: 'done',
      hint: expect.stringContaining('offset 3'),
      data: [{ vmid: expect.any(Number) }, { vmid: expect.any(Number) }],
      total: 5,
      offset: 1,
      next_offset: 3,
    });
    expect(text).toMatch(/total 5, showing 2-3\. For more, repeat the call with offset 3\.$/);
  });

  test('writes, and waits for the task', async () => {
    const { ok, sim } = await startLab({ version });
    const result = await ok('pve_api', {
      method: 'POST',
      path: `${VM}/snapshot`,
      params: { snapname: 'mon', description: 'a&b=c;é', vmstate: 'false' },
    });
    expect(result).toEqual({ status: 'done', data: sim.tasks[0]?.upid, change: expect.any(String) });
    expect(sim.guest(120).snapshots).toMatchObject([{ name: 'mon', description: 'a&b=c;é' }]);
  });

  test.skipIf(!referenceDir).each([
    [{ path: '/nodes/oak/qemu/120/snapshots' }, /nodes\/oak\/qemu\/120\/snapshot\b/],
    [{ method: 'PUT', path: `${VM}/config`, params: { core: 2 } }, /cores/],
    [{ method: 'POST', path: `${VM}/snapshot` }, /snapname/],
  ])('catches %j by the official schema', async (args, hint) => {
    const { error, sim } = await startLab({ version, schema: officialTree(version) });
    const text = await error('pve_api', args);
    expect([text.startsWith('invalid_input:'), text]).toEqual([true, expect.stringMatching(hint)]);
    expect(sim.requests.map(({ path }) => path)).toEqual(['/version']);
  });
});

test('is a reading tool while writes are off', async () => {
  const readOnly = async (env = {}) =>
    (await startLab({ env })).tools.find(({ name }) => name === 'pve_api')?.annotations?.readOnlyHint;
  expect([await readOnly({ PVE_ALLOW_WRITES: 'false' }), await readOnly()]).toEqual([true, false]);
});

test('works without the schema, and says that it could not check', async () => {
  const { ok } = await startLab({ schema: false });
  expect(await ok('pve_api', { path: '/version' })).toMatchObject({
    data: { release: '9.2' },
    warnings: [expect.stringContaining('could not be checked')],
  });
});

test('a long task gives a handle, and a failed one its log', async () => {
  const { ok, error, sim } = await startLab();
  sim.timings.fullClone = 100_000;
  const { handle } = await ok('pve_api', {
    method: 'POST',
    path: '/nodes/oak/qemu/9000/clone',
    params: { newid: 400, full: true },
  });
  expect(await ok('pve_wait', { handle, timeout: 120 })).toMatchObject({
    status: 'done',
    data: expect.stringMatching(/^UPID:/),
  });
  expect(await error('pve_api', { method: 'POST', path: '/nodes/oak/qemu/9000/status/start' })).toMatch(
    /^failed: .*if it's a template/,
  );
});

test('a lost reply is unknown, and the write is not sent again', async () => {
  const { error, sim, writes } = await startLab();
  sim.fault({ path: /resize$/, effect: 'drop-reply' });
  expect(
    await error('pve_api', { method: 'PUT', path: `${VM}/resize`, params: { disk: 'scsi0', size: '+1G' } }),
  ).toMatch(/^outcome_unknown:.*change \w+/s);
  expect(writes()).toHaveLength(1);
});

test('a backup posted to the wrong node is not a success', async () => {
  const { error } = await startLab();
  expect(
    await error('pve_api', {
      method: 'POST',
      path: '/nodes/oak/vzdump',
      params: { vmid: '130', remove: 0, storage: 'nas' },
    }),
  ).toMatch(/^failed: nothing was backed up/);
});

test.each([
  ['POST', 'exec', { command: ['echo', 'éé'] }],
  ['GET', 'file-read', { file: '/tmp/日本語' }],
  ['POST', 'file-write', { file: '/tmp/éé', content: 'x' }],
])('never sends the agent non-ASCII text by %s %s', async (method, command, params) => {
  const { error, sim } = await startLab();
  expect(await error('pve_api', { method, path: `${VM}/agent/${command}`, params })).toMatch(
    /^invalid_input: .*not ASCII/,
  );
  expect(sim.requests.filter(({ path }) => path.includes('/agent/'))).toEqual([]);
});

test('a huge answer is cut, and says so', async () => {
  const { ok } = await startLab({ extraGuests: 500 });
  const page = await ok('pve_api', { path: '/cluster/resources', limit: 1000 });
  expect(page).toMatchObject({ next_offset: page.data.length, warnings: [expect.stringContaining('rows fit')] });
});

describe('deleting a volume', () => {
  const remove = (storage: string, volume: string) => ({
    method: 'DELETE',
    path: `/nodes/oak/storage/${storage}/content/${volume}`,
  });

  test.each([
    ['local-lvm', 'vm-120-disk-0', /guest 120 has it as scsi0/],
    ['local-lvm', 'local-lvm%3Avm-120-disk-0', /guest 120 has it as scsi0/],
    ['ceph', 'ceph:vm-130-disk-0', /guest 130 has it as scsi0/],
    ['ceph', 'vm-999-disk-0', /guest 130 has it as scsi1/],
    ['local-lvm', 'vm-120-disk-7', /guest 120 has it as scsi2 in snapshot mon/],
  ])('%s %s is refused while in use', async (storage, volume, why) => {
    const { error, sim, writes } = await startLab({ env: { PVE_CONFIRM: 'off' } });
    sim.guest(130).config.scsi1 = 'ceph:vm-999-disk-0,size=1G';
    sim.guest(120).config.scsi2 = 'local-lvm:vm-120-disk-7,size=1G';
    sim.addSnapshot(120, 'mon');
    delete sim.guest(120).config.scsi2;
    expect(await error('pve_api', remove(storage, volume))).toMatch(why);
    expect(writes()).toEqual([]);
  });

  test('is refused when its user cannot be seen', async () => {
    const { sim, connect, error, writes } = await startLab({ env: { PVE_CONFIRM: 'off' } });
    const blind = await connect({ env: tokenEnv(sim, { '/storage': ['PVEDatastoreAdmin'] }) });
    expect(await blind.error('pve_api', remove('ceph', 'vm-130-disk-0'))).toMatch(/^conflict: .*hidden/);
    sim.setNodeOnline('ash', false);
    expect(await error('pve_api', remove('ceph', 'vm-130-disk-0'))).toMatch(/^conflict: .*cannot be read/);
    expect(writes()).toEqual([]);
  });

  test('works on an orphan, once confirmed', async () => {
    const { confirmed, sim } = await startLab();
    const before = sim.state();
    sim.addVolume({ volid: 'local-lvm:vm-999-disk-0' });
    expect((await confirmed('pve_api', remove('local-lvm', 'vm-999-disk-0'))).data).toMatchObject({ status: 'done' });
    expect(sim.state()).toEqual(before);
  });
});

test('what was hidden on reading cannot be written back', async () => {
  const { ok, error, sim, writes } = await startLab();
  sim.guest(120).config.description = 'ssh://git@example.test and https://me:pw@example.test';
  const { description } = (await ok('pve_api', { path: `${VM}/config` })).data;
  expect(description).toBe('ssh://git@example.test and https://[redacted]@example.test');
  expect(await error('pve_api', { method: 'PUT', path: `${VM}/config`, params: { description } })).toMatch(
    /^invalid_input: description holds/,
  );
  expect(writes()).toEqual([]);
});
