import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { boundAddresses } from '../../../src/cluster/trace/listeners.ts';
import { startLab, tokenEnv } from '../../support/lab.ts';
import { ON, startTraceLab } from './trace-lab.ts';

const reason = (pattern: RegExp) => expect.stringMatching(pattern);

async function startFiltered(options: Parameters<typeof startLab>[0] = {}) {
  const lab = await startTraceLab(options);
  lab.sim.setFirewall('cluster', ON);
  return lab;
}

test('each of the three switches turns the filtering off', async () => {
  const { sim, trace } = await startTraceLab();
  expect(await trace()).toMatchObject({ verdict: 'allowed', reason: reason(/cluster's firewall is off/) });
  sim.setFirewall('cluster', ON);
  expect(await trace()).toMatchObject({ verdict: 'allowed', reason: reason(/guest's firewall is off/) });
  sim.setFirewall(130, ON);
  expect(await trace({ to: 'db-a' })).toMatchObject({ verdict: 'allowed', reason: reason(/net0 lacks firewall=1/) });
});

describe('the suggested call lifts a block by', () => {
  const cases: [string, 'cluster' | number, string, RegExp, object?][] = [
    ['a policy', 302, '', /policy_in \(DROP\)/],
    ['a policy, for a ping', 302, '', /policy_in/, { port: undefined }],
    ['a policy, for a service of two protocols', 302, '', /policy_in/, { port: 'dns' }],
    ["the sender's rule", 301, '[RULES]\nOUT HTTPS(REJECT)', /one \(301\) on net0: the guest's rule 0/],
    ["the cluster's policy for a node", 'cluster', '', /node elm on vmbr0: the cluster's policy_in/, { to: 'elm' }],
    ['a network in the blacklist', 'cluster', '[IPSET blacklist]\n192.0.2.96/28', /blacklist/],
    ['an address in the blacklist', 'cluster', '[IPSET blacklist]\n192.0.2.101 # noisy', /blacklist/],
    ['the IP filter', 120, 'ipfilter: 1', /IP filter/, { from: 'web-a' }],
    ["the IP filter's set", 120, '[IPSET ipfilter-net0]\n192.0.2.99', /ipfilter-net0/, { from: 'web-a' }],
  ];
  test.each(cases)('%s', async (_, owner, text, cause, args) => {
    const { sim, expectFixable } = await startFiltered();
    sim.setFirewall(owner, ON + text);
    await expectFixable(cause, args);
  });

  test('the MAC filter', async () => {
    const { sim, expectFixable } = await startFiltered();
    sim.setFirewall(120, ON);
    sim.guest(120).interfaces = [{ name: 'br0', mac: '02:11:11:11:11:11', addresses: ['192.0.2.20/24'] }];
    await expectFixable(/MAC filter/, { from: 'web-a' });
  });
});

test('the call that would block an allowed connection does', async () => {
  const { sim, trace, confirmed } = await startFiltered();
  sim.setFirewall(302, `${ON}[RULES]\nIN Web(ACCEPT)`);
  const { to_block } = await trace();
  await confirmed(to_block.tool, to_block.args);
  expect([(await trace()).verdict, (await trace({ from: 'web-a' })).verdict]).toEqual(['blocked', 'allowed']);
});

test('a call that this server would refuse is only advice', async () => {
  const { sim, trace } = await startFiltered({ env: { PVE_ALLOW_WRITES: 'false' } });
  sim.setFirewall(302, ON);
  const step = (await trace()).steps.at(-1);
  expect([step.fix, step.advice]).toEqual([undefined, reason(/refuse pve_firewall .*"peer":"192.0.2.101".*read-only/)]);
});

test('a verdict holds for all of the traffic, or is unknown', async () => {
  const { sim, trace } = await startFiltered();
  sim.setFirewall(302, `${ON}[RULES]\nIN ACCEPT -p udp -dport 53\nIN Web(ACCEPT)\nIN Ping(ACCEPT)`);
  const cases: [object, string, string][] = [
    [{ port: undefined }, 'ping', 'allowed'],
    [{ port: '80, 443' }, 'tcp/80,443', 'allowed'],
    [{ port: '80-81' }, 'tcp/80:81', 'unknown'],
    [{ port: 'dns' }, 'dns', 'unknown'],
    [{ port: '53/udp' }, 'udp/53', 'allowed'],
    [{ port: undefined, proto: 'tcp' }, 'tcp', 'unknown'],
    [{ port: undefined, proto: 'gre' }, 'gre', 'blocked'],
  ];
  for (const [args, traffic, verdict] of cases) expect(await trace(args)).toMatchObject({ traffic, verdict });
});

test('IPv6 is judged by its own rules', async () => {
  const { sim, trace } = await startFiltered();
  const dual = (vmid: number, last: number) => {
    const mac = /hwaddr=([^,]+)/.exec(String(sim.guest(vmid).config.net0))?.[1];
    sim.guest(vmid).interfaces = [{ name: 'eth0', mac, addresses: [`192.0.2.${last}/24`, `2001:db8::${last}/64`] }];
  };
  dual(301, 101);
  dual(302, 102);
  sim.setFirewall(302, `${ON}[RULES]\nIN ACCEPT -source 192.0.2.0/24`);
  expect(await trace()).toMatchObject({
    verdict: 'allowed',
    other_ways: [{ to: 'two (302) at 2001:db8::102', verdict: 'blocked' }],
  });
  expect(await trace({ to: '2001:DB8:0::102' })).toMatchObject({ verdict: 'blocked', from: reason(/2001:db8::101/) });
});

test('an address that is not known makes it unknown only if it matters', async () => {
  const { sim, trace } = await startFiltered();
  sim.guest(120).agent.installed = false;
  sim.setFirewall(302, `${ON}[RULES]\nIN SSH(ACCEPT) -source 192.0.2.0/24\nIN Web(ACCEPT)`);
  const verdicts = [];
  for (const port of [443, 25, 22]) verdicts.push((await trace({ from: 'web-a', port })).verdict);
  expect(verdicts).toEqual(['allowed', 'blocked', 'unknown']);

  expect(await trace({ to: '192.0.2.20' })).toMatchObject({ verdict: 'allowed' });
  sim.setFirewall(120, ON);
  expect(await trace({ to: '192.0.2.20' })).toMatchObject({ verdict: 'unknown', reason: reason(/may belong.*web-a/) });
  expect(await trace({ to: '203.0.113.7' })).toMatchObject({ verdict: 'allowed' });
});

test.each([
  ['lab', true, 'unknown'],
  ['vmbr7', true, 'unknown'],
  ['lan', false, 'allowed'],
])('with nftables, a NIC on %s (a VNet: %s) is %s', async (name, isVnet, verdict) => {
  const { sim, trace, nic } = await startFiltered();
  sim.setFirewall({ node: 'oak' }, '[OPTIONS]\nnftables: 1\n');
  sim.zones.push({ zone: 'z', type: 'simple' });
  if (isVnet) sim.vnets.push({ vnet: name, zone: 'z' });
  else sim.node('oak').network.push({ iface: name, type: 'bridge' });
  for (const vmid of [301, 302]) nic(vmid, `bridge=${name},ip=10.9.0.${vmid - 300}/24`);
  expect(await trace()).toMatchObject({ verdict, reason: reason(isVnet ? /VNet firewall/ : /is off/) });
});

test("one of SDN's IP sets makes it unknown only for the traffic of its rule", async () => {
  const { sim, trace } = await startFiltered();
  sim.zones.push({ zone: 'z', type: 'simple' });
  sim.vnets.push({ vnet: 'lab', zone: 'z' });
  sim.setFirewall(302, `${ON}[RULES]\nIN HTTPS(ACCEPT) -source +sdn/lab-all`);
  expect(await trace()).toMatchObject({ verdict: 'unknown', reason: reason(/SDN's IP set/) });
  expect(await trace({ port: 22 })).toMatchObject({ verdict: 'blocked' });
});

test('a token that sees only a part never gets allowed for a blocked connection', async () => {
  const { sim, connect } = await startFiltered();
  sim.setFirewall(302, ON);
  const acls: Record<string, string[]>[] = [
    { '/vms': ['PVEAuditor'] },
    { '/vms/301': ['PVEAuditor'] },
    { '/': ['PVEAuditor'], '/vms/302': ['NoAccess'] },
  ];
  for (const acl of acls) {
    const { ok } = await connect({ env: tokenEnv(sim, acl) });
    for (const to of ['302', '192.0.2.102']) {
      const result = await ok('pve_trace', { from: 'one', to, port: 443 });
      expect(result, JSON.stringify(acl)).toMatchObject({ verdict: 'unknown', reason: reason(/could not be read/) });
    }
  }
});

describe('what listens', () => {
  test('is reported, and leaves the verdict alone', async () => {
    const { sim, trace, writes } = await startTraceLab();
    sim.guest(120).listeners.push('tcp 127.0.0.1:5432', 'tcp [::1]:5432', 'tcp [::]:80', 'udp 192.0.2.20:53');
    const cases = { 22: 'yes', 80: 'yes', 5432: 'elsewhere', 53: 'no', '53/udp': 'yes' };
    for (const [port, listening] of Object.entries(cases))
      expect(await trace({ to: 'web-a', port }), port).toMatchObject({ verdict: 'allowed', listening });
    expect((await trace({ to: 'web-a', port: 5432 })).listener).toMatch(/only on 127\.0\.0\.1, ::1/);
    expect(writes()).toEqual([]);
  });

  test.each([
    { PVE_ALLOW_WRITES: 'false', PVE_DENY: 'exec' },
    { PVE_ALLOW_WRITES: 'false', PVE_PROTECT: 'tag:web' },
    { PVE_DENY: 'exec' },
    { PVE_PROTECT: 'tag:web' },
    { PVE_SCOPE: 'tag:db' },
  ])('is not read under %o', async (env) => {
    const { sim, trace } = await startTraceLab({ env });
    expect(await trace({ to: 'web-a' })).toMatchObject({ verdict: 'allowed', listening: 'unknown' });
    expect(sim.requests.filter(({ path }) => path.endsWith('file-read'))).toEqual([]);
  });

  test('is read with writes off, which opens no file to pve_api', async () => {
    const { sim, trace, error } = await startTraceLab({ env: { PVE_ALLOW_WRITES: 'false' } });
    for (const file of ['/proc/net/tcp', '/etc/shadow'])
      expect(await error('pve_api', { path: '/nodes/oak/qemu/120/agent/file-read', params: { file } })).toMatch(
        /^denied/,
      );
    expect(sim.requests.filter(({ path }) => path.endsWith('file-read'))).toEqual([]);
    expect(await trace({ to: 'web-a', port: 22 })).toMatchObject({ listening: 'yes' });
  });

  test('is never guessed', async () => {
    const { sim, trace } = await startTraceLab();
    sim.guest(120).files.set('/proc/net/tcp', Buffer.alloc(0));
    sim.guest(130).agent.installed = false;
    for (const to of ['web-a', 'db-a']) expect(await trace({ to })).toMatchObject({ listening: 'unknown' });
    expect(await trace()).not.toHaveProperty('listening');
  });

  test("is read from the kernel's own format", () => {
    const table = [
      '   0: 0100007F:1538 00000000:0000 0A 00000000:00000000',
      '   1: 140200C0:1538 650200C0:D431 01 00000000:00000000',
      '   2: 0000000000000000FFFF0000140200C0:1538 00000000000000000000000000000000:0000 0A 0',
      '   3: B80D0120000000000000000001000000:1538 00000000000000000000000000000000:0000 0A 0',
    ].join('\n');
    expect(boundAddresses(table, 'tcp', 5432)).toEqual(['127.0.0.1', '192.0.2.20', '2001:db8::1']);
    const roundTrip = fc.property(
      fc.ipV4(),
      fc.integer({ min: 1, max: 65_535 }),
      fc.string(),
      (address, port, junk) => {
        const words = Buffer.from(address.split('.').map(Number).reverse()).toString('hex');
        const row = `7: ${words}:${port.toString(16).padStart(4, '0')} 00000000:0000 07 0`.toUpperCase();
        expect(boundAddresses(`${junk}\n${row}`, 'udp', port)).toEqual([address]);
      },
    );
    fc.assert(roundTrip, { seed: 1 });
  });
});

test("the enterprise estate's database admits only the web servers", async () => {
  const { ok } = await startLab({ estate: 'enterprise' });
  expect(await ok('pve_trace', { from: 'web-01', to: 'db-01', port: 5432 })).toMatchObject({
    verdict: 'allowed',
    listening: 'yes',
  });
  expect(await ok('pve_trace', { from: '220', to: 'db-01', port: 5432 })).toMatchObject({
    verdict: 'blocked',
    reason: reason(/rule 2 \(IN DROP/),
  });
});
