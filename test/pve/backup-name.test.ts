import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromLocalTime } from '../../src/core/time-zone.ts';
import { isRenamed, localTimeIn } from '../../src/pve/backup-name.ts';

const moments = fc.integer({ min: 1_200_000_000, max: 2_100_000_000 });
const seconds = (iso: string) => Date.parse(iso) / 1000;

test('a name keeps its date under any suffix, and is renamed only with one', () => {
  fc.assert(
    fc.property(moments, fc.stringMatching(/^([-_.][a-z][\w-]{0,12})?$/), (time, suffix) => {
      const stamp = new Date(time * 1000).toISOString().slice(0, 19).replace(/[-:]/g, '_').replace('T', '-');
      const volid = `nas:backup/vzdump-lxc-210-${stamp}${suffix}.tar.zst`;
      expect([localTimeIn(volid), isRenamed(volid)]).toEqual([time, suffix !== '']);
    }),
  );
});

test.each([
  ['vzdump-qemu-120-2026-03-01-keep.vma', seconds('2026-03-01T00:00Z')],
  ['vzdump-qemu-120-keep-until-2026-03-01.vma', undefined],
  ['vzdump-qemu-120-2026_02_30-01_00_00-keep.vma', undefined],
  ['vzdump-qemu-120-2026_13_01-01_00_00-keep.vma', undefined],
])('the date of %s', (name, time) => {
  expect(localTimeIn(`nas:backup/${name}`)).toBe(time);
});

test("a backup server's snapshots are not renamed files", () => {
  expect(isRenamed('pbs:backup/vm/120/2026-03-01T00:00:00Z')).toBe(false);
});

test('a local time is a moment at which the clocks there showed it', () => {
  const zones = fc.constantFrom('UTC', 'Europe/Vienna', 'America/St_Johns', 'Asia/Kathmandu', 'Pacific/Auckland');
  fc.assert(
    fc.property(moments, zones, (time, timeZone) => {
      const shown = (at = NaN) => new Date(at * 1000).toLocaleString('sv', { timeZone });
      expect(shown(fromLocalTime(seconds(`${shown(time).replace(' ', 'T')}Z`), timeZone))).toBe(shown(time));
    }),
  );
  expect(fromLocalTime(0, 'Nowhere/Land')).toBeUndefined();
});
