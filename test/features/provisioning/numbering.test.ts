import { BlockList } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Failure } from '../../../src/core/errors.ts';
import { hostOf, numberAddresses } from '../../../src/features/provisioning/provision/numbering.ts';

test.each([
  ['10.0.0.254/23', ['10.0.0.254/23', '10.0.0.255/23', '10.0.1.0/23']],
  ['2001:DB8::fffe/64', ['2001:db8::fffe/64', '2001:db8::ffff/64', '2001:db8::1:0/64']],
  ['DHCP', ['dhcp', 'dhcp', 'dhcp']],
])('three addresses from %s', (ip, expected) => {
  expect(numberAddresses({ ip }, 3)).toEqual(expected);
});

test.each([
  [{ ip: '192.0.2.5' }, /with its prefix/],
  [{ ip: '192.0.2.5/33' }, /with its prefix/],
  [{ ip: '192.0.2.0/24' }, /network or broadcast/],
  [{ ip: '192.0.2.5/24,192.0.2.9/24' }, /lists 2 addresses for 3/],
  [{ ip: '192.0.2.5/24', gateway: '192.0.2.7' }, /gateway's address/],
  [{ ip: '192.0.2.5/24', gateway: '192.0.2.1,ip=dhcp' }, /not an address/],
  [{ ip: 'dhcp', gateway: '192.0.2.1' }, /needs a static IPv4/],
])('%j is refused', (given, expected) => {
  expect(() => numberAddresses(given, 3)).toThrow(expected);
});

test('addresses are distinct and within the subnet, or refused', () => {
  const networks = fc.oneof(
    fc.tuple(fc.ipV4(), fc.integer({ min: 1, max: 32 }), fc.constant('ipv4' as const)),
    fc.tuple(fc.ipV6(), fc.integer({ min: 1, max: 128 }), fc.constant('ipv6' as const)),
  );
  fc.assert(
    fc.property(networks, fc.integer({ min: 1, max: 20 }), ([host, prefix, family], count) => {
      let hosts: string[];
      try {
        hosts = numberAddresses({ ip: `${host}/${prefix}` }, count).map(hostOf);
      } catch (error) {
        return error instanceof Failure;
      }
      const subnet = new BlockList();
      subnet.addSubnet(host, prefix, family);
      return (
        hosts[0] === hostOf(host) && new Set(hosts).size === count && hosts.every((each) => subnet.check(each, family))
      );
    }),
  );
});
