import { describe, expect, it } from 'vitest';
import { startBench, tokenHeader } from './harness.ts';

const TEMPLATE = '/nodes/oak/qemu/9000';
const WEB = '/nodes/oak/qemu/120';

describe('cloning', () => {
  it.each([8, 9] as const)('clones, starts and enters a guest on version %i', async (version) => {
    const { call, run, clock } = await startBench({ version });
    expect((await run(`${TEMPLATE}/clone`, { newid: 100, name: 'web-b' })).exitStatus).toBe('OK');
    expect((await run('/nodes/oak/qemu/100/status/start')).exitStatus).toBe('OK');
    expect((await call('POST', '/nodes/oak/qemu/100/agent/ping')).reason).toBe('QEMU guest agent is not running');
    await clock.advance(1000);
    const { pid } = (await call('POST', '/nodes/oak/qemu/100/agent/exec', { command: ['hostname'] })).data;
    expect((await call('GET', `/nodes/oak/qemu/100/agent/exec-status?pid=${pid}`)).data['out-data']).toBe('web-b\n');
  });

  it('fails the loser of a race on the lock while the winner still copies', async () => {
    const { call, finish, sim } = await startBench();
    const winner = await call('POST', `${TEMPLATE}/clone`, { newid: 100, name: 'winner', full: 1 });
    const loser = await call('POST', `${TEMPLATE}/clone`, { newid: 100, name: 'loser', full: 1 });
    expect((await finish(loser.data)).exitStatus).toBe(
      "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout",
    );
    expect((await finish(winner.data)).log).toContain('transferred 10.0 GiB of 20.0 GiB (50.00%)');
    expect(sim.guest(100).config.name).toBe('winner');
  });

  it('times some of many parallel clones out on the storage lock, and leaves nothing of those', async () => {
    const { call, clock, sim } = await startBench();
    for (let newid = 300; newid < 350; newid++) await call('POST', `${TEMPLATE}/clone`, { newid });
    await clock.advance(60_000);
    expect(new Set(sim.tasks.map((task) => task.exitStatus))).toEqual(
      new Set(['OK', "clone failed: can't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout"]),
    );
    expect(sim.guests.size - 5).toBe(sim.tasks.filter((task) => task.exitStatus === 'OK').length);
  });

  it('words the timeout of a shared storage differently', async () => {
    const { run, sim } = await startBench();
    sim.holdLock({ storage: 'ceph', node: 'elm' }, 20_000);
    const { exitStatus } = await run(`${TEMPLATE}/clone`, { newid: 100, full: 1, storage: 'ceph' });
    expect(exitStatus).toBe("clone failed: cfs-lock 'storage-ceph' error: got lock request timeout");
  });

  it('locks a container while it is cloned, and unlocks it when the task fails', async () => {
    const { call, finish, sim } = await startBench();
    sim.taskFault({ type: 'vzclone', error: 'clone failed: no space' });
    const first = await call('POST', '/nodes/oak/lxc/9100/clone', { newid: 100 });
    expect(sim.guest(100).config.lock).toBe('create');
    expect((await call('POST', '/nodes/oak/lxc/9100/clone', { newid: 101 })).reason).toBe('CT is locked (disk)');
    await finish(first.data);
    expect([sim.guests.has(100), sim.guest(9100).config.lock]).toEqual([false, undefined]);
  });

  it('refuses another node for a guest on local storage', async () => {
    const { call } = await startBench();
    const { reason } = await call('POST', `${TEMPLATE}/clone`, { newid: 100, target: 'elm' });
    expect(reason).toBe("can't clone VM to node 'elm' (VM uses local storage)");
  });
});

describe('/cluster/resources', () => {
  it('shows the state at the last cycle, even if nobody asked then', async () => {
    const { call, run, clock } = await startBench();
    const web = async () => (await call('GET', '/cluster/resources?type=vm')).data[0].status;
    await clock.advance(8500);
    await run(`${WEB}/status/shutdown`);
    expect(await web()).toBe('running');
    await clock.advance(10_000);
    expect(await web()).toBe('stopped');
  });

  it('knows only the place of a guest on a node that is down', async () => {
    const { call, sim } = await startBench();
    sim.setNodeOnline('ash', false);
    const { data } = await call('GET', '/cluster/resources?type=vm');
    expect(data[1]).toEqual({
      id: 'qemu/130',
      type: 'qemu',
      vmid: 130,
      node: 'ash',
      status: 'unknown',
      tags: 'db;prod',
    });
    expect(await call('GET', '/nodes/ash/qemu')).toMatchObject({ status: 595, body: '' });
  });

  it('lists 10,000 extra guests', async () => {
    const { call } = await startBench({ extraGuests: 10_000 });
    expect((await call('GET', '/cluster/resources?type=vm')).data).toHaveLength(10_005);
  });
});

describe('power', () => {
  it('ends a reboot task with the VM stopped, and starts it in another', async () => {
    const { run, clock, sim } = await startBench();
    await run(`${WEB}/status/reboot`);
    expect(sim.guest(120).state).toBe('stopped');
    await clock.advance(3000);
    expect(sim.guest(120).state).toBe('running');
    expect(sim.tasks.at(-1)).toMatchObject({ type: 'qmstart', user: 'root@pam' });
  });

  it('only files a request for a guest under HA', async () => {
    const { run, clock, sim } = await startBench();
    sim.guest(130).ha = true;
    expect(await run('/nodes/ash/qemu/130/status/shutdown')).toMatchObject({ type: 'hastop', exitStatus: 'OK' });
    expect(sim.guest(130).state).toBe('running');
    await clock.advance(10_000);
    expect(sim.guest(130).state).toBe('stopped');
  });

  it('applies pending changes when the guest stops', async () => {
    const { call, run, sim } = await startBench();
    await call('PUT', `${WEB}/config`, { cores: 4 });
    expect(sim.guest(120)).toMatchObject({ config: { cores: 2 }, pending: { cores: 4 } });
    await run(`${WEB}/status/stop`);
    expect([sim.guest(120).config.cores, sim.guest(120).pending]).toEqual([4, {}]);
  });

  it('refuses a start without quorum', async () => {
    const { call, sim } = await startBench();
    sim.setQuorum(false);
    expect((await call('POST', `${WEB}/status/start`)).reason).toBe('cluster not ready - no quorum?');
  });

  it('springs task faults in turn', async () => {
    const { run, sim } = await startBench();
    sim.taskFault({ type: 'qmstop', noEffect: true });
    sim.taskFault({ type: 'qmstop', warning: 'slow disk' });
    expect([(await run(`${WEB}/status/stop`)).exitStatus, sim.guest(120).state]).toEqual(['OK', 'running']);
    expect((await run(`${WEB}/status/stop`)).log).toEqual(['WARN: slow disk', 'TASK WARNINGS: 1']);
    expect(sim.guest(120).state).toBe('stopped');
  });
});

describe('migration', () => {
  it('moves a running VM with local disks only when told to, and gives the reason only in the log', async () => {
    const { run, sim } = await startBench();
    const refused = await run(`${WEB}/migrate`, { target: 'ash', online: 1 });
    expect(refused.exitStatus).toBe('migration aborted');
    expect(refused.log.join('\n')).toContain('without with-local-disks option');
    await run(`${WEB}/migrate`, { target: 'elm', online: 1, 'with-local-disks': 1, targetstorage: 'local-zfs' });
    expect(sim.guest(120)).toMatchObject({
      node: 'elm',
      state: 'running',
      config: { scsi0: 'local-zfs:vm-120-disk-0,size=20G' },
    });
  });

  it('restarts a container on its target', async () => {
    const { run, sim } = await startBench();
    expect((await run('/nodes/elm/lxc/210/migrate', { target: 'ash', online: 1 })).exitStatus).toBe(
      'migration aborted',
    );
    expect((await run('/nodes/elm/lxc/210/migrate', { target: 'ash', restart: 1 })).exitStatus).toBe('OK');
    expect(sim.guest(210)).toMatchObject({ node: 'ash', state: 'running' });
  });

  it('says which nodes lack a storage', async () => {
    const { call, sim } = await startBench();
    sim.addGuest({ vmid: 100, name: 'on-zfs', node: 'oak', storage: 'local-zfs' });
    expect((await call('GET', '/nodes/oak/qemu/100/migrate')).data).toMatchObject({
      allowed_nodes: ['elm'],
      not_allowed_nodes: { elm: {}, ash: { unavailable_storages: ['local-zfs'] } },
    });
  });
});

describe('access', () => {
  it('hides backups from an auditor without a word', async () => {
    const { call, sim } = await startBench();
    const auditor = tokenHeader(sim.addToken('ops@pve!audit', { '/': ['PVEAuditor'] }));
    const path = '/nodes/elm/storage/nas/content?content=backup';
    expect((await call('GET', path)).data).toHaveLength(3);
    expect(await call('GET', path, undefined, auditor)).toMatchObject({ status: 200, data: [] });
  });

  it('lets a deeper ACL entry replace the one above, and limits a token by its owner', async () => {
    const { call, sim } = await startBench();
    sim.addUser('ops@pve', { '/': ['PVEVMUser'] });
    const token = tokenHeader(
      sim.addToken('ops@pve!t', { '/': ['Administrator'], '/vms/120': ['VM.Audit', 'VM.Clone'] }),
    );
    const { data } = await call('GET', '/access/permissions?path=/vms/120', undefined, token);
    expect(data).toEqual({ '/vms/120': { 'VM.Audit': 1 } });
  });

  it('renews a live ticket, and refuses one after two hours', async () => {
    const { call, clock, sim } = await startBench();
    const logIn = async (password: string) =>
      (await call('POST', '/access/ticket', { username: 'root@pam', password }, {})).data.ticket;
    const statusWith = async (ticket: string) =>
      (await call('GET', '/version', undefined, { Cookie: `PVEAuthCookie=${encodeURIComponent(ticket)}` })).status;
    const first = await logIn(sim.admin.password);
    await clock.advance(3_600_000);
    const second = await logIn(first);
    await clock.advance(3_600_000);
    expect([await statusWith(first), await statusWith(second)]).toEqual([401, 200]);
    sim.expireTickets();
    expect(await statusWith(second)).toBe(401);
  });

  it('answers 200 with an unusable ticket until the second factor is given', async () => {
    const { call, sim } = await startBench();
    const login = sim.addUser('two@pve', {}, { totp: '123456' });
    const { NeedTFA, ticket } = (await call('POST', '/access/ticket', login, {})).data;
    expect(NeedTFA).toBe(1);
    expect((await call('GET', '/version', undefined, { Cookie: `PVEAuthCookie=${ticket}` })).status).toBe(401);
    const second = await call(
      'POST',
      '/access/ticket',
      { ...login, password: 'totp:123456', 'tfa-challenge': ticket },
      {},
    );
    expect(second.data.ticket).toMatch(/^PVE:two@pve:/);
  });
});
