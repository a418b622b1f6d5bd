import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { contains, parseAddresses } from '../../../src/cluster/firewall/addresses.ts';
import { parseAddressInput, parseTraffic } from '../../../src/cluster/firewall/input.ts';
import { parsePorts } from '../../../src/cluster/firewall/ports.ts';
import { intersect, type Spans, span, subtract, union } from '../../../src/cluster/firewall/spans.ts';
import { attempt, Failure } from '../../../src/core/errors.ts';

const holds = (spans: Spans | undefined, value: number) =>
  !!spans?.some(([first, last]) => first <= value && value <= last);
const noise = (pieces: string[]) =>
  fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: fc.constantFrom(...pieces), maxLength: 7 }));

describe('ports and protocols', () => {
  test.each<[string | number | undefined, string | undefined, string]>([
    [443, undefined, 'tcp/443'],
    [' 443, 80 ', undefined, 'tcp/80,443'],
    ['80 443;80', 'TCP', 'tcp/80,443'],
    ['8000 – 8100', undefined, 'tcp/8000:8100'],
    ['8000:8100/udp', undefined, 'udp/8000:8100'],
    ['80/tcp,443/tcp', '6', 'tcp/80,443'],
    ['UDP 53', undefined, 'udp/53'],
    ['udp/53', 'any', 'udp/53'],
    ['tcp:22', undefined, 'tcp/22'],
    ['４４３', undefined, 'tcp/443'],
    ['HTTPS', undefined, 'tcp/443'],
    ['ssh,http,8006', undefined, 'tcp/22,80,8006'],
    ['rdp', undefined, 'tcp/3389'],
    ['ntp', undefined, 'udp/123'],
    ['l2tp', undefined, 'udp/1701'],
    ['dns', undefined, 'dns'],
    ['dns', 'udp', 'udp/53'],
    ['https', 'udp', 'udp/443'],
    ['ping', undefined, 'ping'],
    [undefined, 'Ping', 'ping'],
    ['ping', 'icmp', 'ping'],
    ['8', 'icmp', 'icmp/echo-request'],
    ['icmp', undefined, 'icmp'],
    [undefined, '47', 'gre'],
    ['any', 'udp', 'udp'],
    [undefined, undefined, 'all traffic'],
  ])('%j with %j is %s', (port, proto, text) => {
    expect(parseTraffic(port, proto).text).toBe(text);
  });

  test('a name with several protocols becomes a macro', () => {
    expect(parseTraffic('dns')).toMatchObject({
      fields: { macro: 'DNS' },
      services: [{ proto: 'tcp' }, { proto: 'udp' }],
    });
  });

  test.each<[string | number, string | undefined, string]>([
    [0, undefined, 'outside the ports'],
    ['65536', undefined, 'outside the ports'],
    ['-1', undefined, 'not a port'],
    ['80.5', undefined, 'not a port'],
    ['80/443', undefined, 'not a port'],
    [',', undefined, 'not a port'],
    ['8,080', undefined, 'leading zero'],
    ['90-80', undefined, 'Did you mean 80-90?'],
    ['htps', undefined, 'not a port or a known service'],
    ['53/udp', 'tcp', 'both udp and tcp'],
    ['53/udp,80', undefined, 'only some'],
    ['53', 'tcp,udp', 'one call for each'],
    ['ssh,ntp', undefined, 'more than one protocol'],
    ['22', 'icmp', 'icmp has no ports'],
    ['22', 'gre', 'gre has no ports'],
    ['ping', 'tcp', 'has no tcp port'],
    ['22\nIN ACCEPT', undefined, 'not a port'],
    ['1-2,3-4,5-6,7-8,9-10,11-12,13-14,15-16', undefined, 'at most 15'],
    ['1,'.repeat(300), undefined, 'longer than 512'],
  ])('%j with %j is refused', (port, proto, message) => {
    expect(() => parseTraffic(port, proto)).toThrow(message);
  });

  test('any spelling of a list gives just its ports', () => {
    const port = fc.integer({ min: 1, max: 65_535 });
    const ranges = fc.array(
      fc.tuple(port, port).map((ends) => ends.sort((a, b) => a - b)),
      { minLength: 1, maxLength: 7 },
    );
    fc.assert(
      fc.property(
        ranges,
        fc.constantFrom('-', ':', ' - ', '..'),
        fc.constantFrom(',', ' ', ' ; '),
        port,
        (list, to, and, probe) => {
          const { dport = '' } = parseTraffic(list.map((ends) => ends.join(to)).join(and)).fields;
          for (const each of [probe, ...list.flat()])
            expect(holds(parsePorts(dport), each)).toBe(list.some(([first, last]) => first <= each && each <= last));
          expect(parseTraffic(dport).fields.dport).toBe(dport);
        },
      ),
    );
  });

  test('any text gives plain fields or a refusal', async () => {
    const typed = noise([
      '80',
      '0',
      '-',
      ':',
      ',',
      '/',
      ' ',
      'tcp',
      'udp',
      'icmp',
      'dns',
      'ping',
      'ceph',
      'constructor',
    ]);
    await fc.assert(
      fc.asyncProperty(typed, fc.option(typed, { nil: undefined, freq: 2 }), async (port, proto) => {
        const read = await attempt((async () => parseTraffic(port, proto))());
        if (read instanceof Failure) expect(read.code).toBe('invalid_input');
        else expect(Object.values(read.fields).join('')).toMatch(/^[\w,:-]*$/);
      }),
      { numRuns: 300 },
    );
  });
});

describe('addresses', () => {
  test.each([
    [' 10.0.0.0/24 ', '10.0.0.0/24'],
    ['10.0.0.0 / 255.255.255.0', '10.0.0.0/24'],
    ['10.0.0.5/32', '10.0.0.5'],
    ['10.0.0.5 - 10.0.0.9', '10.0.0.5-10.0.0.9'],
    ['10.0.0.5, 10.1.0.0/16', '10.0.0.5,10.1.0.0/16'],
    ['[2001:DB8:0:0::1]', '2001:db8::1'],
    ['::/0', '::/0'],
  ])('%j is %s', (typed, text) => {
    expect(parseAddressInput(typed).text).toBe(text);
  });

  test.each([
    ['10.0.0.5/24', 'the address 10.0.0.5 or the network 10.0.0.0/24'],
    ['10.0.0.010', 'leading zero'],
    ['10.0.0.5:22', 'holds a port'],
    ['10.0.0.256', 'not an address'],
    ['10.0.0.0/33', 'not an address'],
    ['10.0.0.0/', 'not an address'],
    ['10.0.0.0/255.0.255.0', 'not an address'],
    ['fe80::1%eth0', 'not an address'],
    ['10.0.0.1 -j ACCEPT', 'not an address'],
    ['10.0.0.9-10.0.0.5', 'backwards'],
    ['10.0.0.1,::1', 'mixes IPv4 and IPv6'],
    ['10.0.0.1-10.0.0.2,10.0.0.9', 'part of a list'],
    [' ', 'empty'],
  ])('%j is refused', (typed, message) => {
    expect(() => parseAddressInput(typed)).toThrow(message);
  });

  test('an address keeps its value, and lies in each network around it', () => {
    fc.assert(
      fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), fc.nat(32), (address, prefix) => {
        const { text, isSingle } = parseAddressInput(` ${address.toUpperCase()}\n`);
        expect(parseAddresses(text)).toEqual(parseAddresses(address));
        expect([isSingle, parseAddressInput(text).text, contains(`${address}/${prefix}`, text)]).toEqual([
          true,
          text,
          true,
        ]);
      }),
    );
  });

  test('any text gives addresses that a rule takes, or a refusal', async () => {
    await fc.assert(
      fc.asyncProperty(noise(['10.0.0.0', '::', '1', '/', '8', '-', ',', ' ', '[', ']', '.']), async (typed) => {
        const read = await attempt((async () => parseAddressInput(typed))());
        if (read instanceof Failure) expect(read.code).toBe('invalid_input');
        else expect(parseAddresses(read.text)?.family).toBe(read.family);
      }),
      { numRuns: 300 },
    );
  });
});

test('spans behave as sets', () => {
  const sets = fc
    .array(fc.tuple(fc.nat(30), fc.nat(5)))
    .map((runs) => union(runs.map(([at, more]) => span(at, at + more))));
  fc.assert(
    fc.property(sets, sets, fc.nat(36), (a, b, value) => {
      const [inA, inB] = [holds(a, value), holds(b, value)];
      const found = [union([a, b]), intersect(a, b), subtract(a, b)].map((set) => holds(set, value));
      expect(found).toEqual([inA || inB, inA && inB, inA && !inB]);
    }),
  );
});
