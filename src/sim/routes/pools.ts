import { flag, oneOf, type Parsed, required, text } from '../api/params.ts';
import { type Call, type Privilege, type Route, route } from '../api/route.ts';
import { fail, withPrefix } from '../common/errors.ts';
import { ENTRY_NODE } from '../model/cluster.ts';
import { splitList } from '../model/property-string.ts';
import { isEnabled } from '../model/storage.ts';
import { guestRow, storageRow, visiblePools } from './cluster.ts';

const poolid = required(text({ format: 'pve-poolid' }));
const memberType = oneOf('qemu', 'lxc', 'storage');
const onPool = (privilege: string): Privilege => ({ path: '/pool/{poolid}', anyOf: [privilege] });
const UPDATE = {
  poolid,
  comment: text(),
  vms: text({ format: 'pve-vmid-list' }),
  storage: text({ format: 'pve-storage-id-list' }),
  delete: flag(),
  'allow-move': flag(),
};

function checkExists({ cluster }: Call, pool: string): void {
  if (!cluster.pools.has(pool)) fail(`pool '${pool}' does not exist`);
}

function describe(call: Call, pool: string, type: string | undefined): object {
  const { cluster } = call;
  checkExists(call, pool);
  const guests = cluster.guestsInOrder().filter((guest) => guest.pool === pool && guest.kind === (type ?? guest.kind));
  const storages = [...cluster.storages.values()].filter(
    ({ pools }) => pools.includes(pool) && (type ?? 'storage') === 'storage',
  );
  const members = [
    ...guests.map((guest) => guestRow(cluster, guest)),
    ...storages.map((storage) =>
      storageRow(cluster, storage, isEnabled(storage, ENTRY_NODE) ? ENTRY_NODE : (storage.nodes?.[0] ?? ENTRY_NODE)),
    ),
  ];
  return { poolid: pool, comment: cluster.poolComments.get(pool), members };
}

/** Returns the steps, so that one refusal leaves every member where it was. */
function planUpdate(call: Call<Parsed<typeof UPDATE>>): (() => void)[] {
  const { cluster, caller, params } = call;
  const { poolid: pool, delete: removing } = params;
  checkExists(call, pool);
  const guests = splitList(params.vms).map((vmid) => {
    caller.needToModify(`/vms/${vmid}`);
    const guest = cluster.guests.get(Number(vmid));
    const { vacantMembers } = cluster.access;
    const current = guest?.pool ?? vacantMembers.get(`/vms/${vmid}`);
    if (removing && current !== pool) fail(`VM ${vmid} is not a pool member`);
    if (!removing && current) {
      if (current === pool) fail(`VM ${vmid} is already a pool member`);
      if (!params['allow-move']) fail(`VM ${vmid} belongs already to pool '${current}' and 'allow-move' is not set`);
      caller.need(`/pool/${current}`, 'Pool.Allocate');
    }
    return () => {
      vacantMembers.delete(`/vms/${vmid}`);
      if (guest) guest.pool = removing ? undefined : pool;
      else if (!removing) vacantMembers.set(`/vms/${vmid}`, pool);
    };
  });
  const storages = splitList(params.storage).map((id) => {
    caller.needToModify(`/storage/${id}`);
    const storage = cluster.storage(id);
    const member = storage.pools.includes(pool);
    if (member !== Boolean(removing)) fail(`Storage '${id}' is ${member ? 'already' : 'not'} a pool member`);
    return () => {
      storage.pools = removing ? storage.pools.filter((other) => other !== pool) : [...storage.pools, pool];
    };
  });
  return [...guests, ...storages];
}

function update(call: Call<Parsed<typeof UPDATE>>): void {
  const { cluster, params } = call;
  cluster.checkQuorum();
  for (const step of withPrefix('update pools failed: ', () => planUpdate(call))) step();
  if (params.comment) cluster.poolComments.set(params.poolid, params.comment);
  else if (params.comment === '') cluster.poolComments.delete(params.poolid);
}

function remove(call: Call<{ poolid: string }>): void {
  const { cluster } = call;
  const pool = call.params.poolid;
  cluster.checkQuorum();
  withPrefix('delete pool failed: ', () => {
    checkExists(call, pool);
    const [member] = [
      ...[...cluster.pools].filter((other) => other.startsWith(`${pool}/`)).map((other) => `pool '${other}'`),
      ...cluster.guestsInOrder().flatMap((guest) => (guest.pool === pool ? [`VM ${guest.vmid}`] : [])),
      ...[...cluster.storages.values()].flatMap(({ id, pools }) => (pools.includes(pool) ? [`storage '${id}'`] : [])),
    ];
    if (member) fail(`pool '${pool}' is not empty (contains ${member})`);
  });
  cluster.pools.delete(pool);
  cluster.poolComments.delete(pool);
  cluster.access.forgetPath(`/pool/${pool}`);
  for (const [path, of] of cluster.access.vacantMembers) if (of === pool) cluster.access.vacantMembers.delete(path);
}

export const poolRoutes: Route[] = [
  route({
    method: 'GET',
    path: '/pools',
    params: { poolid: text({ format: 'pve-poolid' }), type: { ...memberType, requires: 'poolid' } },
    permission: 'user',
    handle(call) {
      const { cluster, caller, params } = call;
      if (!params.poolid)
        return visiblePools(call).map((pool) => ({ poolid: pool, comment: cluster.poolComments.get(pool) }));
      caller.need(`/pool/${params.poolid}`, 'Pool.Audit');
      return [describe(call, params.poolid, params.type)];
    },
  }),
  route({
    method: 'GET',
    path: '/pools/{poolid}',
    params: { poolid, type: memberType },
    permission: onPool('Pool.Audit'),
    handle: (call) => describe(call, call.params.poolid, call.params.type),
  }),
  route({
    method: 'POST',
    path: '/pools',
    params: { poolid, comment: text() },
    permission: onPool('Pool.Allocate'),
    handle({ cluster, params: { poolid: pool, comment } }) {
      const parent = pool.split('/').slice(0, -1).join('/');
      cluster.checkQuorum();
      withPrefix('create pool failed: ', () => {
        if (cluster.pools.has(pool)) fail(`pool '${pool}' already exists`);
        if (parent && !cluster.pools.has(parent)) fail(`parent '${parent}' of pool '${pool}' does not exist`);
        if (cluster.version === 9 && !/(^|\/)[a-z][^/]*$/i.test(pool)) fail('pool name must start with a letter');
      });
      cluster.pools.add(pool);
      if (comment) cluster.poolComments.set(pool, comment);
    },
  }),
  ...['/pools', '/pools/{poolid}'].flatMap((path) => [
    route({ method: 'PUT', path, params: UPDATE, permission: onPool('Pool.Allocate'), handle: update }),
    route({ method: 'DELETE', path, params: { poolid }, permission: onPool('Pool.Allocate'), handle: remove }),
  ]),
];
