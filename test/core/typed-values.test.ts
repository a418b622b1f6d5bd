import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { inProxmoxForm } from '../../src/cluster/guests/typed-settings.ts';
import { holds, parseWhere } from '../../src/cluster/survey/where.ts';
import { readDuration, readNumber, readSize, Unclear } from '../../src/core/amounts.ts';
import { POLICY_KEYS, parseSelector, selects } from '../../src/core/selector.ts';
import { readConnection } from '../../src/core/settings/connection.ts';
import { environmentSource } from '../../src/core/settings/source.ts';
import { readSince, readTime } from '../../src/core/times.ts';
import { formatTime } from '../../src/core/units.ts';
import { numberAddresses } from '../../src/features/provisioning/provision/numbering.ts';

const SEEDED = { seed: 15 };
const space = fc.constantFrom('', ' ', '\u00a0', '\u202f', '  ');
const why = (value: unknown) => (value instanceof Unclear ? value.why : value);
const at = (iso: string) => Date.parse(iso) / 1000;
const NOW = at('2026-12-31T12:00:00Z');

test('no text makes a parser throw, or give something that is not a number', () => {
  const unit = fc.constantFrom(...'1|0|28|2026|.|,| |-|:|/|T|M|G|h|pm|dec|ago|last|+|utc|\n'.split('|'));
  fc.assert(
    fc.property(fc.string({ unit }), (text) =>
      [readNumber(text), readSize(text), readDuration(text), readSince(text, NOW)].every(
        (value) => value === undefined || value instanceof Unclear || Number.isFinite(value),
      ),
    ),
    { ...SEEDED, numRuns: 1000 },
  );
});

describe('numbers and sizes', () => {
  test('a size is the same in every spelling', () => {
    const units = fc.constantFrom('G', 'g', 'GB', 'gb', 'Gi', 'GiB', 'gigabytes');
    fc.assert(
      fc.property(fc.nat(999), fc.nat(99), fc.constantFrom('.', ','), space, units, (whole, part, mark, gap, unit) => {
        const bytes = Math.round(Number(`${whole}.${part}`) * 2 ** 30);
        expect(readSize(`${gap}${whole || ''}${mark}${part}${gap}${unit}${gap}`)).toBe(bytes);
      }),
      SEEDED,
    );
  });

  test('a number of millions is read as each country groups it', () => {
    const locale = fc.constantFrom('en', 'de', 'fr', 'de-CH');
    fc.assert(
      fc.property(fc.integer({ min: 1e6, max: 1e12 }), locale, (n, where) => readNumber(n.toLocaleString(where)) === n),
      SEEDED,
    );
  });

  test('one separator before three digits gets both readings, each of which is then accepted', () => {
    expect(why(readSize('1,500G'))).toBe('could mean 1500G or 1.5G. Write one of these.');
    expect(why(readSize('8.192 MB'))).toBe('could mean 8192MB or 8.1920MB. Write one of these.');
    expect([readSize('8.1920MB'), readSize('1.125G')]).toEqual([Math.round(8.192 * 2 ** 20), 1.125 * 2 ** 30]);
  });

  test.each(['4', 'G', '-1G', '4X', '1.2.3G', '4G4', '1e3M', '4 G B'])('%j is not a size', (text) => {
    expect(readSize(text)).toBeUndefined();
  });
});

describe('durations', () => {
  test('the parts of a duration add up, however they are spelt', () => {
    const units = fc.constantFrom(['d', 'h', 'm'], ['D', 'H', 'M'], ['days', 'hours', 'minutes'], ['day', 'hr', 'MIN']);
    fc.assert(
      fc.property(fc.nat(400), fc.nat(23), fc.nat(59), space, units, (d, h, m, gap, [day, hour, minute]) => {
        expect(readDuration([d, day, h, hour, m, minute].join(gap))).toBe(d * 86_400 + h * 3600 + m * 60);
      }),
      SEEDED,
    );
  });

  test('years, months and fractions are read, and a capital M alone is not', () => {
    expect(['1y', '2 months', '1,5h', 'an hour', '1 hour and 30 min'].map(readDuration)).toEqual([
      31_536_000, 5_184_000, 5400, 3600, 5400,
    ]);
    expect(why(readDuration('3M'))).toBe('could mean 3 minutes or 3 months. Write 3m or 3mo.');
    expect(['30', '1h30', '1h junk', '5m 2d', '500ms'].map(readDuration).filter(Boolean)).toEqual([]);
  });
});

describe('times', () => {
  test('a time is read back from the forms in which programs and people write it', () => {
    fc.assert(
      fc.property(fc.nat(2 ** 32), (seconds) => {
        const iso = formatTime(seconds * 1000);
        const [year, month, day, clock] = iso.split(/[-TZ]/);
        const forms = [
          iso,
          `${day}.${month}.${year}, ${clock}`,
          `${year}/${month}/${day} ${clock} UTC`,
          formatTime((seconds + 3600) * 1000).replace('Z', '+0100'),
          formatTime((seconds - 19_800) * 1000).replace('Z', ' -05:30'),
          new Date(seconds * 1000).toUTCString(),
        ];
        expect(forms.map((form) => readSince(form, NOW))).toEqual(forms.map(() => seconds));
      }),
      SEEDED,
    );
  });

  test('a date is accepted only if the calendar has it', () => {
    fc.assert(
      fc.property(fc.integer({ min: 1999, max: 2101 }), fc.nat(13), fc.integer({ min: 27, max: 32 }), (y, m, d) => {
        const date = new Date(Date.UTC(y, m - 1, d));
        const expected = date.getUTCMonth() === m - 1 ? date.getTime() / 1000 : expect.stringMatching(/^is not a date/);
        expect(why(readSince(`${y}-${m}-${d}`, NOW))).toEqual(expected);
      }),
      SEEDED,
    );
  });

  test.each([
    ['Yesterday', '2026-12-30T00:00Z'],
    ['today', '2026-12-31T00:00Z'],
    ['yesterday at 8pm', '2026-12-30T20:00Z'],
    ['23:00', '2026-12-30T23:00Z'],
    ['2 days ago', '2026-12-29T12:00Z'],
    ['last week', '2026-12-24T12:00Z'],
    ['the past 3 hours', '2026-12-31T09:00Z'],
    ['12/28/2026', '2026-12-28T00:00Z'],
    ['28/12/2026', '2026-12-28T00:00Z'],
    ['December 28th, 2026', '2026-12-28T00:00Z'],
    ['Dec 28 08:15:02', '2026-12-28T08:15:02Z'],
    ['2026-12-28 UTC', '2026-12-28T00:00Z'],
  ])('%j is %s', (text, iso) => {
    expect(readSince(text, NOW)).toBe(at(iso));
  });

  test.each([
    ['01/02/2026', /could mean 2026-02-01 or 2026-01-02/],
    ['2026-12-28 25:00', /not a time of day/],
    ['2026-12-28 08:60', /not a time of day/],
    ['2026-12-28 08:00 CST', /time zone/],
    ['2026-12-28T08:00+25:00', /time zone/],
    ['28.12.26', /which part is the year/],
  ])('%j is refused with its cause', (text, cause) => {
    expect(why(readTime(text, NOW))).toMatch(cause);
  });
});

test.each([
  ['size > 1 GB and size<1,5Gi', 1.2 * 2 ** 30, 2 ** 30],
  ['Age<2 days age>1h 30m', 6000, 5000],
  ['usage>85,5 %', 86, 85],
  ['time=yesterday', '2026-12-30T23:59:59Z', '2026-12-31T00:00:00Z'],
  ['time>2 days ago', '2026-12-30T00:00:00Z', '2026-12-29T00:00:00Z'],
  ['time<=28.12.2026 08:00 UTC', '2026-12-28T08:00:59Z', '2026-12-28T08:01:00Z'],
  ['time=2026-12-01,2026-12-03', '2026-12-03T08:00:00Z', '2026-12-02T08:00:00Z'],
])('where %j passes %j and not %j', (where, passing, failing) => {
  const passes = (cell: unknown) => parseWhere(where, NOW).every((condition) => holds(condition, cell));
  expect([passes(passing), passes(failing)]).toEqual([true, false]);
});

describe('selectors', () => {
  test('a list of ids and names selects exactly its members', () => {
    const id = fc.integer({ min: 100, max: 105 });
    fc.assert(
      fc.property(fc.array(fc.tuple(id, fc.boolean()), { minLength: 1 }), space, id, (members, gap, vmid) => {
        const text = members.map(([each, byName]) => (byName ? `Web-${each}` : each)).join(`${gap},${gap}`);
        const isMember = members.some(([each]) => each === vmid);
        expect(selects(parseSelector(text), { vmid, name: `web-${vmid}` })).toBe(isMember);
      }),
      SEEDED,
    );
  });

  test('an age may have spaces and a decimal comma, and other terms may follow it', () => {
    const selector = parseSelector('backup_age: >= 1,5 days !type:LXC');
    const aged = (seconds: number, type: 'vm' | 'container') =>
      selects(selector, { vmid: 100, type, template: false, backupAge: { atLeast: seconds, atMost: seconds } });
    expect([aged(129_600, 'vm'), aged(129_599, 'vm'), aged(129_600, 'container')]).toEqual([true, false, false]);
  });

  test.each(['!ha:Anyy', '!ha:*', '!state:runing', '!type:vms', 'tag:web db', 'web a', ',', 'backup_age:>2 days old'])(
    '%j is refused',
    (text) => {
      expect(() => parseSelector(text)).toThrow(/^selector/);
    },
  );

  test.each(['prod', '*', '100,101', 'tag:a;\u200b'])('a policy refuses %j, which has a part without a key', (text) => {
    expect(() => parseSelector(text, POLICY_KEYS)).toThrow(/^selector/);
  });
});

test('two families of addresses are numbered side by side, whatever separates them', () => {
  const host = fc.integer({ min: 2, max: 200 });
  fc.assert(
    fc.property(host, fc.constantFrom(1, 3, 4), fc.constantFrom(',', ', ', ' ', ';'), (first, count, gap) => {
      const at = (index: number) => [`192.0.2.${first + index}/24`, `2001:db8::${(first + index).toString(16)}/64`];
      expect(numberAddresses({ ip: at(0).toReversed().join(gap) }, count)).toEqual(
        Array.from({ length: count }, (_, index) => at(index).join()),
      );
    }),
    SEEDED,
  );
});

test.each([
  'local:100/vm-100-disk-0.qcow2',
  'san:0.0.1.scsi-36001',
  'tank:vm-100-disk-0,size=8G',
  'tank:0,import-from=a:b',
  'tank:1.500',
  'tank:cloudinit',
])('the disk %j is passed on as it is', (value) => {
  expect(inProxmoxForm('scsi0', value)).toBe(value);
});

test.each(['90', '1m30s', '1,5 min'])('PVE_TIMEOUT=%s is 90 seconds', (timeout) => {
  const env = {
    PVE_HOST: 'pve.example.com',
    PVE_TOKEN_ID: 'a@pve!b',
    PVE_TOKEN_SECRET: randomUUID(),
    PVE_TIMEOUT: timeout,
  };
  expect(readConnection(environmentSource(env)).timeoutMs).toBe(90_000);
});
