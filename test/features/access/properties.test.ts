import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { AccessConfig, AclEntry } from '../../../src/cluster/access/model.ts';
import { rightsOn } from '../../../src/cluster/access/rights.ts';
import { Failure } from '../../../src/core/errors.ts';
import { readExpiry } from '../../../src/features/access/access/expiry.ts';
import { findHolder } from '../../../src/features/access/access/holder.ts';
import { Access, type Holder } from '../../../src/sim/model/access.ts';
import '../../support/seed.ts';

const PATHS = ['/', '/vms', '/vms/100', '/vms/101', '/pool', '/pool/a', '/pool/a/b', '/storage/nas'];
const HOLDERS = ['one@pve', 'one@pve!own', 'one@pve!all', 'root@pam!own', 'left', 'right'];
const POOLS = new Map([
  ['a', ['/storage/nas']],
  ['a/b', ['/vms/100', '/storage/nas']],
]);
const NOW = Date.UTC(2030, 5, 15, 12) / 1000;

const entry = fc.record({
  path: fc.constantFrom(...PATHS),
  holder: fc.constantFrom(...HOLDERS),
  role: fc.constantFrom('Administrator', 'PVEAuditor', 'PVEVMUser', 'PVEDatastoreUser', 'NoAccess'),
  propagates: fc.boolean(),
});

function bothModels(entries: Omit<AclEntry, 'type'>[]): [AccessConfig, Access] {
  const sim = new Access(9, (path) => [...POOLS].flatMap(([pool, members]) => (members.includes(path) ? pool : [])));
  const holder = (id: string) => {
    const acls: Required<Pick<Holder, 'acl' | 'localAcl'>> = { acl: {}, localAcl: {} };
    for (const { path, role, propagates } of entries.filter((each) => each.holder === id))
      (acls[propagates ? 'acl' : 'localAcl'][path] ??= []).push(role);
    return acls;
  };
  const groups = ['left', 'right'];
  const tokens = HOLDERS.filter((id) => id.includes('!')).map((id) => ({
    id,
    user: id.split('!')[0],
    separated: id.endsWith('own'),
  }));
  sim.users.set('one@pve', { ...holder('one@pve'), groups });
  for (const group of groups) sim.groups.set(group, holder(group));
  for (const { id, separated } of tokens) sim.tokens.set(id, { ...holder(id), secret: '', privsep: separated });
  const config = {
    users: new Map([['one@pve', { id: 'one@pve', enabled: true, groups }]]),
    tokens: new Map(tokens.map((token) => [token.id, token])),
    groups: new Set(groups),
    entries: entries.map((each): AclEntry => ({ ...each, type: 'user' })),
    roles: sim.builtInRoles,
    pools: POOLS,
  };
  return [config, sim];
}

test("the rights that we work out are those of the simulator's permission checks", () => {
  fc.assert(
    fc.property(fc.array(entry, { maxLength: 12, size: 'max' }), (entries) => {
      const [config, sim] = bothModels(entries);
      const each = (privileges: (id: string, path: string) => Iterable<string>) =>
        HOLDERS.slice(0, 4).flatMap((id) =>
          PATHS.map((path) => `${id} ${path} ${[...privileges(id, path)].sort().join()}`),
        );
      expect(each((id, path) => rightsOn(config, id, path).privileges)).toEqual(
        each((id, path) => sim.grants(id, path).keys()),
      );
    }),
  );
});

function unlessRefused<T>(read: () => T) {
  try {
    return read();
  } catch (error) {
    if (error instanceof Failure) return undefined;
    throw error;
  }
}

test('any text is one valid name for Proxmox, or is refused', () => {
  const [config] = bothModels([]);
  const text = fc.string({ unit: fc.constantFrom(...'ab1@!,;:/ \n\0é.'.split(''), 'pve', '@pve') });
  fc.assert(
    fc.property(text, fc.option(text, { nil: undefined }), (user, token) => {
      const { id = 'no@pve' } = unlessRefused(() => findHolder(config, { user, token }, ['pve'])) ?? {};
      expect(id).toMatch(/^[^\s:/,;!\0]+@pve(![a-z][\w.-]+)?$/);
    }),
  );
});

test.each([
  ['30d', '2030-07-15T12:00:00'],
  ['in 30 Days', '2030-07-15T12:00:00'],
  ['for two', undefined],
  ['a week', '2030-06-22T12:00:00'],
  ['tomorrow', '2030-06-16T23:59:59'],
  ['until 2031-01-31', '2031-01-31T23:59:59'],
  ['31.1.2031 08:00 +01:00', '2031-01-31T07:00:00'],
  ['Jan 31', '2031-01-31T23:59:59'],
  ['1 July', '2030-07-01T23:59:59'],
  ['yesterday', undefined],
  ['3M', undefined],
])('expires %s is %s', (text, time) => {
  expect(unlessRefused(() => readExpiry(text, NOW))).toBe(time && Date.parse(`${time}Z`) / 1000);
});

test('an expiry is a whole second in the future, or is refused', () => {
  const text = fc.string({ unit: fc.constantFrom(...'0139 dhy.,-+:'.split(''), 'ago', 'jan', '2031') });
  fc.assert(
    fc.property(text, (typed) => {
      const time = unlessRefused(() => readExpiry(typed, NOW)) ?? NOW + 1;
      expect(Number.isSafeInteger(time) && time > NOW).toBe(true);
    }),
  );
});
