import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CHECK_NAMES } from '../../src/core/check-names.ts';
import { describeIgnored, parseIgnore } from '../../src/core/settings/ignore.ts';
import { readSettings } from '../../src/core/settings/index.ts';
import { CHECKS } from '../../src/features/inspect/diagnose/focus.ts';
import { configFile } from '../support/team.ts';

const parsed = (text: string) => parseIgnore(text, 'PVE_IGNORE').map(describeIgnored);

test.each([
  ['snapshots', ['snapshots']],
  ['Snapshots, thin-pools agents;', ['snapshots', 'thin_pools', 'agents']],
  ['backups=tag:a,b;snapshots', ['backups=tag:a,b', 'snapshots']],
  ['backups = tag:a, b !pool:lab, snapshots = 101', ['backups=tag:a, b !pool:lab', 'snapshots=vmid:101']],
  ['agents,backups=tag:a snapshots=pool:lab', ['agents', 'backups=tag:a', 'snapshots=pool:lab']],
  ['backups=tag:a snapshots', ['backups=tag:a', 'snapshots']],
  ['backups=vmid:101,102,snapshots,agents', ['backups=vmid:101,102', 'snapshots', 'agents']],
  ['backups=tag:a; pool:lab; agents', ['backups=tag:a; pool:lab', 'agents']],
  ['backups=tag:a;\n  pool:lab\r\nagents\n\n', ['backups=tag:a; pool:lab', 'agents']],
  ['backups=101, web-a;200-299', ['backups=vmid:101; name:web-a; vmid:200-299']],
  ['backups=tag:storage', ['backups=tag:storage']],
  ['backups=tag: ceph storage:nas', ['backups=tag: ceph storage:nas']],
  ['backups=backup_age:>=2 days', ['backups=backup_age:>=2 days']],
  ['backups="tag:a pool:b" agents', ['backups=tag:a pool:b', 'agents']],
  ['["backups=tag:a", "snapshots"]', ['backups=tag:a', 'snapshots']],
  ['token_expiry=a@pve!x, b@pve!y, agents', ['token_expiry=a@pve!x,b@pve!y', 'agents']],
])('%j is read', (text, entries) => expect(parsed(text)).toEqual(entries));

test.each([
  ['backup', /no check "backup". Did you mean backups\?/],
  ['agents; snapshot=tag:a', /Did you mean snapshots\?/],
  ['everything', /The checks are quorum, /],
  ['backups=', /needs a selector/],
  ['backups=;agents', /needs a selector/],
  ['backups=false', /takes a selector, not "false"/],
  ['backups:tag:a', /needs its check and = before it/],
  ['backups tag:a', /needs its check and = before it/],
  ['backups; tag:a', /needs its check and = before it/],
  ['backups=tga:a', /Did you mean tag\?/],
  ['backups=tag=a', /backups= needs a selector such as tag:scratch/],
  ['backups=tag:a ha=none', /within a selector/],
  ['backups=tag:a,storage', /could be a check or a part of that selector/],
  ['backups=101, storage', /could be a check or a part of that selector/],
  ['backups=tag:a\ntag:b', /has no check/],
  ['backups=pool:lab; !tag:keep', /only excludes/],
  ['quorum=tag:a', /takes no selector/],
  ['token_expiry=tag:a', /takes users or tokens/],
  ['agents;'.repeat(2000), /longer than 10,000/],
])('%.40s is refused', (text, message) => expect(() => parsed(text)).toThrow(message));

test('entries keep their meaning under any separator and order', () => {
  const entry = fc.constantFrom('backups=tag:a,b', 'agents=pool:x !name:db-*', 'macs=vmid:1-5; tag:c', 'ha=type:vm');
  const separator = fc.constantFrom(';', ' ; ', ',', ', ', '\n', '\r\n', ';\n');
  fc.assert(
    fc.property(fc.subarray(['smart', 'zfs']), fc.array(entry), separator, (bare, narrowed, between) => {
      expect(parsed([...bare, ...narrowed].join(between))).toEqual([...bare, ...narrowed]);
    }),
  );
});

test('a check with = is never accepted as a whole', () => {
  const piece = fc.constantFrom('tag:a', 'agents', '101', ';', ',', ' ', '\n', '=', '!', '"', ':');
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 6 }), (pieces) => {
      let entries: string[] = [];
      try {
        entries = parsed(`backups=${pieces.join('')}`);
      } catch (error) {
        expect(error).not.toBeInstanceOf(TypeError);
      }
      expect(entries).not.toContain('backups');
    }),
  );
});

test('each cluster of the file has its own, as text, list or table, and the variable adds to all', () => {
  const cluster = (name: string, line: string) =>
    `[clusters.${name}]\nhost = "oak"\ntoken_id = "mcp@pve!a"\ntoken_secret = "sesame"\n${line}\n`;
  const PVE_CONFIG = configFile(
    cluster('a', 'ignore = "backups=tag:a; snapshots"') +
      cluster('b', 'ignore = ["backups=tag:a", "snapshots"]') +
      cluster('c', '[clusters.c.ignore]\nbackups = [101, "tag:a"]\nsnapshots = true\nmacs = false') +
      cluster('d', 'ignore = []') +
      cluster('e', ''),
  );
  const { clusters } = readSettings({ PVE_CONFIG, PVE_IGNORE: 'agents' });
  expect(clusters.map(({ ignore }) => ignore.map(describeIgnored))).toEqual([
    ['backups=tag:a', 'snapshots', 'agents'],
    ['backups=tag:a', 'snapshots', 'agents'],
    ['backups=vmid:101', 'backups=tag:a', 'snapshots', 'agents'],
    ['agents'],
    ['agents'],
  ]);
  expect(() => readSettings({ PVE_CONFIG: configFile(cluster('a', 'ignore = "bakups"')) })).toThrow(
    'ignore in [clusters.a] cannot be used: there is no check "bakups". Did you mean backups?',
  );
});

test('every check can be named', () => {
  const names = Object.values(CHECKS).flatMap((checks) => checks.map(({ name }) => name));
  expect(names.toSorted()).toEqual(CHECK_NAMES.toSorted());
});
