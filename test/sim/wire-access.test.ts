import { expect, it } from 'vitest';
import { referenceDir } from '../support/reference.ts';
import type { Bench } from './harness.ts';
import { loadRecordings, replayTopic, type Topic } from './wire-replay.ts';

const grant = ({ call }: Bench, path: string, roles: string, to: object) =>
  call('PUT', '/access/acl', { path, roles, ...to });
const ANN = { users: 'ann@pve' };

const CI = 'ann@pve!ci';
let oldSecret = '';

const scenes: Topic['scenes'] = {
  'add a group': async ({ sim, call, run }) => {
    for (const vmid of [420, 422]) sim.addGuest({ vmid, name: `vm-${vmid}`, node: 'oak', storage: 'local' });
    // This guest is too new to have been reported.
    await run('/nodes/oak/qemu', { vmid: 421 });
    await call('POST', '/access/groups', { groupid: 'dev' });
    for (const user of ['bob@pve', 'audit@pve']) sim.addUser(user, {});
  },
  tokens: ({ sim }, replay) => replay.remember(sim.addToken('ann@pve!all', {}, { privsep: false })),
  'permissions: groups add up': async (stage) => {
    await grant(stage, '/vms/421', 'PVEVMUser', { groups: 'ops' });
    await grant(stage, '/vms/421', 'PVETemplateUser', { groups: 'dev' });
  },
  "permissions: the user's entry hides its groups'": (stage) => grant(stage, '/vms/421', 'PVEAuditor', ANN),
  'add it to a second pool': ({ call }) => call('POST', '/pools', { poolid: 'p2' }),
  'permissions: a pool adds': (stage) => grant(stage, '/pool/p1', 'PVEVMUser', ANN),
  'permissions: NoAccess on the pool': (stage) => grant(stage, '/pool/p2', 'NoAccess', ANN),
  'permissions: NoAccess on the guest, a role on its pool': async (stage) => {
    await stage.call('PUT', '/pools', { poolid: 'p1', vms: '422' });
    await grant(stage, '/vms/422', 'NoAccess', ANN);
  },
  'permissions: no propagation, the path itself': async (stage, replay) => {
    replay.remember(stage.sim.addToken('bob@pve!all', {}, { privsep: false }));
    await grant(stage, '/vms', 'PVEVMUser', { users: 'bob@pve', propagate: false });
  },
  'hand on a held role with VM.Allocate': (stage) => grant(stage, '/vms/420', 'PVEVMAdmin', { users: 'bob@pve' }),
  'rotate a token': ({ sim }) => {
    oldSecret = sim.access.tokens.get(CI)?.secret ?? '';
  },
  'the old secret': (_, replay) => replay.remember({ tokenId: CI, tokenSecret: oldSecret }),
  'the new secret keeps its ACLs': ({ sim }, replay) =>
    replay.remember({ tokenId: CI, tokenSecret: sim.access.tokens.get(CI)?.secret ?? '' }),
  "an expired user's token": ({ call }) => call('PUT', '/access/users/ann@pve', { enable: true, expire: 1 }),
  'delete an empty pool': ({ call }) => call('PUT', '/pools', { poolid: 'p2', vms: '421', delete: true }),
};

it.skipIf(!referenceDir)('replays every recording of users, pools and permissions', { tags: 'slow' }, async () => {
  const all = loadRecordings('transcripts-2.json');
  const [first, last] = ['add a group', 'delete an empty pool'].map((name) =>
    all.findIndex((each) => each.name === name),
  );
  const recordings = all.slice(first, last + 1);
  const rowsOf = (name: string) => JSON.parse(recordings.find((each) => each.name === name)?.response.body ?? '').data;
  const lists: Record<string, unknown> = {};
  const replayed = await replayTopic({
    names: new RegExp(`^(${recordings.map(({ name }) => name).join('|')})$`),
    // These hold a secret, or are lists in no fixed order of which the recordings keep only some rows.
    isExact: ({ name }) => !/^((add|rotate) a token|tokens|ACLs|users with tokens|roles)$/.test(name),
    scenes: {
      ...scenes,
      roles: async ({ call }) => {
        for (const list of ['acl', 'roles']) lists[list] = (await call('GET', `/access/${list}`)).data;
      },
    },
  });
  expect(replayed).toBe(74);
  expect(lists).toEqual({
    acl: expect.arrayContaining(rowsOf('ACLs')),
    roles: expect.arrayContaining(rowsOf('roles')),
  });
});
