import { describe, expect, it } from 'vitest';
import { startBench, tokenHeader } from './harness.ts';

const WEB = '/nodes/oak/qemu/120';
const SCHEMA = { method: 'GET', path: '/pve-docs/api-viewer/apidoc.js' };
const LVM = '/nodes/oak/storage/local-lvm/content';

describe('the served schema', () => {
  const parse = (script: string) => JSON.parse(script.slice('const apiSchema = '.length, script.indexOf('\n;\n')));

  it("lists the version's own routes, without a login or a trace in requests", async () => {
    const { sim, send } = await startBench({ version: 8 });
    const text = JSON.stringify(parse((await send(SCHEMA)).body));
    expect(text).toContain('"path":"/nodes/{node}/qemu/{vmid}/agent/exec"');
    expect(text).toContain('"net[n]"');
    expect(text).not.toMatch(/GuestAgent|\/cluster\/ha\/rules/);
    expect([sim.requests, sim.schemaDownloads]).toEqual([[], 1]);
  });

  it('can be a given one, or missing', async () => {
    const schema = [{ path: '/x' }];
    expect(parse((await (await startBench({ schema })).send(SCHEMA)).body)).toEqual(schema);
    expect((await (await startBench({ schema: false })).send(SCHEMA)).reason).toMatch(/^no such file/);
  });
});

describe.each([8, 9] as const)('version %i', (version) => {
  it('returns to the same state when changes are reversed', async () => {
    const { sim, call, run, finish } = await startBench({ version });
    const before = sim.state();
    await call('POST', '/pools', { poolid: 'team' });
    await call('PUT', '/pools', { poolid: 'team', vms: '120', storage: 'nas' });
    await call('POST', '/cluster/ha/resources', { sid: '120' });
    await call('PUT', `${WEB}/config`, { cores: 4, onboot: 1 });
    await call('POST', `${WEB}/firewall/rules`, { type: 'in', action: 'ACCEPT' });
    await run(`${WEB}/snapshot`, { snapname: 'one' });
    expect(sim.state().guests[120]).toMatchObject({
      pool: 'team',
      ha: { state: 'started' },
      pending: { cores: '4' },
      snapshots: [{ name: 'one' }],
      firewall: { rules: [{ enable: 0 }] },
    });
    expect((await call('DELETE', '/pools/team')).reason).toBe(
      "delete pool failed: pool 'team' is not empty (contains VM 120)",
    );
    expect((await call('PUT', '/pools/lab', { vms: '120' })).reason).toMatch(/'allow-move' is not set/);

    await finish((await call('DELETE', `${WEB}/snapshot/one`)).data);
    await call('DELETE', `${WEB}/firewall/rules/0`);
    await call('PUT', `${WEB}/config`, { revert: 'cores', delete: 'onboot' });
    await call('DELETE', '/cluster/ha/resources/vm:120');
    await call('PUT', '/pools/team', { vms: '120', storage: 'nas', delete: 1 });
    await call('DELETE', '/pools?poolid=team');
    expect(sim.state()).toEqual(before);
  });

  it('has HA groups or HA rules', async () => {
    const { call } = await startBench({ version });
    const statuses = [
      (await call('GET', '/cluster/ha/groups')).status,
      (await call('GET', '/cluster/ha/rules')).status,
    ];
    expect(statuses).toEqual(version === 8 ? [200, 501] : [500, 200]);
  });
});

describe('snapshots', () => {
  it('stop the guest on rollback, unless they hold its memory, and keep newer disks as unused', async () => {
    const { sim, call, run } = await startBench();
    await call('PUT', `${WEB}/config`, { cipassword: 'secret' });
    await run(`${WEB}/snapshot`, { snapname: 'cold' });
    await run(`${WEB}/snapshot`, { snapname: 'warm', vmstate: 1 });
    await call('PUT', `${WEB}/config`, { scsi1: 'local-lvm:1' });
    expect((await call('GET', `${WEB}/snapshot/cold/config`)).data.cipassword).toBe('secret');
    await run(`${WEB}/snapshot/cold/rollback`);
    expect(sim.guest(120)).toMatchObject({ state: 'stopped', config: { unused0: 'local-lvm:vm-120-disk-1' } });
    await run(`${WEB}/snapshot/warm/rollback`);
    expect(sim.guest(120).state).toBe('running');
  });

  it('on ZFS roll back only to the newest', async () => {
    const { sim, run } = await startBench();
    const guest = sim.addGuest({
      vmid: 300,
      name: 'z',
      node: 'oak',
      kind: 'lxc',
      storage: 'local-zfs',
      state: 'running',
    });
    for (const snapname of ['mon', 'tue']) await run('/nodes/oak/lxc/300/snapshot', { snapname });
    expect((await run('/nodes/oak/lxc/300/snapshot/mon/rollback')).exitStatus).toMatch(/'mon' is not most recent/);
    expect(guest.state).toBe('running');
  });
});

describe('volumes', () => {
  it('move to another storage, and then to another guest', async () => {
    const { sim, run } = await startBench();
    const other = sim.addGuest({ vmid: 300, name: 'other', node: 'oak' });
    await run(`${WEB}/move_disk`, { disk: 'scsi0', storage: 'ceph' });
    expect(sim.guest(120).config).toMatchObject({
      scsi0: 'ceph:vm-120-disk-0,size=20G',
      unused0: 'local-lvm:vm-120-disk-0',
    });
    await run(`${WEB}/move_disk`, { disk: 'unused0', 'target-vmid': 300, 'target-disk': 'scsi1' });
    expect(other.config.scsi1).toBe('local-lvm:vm-300-disk-1,size=20G');
    expect(sim.state().volumes).not.toHaveProperty(['local-lvm:vm-120-disk-0@oak']);
  });

  it('outlive a guest that only borrowed them, and can be deleted from under their owner', async () => {
    const { sim, call, run, finish } = await startBench();
    const volid = 'local-lvm:vm-120-disk-0';
    const listed = async () => (await call('GET', LVM)).data.map((row: { volid: string }) => row.volid);
    sim.addVolume({ volid: 'local-lvm:vm-300-disk-7' });
    sim.addGuest({ vmid: 300, name: 'other', node: 'oak' });
    expect((await call('PUT', '/nodes/oak/qemu/300/config', { scsi1: volid })).status).toBe(200);
    await finish((await call('DELETE', '/nodes/oak/qemu/300')).data);
    expect(await listed()).toEqual(expect.arrayContaining([volid, 'local-lvm:vm-300-disk-7']));

    await run(`${WEB}/status/stop`);
    expect((await call('DELETE', `${LVM}/${volid}?delay=5`)).data).toBeNull();
    expect(await listed()).not.toContain(volid);
    expect((await run(`${WEB}/status/start`)).exitStatus).toBe(`volume '${volid}' does not exist`);
  });

  it("of another guest need that guest's privilege", async () => {
    const { sim, call } = await startBench();
    sim.addGuest({ vmid: 300, name: 'other', node: 'oak' });
    const token = tokenHeader(
      sim.addToken('a@pve!t', { '/vms/300': ['PVEVMAdmin'], '/storage': ['PVEDatastoreUser'] }),
    );
    const set = async (scsi1: string) => (await call('PUT', '/nodes/oak/qemu/300/config', { scsi1 }, token)).reason;
    expect(await set('local-lvm:vm-120-disk-0')).toContain('/vms/120, VM.Config.Disk');
    expect(await set('local-lvm:0,import-from=local-lvm:vm-120-disk-0')).toContain('/vms/120, VM.Clone');
  });
});

it('makes a token that works as far as its ACL, until it is deleted', async () => {
  const { call } = await startBench();
  await call('POST', '/access/users', { userid: 'kim@pve' });
  const { data } = await call('POST', '/access/users/kim@pve/token/ci', {});
  const token = tokenHeader({ tokenId: data['full-tokenid'], tokenSecret: data.value });
  const status = async () => (await call('GET', `${WEB}/config`, undefined, token)).status;
  expect(await status()).toBe(403);
  await call('PUT', '/access/acl', { path: '/vms/120', roles: 'PVEAuditor', users: 'kim@pve', tokens: 'kim@pve!ci' });
  expect(await status()).toBe(200);
  await call('DELETE', '/access/users/kim@pve/token/ci');
  expect(await status()).toBe(401);
});

describe('a node', () => {
  it('reboots, and starts only its onboot guests again', async () => {
    const { sim, call, clock } = await startBench();
    const eager = sim.addGuest({ vmid: 300, name: 'eager', node: 'elm', state: 'running', config: { onboot: 1 } });
    await call('POST', '/nodes/elm/status', { command: 'reboot' });
    await clock.advance(10_000);
    expect((await call('GET', '/nodes/elm/status')).status).toBe(595);
    await clock.advance(60_000);
    expect((await call('GET', '/nodes/elm/status')).data.uptime).toBe(8);
    expect([sim.guest(210).state, eager.state]).toEqual(['stopped', 'running']);
  });

  it('acts on all its guests when none is named', async () => {
    const { sim, run } = await startBench();
    await run('/nodes/elm/stopall');
    await run('/nodes/elm/startall');
    expect(sim.guest(210).state).toBe('stopped');
    await run('/nodes/elm/startall', { force: 1 });
    await run('/nodes/elm/migrateall', { target: 'ash', maxworkers: 1 });
    expect(sim.guest(210)).toMatchObject({ state: 'running', node: 'ash' });
  });
});
