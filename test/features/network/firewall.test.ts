import { describe, expect, test } from 'vitest';
import { tokenEnv, VERSIONS } from '../../support/lab.ts';
import { firewallLab, rule, tcp } from './firewall-lab.ts';

const RULES = /firewall\/rules/;
const SSH = { action: 'allow', vmid: '120', port: '22' };
const said = ({ warnings = [] }) => warnings.join('\n');

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a rule goes in disabled, is enabled under a digest, and is not added twice', async () => {
    const { edit, guest, writes, undo } = await firewallLab({ version });
    guest.firewallRules.push(rule('DROP'));
    const args = { ...SSH, peer: '10.1.0.0/16', comment: 'für Büro # 2 & "co"' };
    const result = await edit(args);
    expect(result).toMatchObject({ vmid: 120, verdict: 'allowed', in_force: true });
    expect(said(result)).toContain("overrides what was the guest's rule 0 (IN DROP)");
    expect(guest.firewallRules).toEqual([
      tcp('ACCEPT', '22', { source: '10.1.0.0/16', comment: args.comment }),
      rule('DROP'),
    ]);
    expect(writes()).toMatchObject([
      { method: 'POST', params: { enable: 0 } },
      { method: 'PUT', params: { enable: 1, digest: expect.any(String) } },
    ]);
    expect(await edit({ ...args, port: 'ssh', peer: '10.1.2.3' })).toMatchObject({ already: true, verdict: 'allowed' });
    await undo(result);
    expect(guest.firewallRules).toEqual([rule('DROP')]);
  });
});

test.each([
  ['disabled', { enable: 0 }],
  ['hidden by an earlier rule', {}],
])('a twin that is %s is put in force, and put back by undo', async (_, state) => {
  const { edit, guest, undo } = await firewallLab();
  const before = [tcp('DROP', '1:1024'), rule('ACCEPT', { macro: 'SSH', comment: 'theirs', ...state })];
  guest.firewallRules.push(...before);
  const result = await edit(SSH);
  expect(guest.firewallRules).toEqual([{ ...before[1], enable: 1 }, before[0]]);
  await undo(result);
  expect(guest.firewallRules).toEqual(before);
});

test('what only the policy blocks gets a rule, and the result says that connections survive', async () => {
  const { edit, guest } = await firewallLab();
  const result = await edit({ ...SSH, action: 'block' });
  expect(said(result)).toMatch(/blocked already, by the guest's policy_in[^]*already open survive/);
  expect(guest.firewallRules).toEqual([tcp('DROP', '22')]);
});

test('with the firewall off, the verdict is the one in force, and each switch is named', async () => {
  const { edit } = await firewallLab({ off: true });
  const result = await edit({ ...SSH, action: 'block' });
  expect(result).toMatchObject({ verdict: 'allowed', in_force: false });
  expect(said(result)).toMatch(/the cluster is off.*web-a \(120\) is off.*NOT blocked/);
  expect(said(await edit({ ...SSH, port: '80' }))).toContain('passes there anyway');
});

test('what comes ahead of the rules refuses an intent, or is named as an exception', async () => {
  const { edit, refused, sim } = await firewallLab();
  sim.setFirewall('cluster', '[OPTIONS]\nenable: 1\n[IPSET blacklist]\n10.6.6.6');
  expect(await refused({ ...SSH, peer: '10.6.6.6' })).toContain("blocked first by the cluster's IP set blacklist");
  expect(await edit({ ...SSH, peer: '10.6.0.0/16' })).toMatchObject({ verdict: 'partly' });
  expect(said(await edit({ action: 'block', vmid: '120', proto: 'udp' }))).toContain('built-in rule for DHCP');

  sim.node('elm').firewallRules.push(tcp('DROP', '9100'));
  const result = await edit({ action: 'allow', port: '9100' });
  expect(result.verdict).toBe('partly');
  expect(said(result)).toContain("the node's rule 0 (IN DROP proto tcp dport 9100) on elm");
});

test('position places a rule, unless it would never match there', async () => {
  const { edit, refused, guest } = await firewallLab();
  const before = [tcp('ACCEPT', '80'), tcp('DROP', '22'), tcp('ACCEPT', '443')];
  guest.firewallRules.push(...before);
  expect(await refused({ ...SSH, position: 2 })).toContain('Omit position');
  expect(await refused({ ...SSH, position: 4 })).toContain('at most 3');
  await edit({ ...SSH, position: 1 });
  expect(guest.firewallRules).toEqual([before[0], tcp('ACCEPT', '22'), before[1], before[2]]);
});

test('a peer is an alias, an IP set, a node or a guest, and a name with two meanings is refused', async () => {
  const { edit, refused, sim, guest } = await firewallLab();
  sim.setFirewall('cluster', '[ALIASES]\nOffice 10.1.0.0/16\nash 10.2.0.1\n[IPSET admins]\n10.3.0.1');
  const net0 = 'name=eth0,bridge=vmbr0,ip=192.0.2.200/24,ip6=2001:db8::5/64';
  sim.addGuest({ vmid: 300, name: 'both', node: 'oak', kind: 'lxc', config: { net0 } });
  for (const peer of ['office', 'admins', 'ELM', 'both']) await edit({ ...SSH, peer });
  expect(guest.firewallRules.map(({ source }) => source)).toEqual([
    '192.0.2.200',
    '2001:db8::5',
    sim.node('elm').ip,
    '+dc/admins',
    'dc/office',
  ]);
  expect(await refused({ ...SSH, peer: 'ash' })).toContain('Give one of dc/ash, node:ash');
});

test.each([
  [{ port: '22 -j ACCEPT' }, 'not a port'],
  [{ port: '70000' }, 'outside the ports'],
  [{ peer: '10.0.0.5/24' }, 'could mean'],
  [{ peer: 'a\nIN ACCEPT' }, 'is not an address'],
  [{ peer: 'example.org' }, 'DNS name'],
  [{ comment: 'a\nIN ACCEPT' }, 'one line'],
  [{ comment: 'password=hunter2hunter2' }, 'secret'],
  [{ node: 'oak' }, 'not both'],
  [{ port: undefined }, 'needs port'],
  [{ action: 'disable' }, 'takes no port'],
])('%j is refused before any write', async (args, cause) => {
  expect(await (await firewallLab()).refused({ ...SSH, ...args })).toContain(cause);
});

test('remove finds a rule by position or by its traffic, and notices that its place has shifted', async () => {
  const { edit, refused, guest, undo } = await firewallLab();
  const before = [tcp('ACCEPT', '80'), tcp('ACCEPT', '22', { log: 'info', comment: 'ssh' }), rule('DROP')];
  guest.firewallRules.push(...before);
  const remove = { ...SSH, action: 'remove' };
  expect(await refused({ ...remove, position: 0 })).toContain('It is now at 1');
  expect(await refused({ ...remove, port: '25' })).toContain('no rule for exactly');
  for (const args of [remove, { action: 'remove', vmid: '120', position: 1 }]) {
    const result = await edit(args);
    expect(guest.firewallRules).toEqual([before[0], before[2]]);
    await undo(result);
    expect(guest.firewallRules).toEqual(before);
  }
});

test("a host's rule that moves after the question is not removed in another's place", async () => {
  const { ok, sim } = await firewallLab();
  sim.firewallRules.unshift(tcp('ACCEPT', '80'));
  const args = { action: 'remove', position: 0 };
  const { confirm, question } = await ok('pve_firewall', args);
  expect(question).toContain('remove rule 0 (IN ACCEPT proto tcp dport 80)');
  sim.firewallRules.unshift(tcp('ACCEPT', '81'));
  expect(await ok('pve_firewall', { ...args, confirm })).toMatchObject({ status: 'needs_confirmation' });
  expect(sim.firewallRules).toHaveLength(3);
});

describe.each(['guest', 'cluster'])("in a %s's firewall", (whose) => {
  test.each(['POST', 'PUT'])(
    "someone's edit just before our %s is kept, and our rule is taken back",
    async (method) => {
      const { confirmed, sim, guest } = await firewallLab();
      const rules = whose === 'guest' ? guest.firewallRules : sim.firewallRules;
      const expected = [tcp('DROP', '25'), ...rules];
      sim.fault({ method, path: RULES, before: () => void rules.unshift(tcp('DROP', '25')) });
      const { text } = await confirmed('pve_firewall', {
        action: 'allow',
        port: '80',
        vmid: whose === 'guest' ? '120' : undefined,
      });
      expect(text).toMatch(/someone edited.*deleted again/);
      expect(rules).toEqual(expected);
    },
  );
});

test.each([0, 1, 2])('a lost reply to write %i of add, move and enable leaves one rule', async (lost) => {
  const { edit, sim, guest, writes } = await firewallLab();
  guest.firewallRules.push(tcp('ACCEPT', '80'));
  const path = [/rules$/, /rules\/0$/, /rules\/1$/][lost];
  sim.fault({ method: lost ? 'PUT' : 'POST', path, effect: 'drop-reply' });
  await edit({ ...SSH, position: 1 });
  expect(guest.firewallRules).toEqual([tcp('ACCEPT', '80'), tcp('ACCEPT', '22')]);
  expect(writes()).toHaveLength(3);
});

test('after a crash, the disabled rule is reported, and the repeated call finishes it', async () => {
  const { ok, stop, connect, sim, guest } = await firewallLab();
  const stopped = new Promise((resolve) =>
    sim.fault({ method: 'POST', path: RULES, before: () => resolve(stop()), effect: 'drop-reply' }),
  );
  await ok('pve_firewall', SSH).catch(() => 'cut off');
  await stopped;
  expect(guest.firewallRules).toMatchObject([{ enable: 0 }]);
  const next = await connect();
  expect(said(await next.ok('pve_firewall', { ...SSH, port: '80', dry_run: true }))).toContain(
    'has left the disabled rule',
  );
  const { change } = await next.ok('pve_firewall', SSH);
  expect(guest.firewallRules).toEqual([tcp('ACCEPT', '22')]);
  await next.ok('pve_undo', { change });
  expect(guest.firewallRules).toEqual([]);
});

test('a rule that can be neither enabled nor deleted is reported', async () => {
  const { error, sim } = await firewallLab();
  sim.fault({ path: /rules\/0/, effect: { status: 500, reason: 'disk full' }, times: 2 });
  expect(await error('pve_firewall', SSH)).toMatch(/disk full[^]*disabled rule .* may be left/);
});

test('undo takes an added rule out of an edited list, but puts none back into one', async () => {
  const { edit, undo, refused, guest } = await firewallLab();
  const added = await edit(SSH);
  guest.firewallRules.unshift(tcp('DROP', '25'));
  await undo(added);
  expect(guest.firewallRules).toEqual([tcp('DROP', '25')]);
  const { change } = await edit({ action: 'remove', vmid: '120', position: 0 });
  guest.firewallRules.unshift(rule('DROP'));
  expect(await refused({ change }, 'pve_undo')).toContain('its rules have been edited');
});

test('enable asks, turns on the guest and its NICs, and is undone', async () => {
  const { ok, guest, undo } = await firewallLab({ off: true });
  const net1 = 'virtio=02:00:00:00:09:20,bridge=vmbr0,mtu=1400,rate=10';
  guest.config.net1 = net1;
  guest.firewallRules.push(tcp('ACCEPT', '443'));
  const options = { ...guest.firewall };
  const args = { action: 'enable', vmid: '120' };
  const { question, confirm } = await ok('pve_firewall', args);
  expect(question).toContain('filters net0, net1 and leaves open proto tcp dport 443, DHCP');
  const result = await ok('pve_firewall', { ...args, confirm });
  expect(said(result)).toContain('the firewall of the cluster is off');
  expect(guest.firewall.enable).toBe(1);
  expect(String(guest.config.net1).split(',').sort()).toEqual([...net1.split(','), 'firewall=1'].sort());
  await undo(result);
  expect([guest.firewall, guest.config.net1]).toEqual([options, net1]);
});

test('a selector edits each guest, and asks once to turn them off', async () => {
  const { ok, edit, sim } = await firewallLab();
  sim.guest(130).firewall.enable = 1;
  expect(await edit({ ...SSH, vmid: '120,130' })).toMatchObject({ counts: { done: 2 } });
  expect(sim.guest(130).firewallRules[0]).toEqual(tcp('ACCEPT', '22'));
  const { question } = await ok('pve_firewall', { action: 'disable', vmid: '120,130' });
  expect(question).toContain('stop filtering the traffic of 2 guests: web-a (120)');
});

test("a token that cannot read the cluster's firewall is never told that traffic is blocked", async () => {
  const { connect, sim } = await firewallLab();
  const { ok } = await connect({ env: tokenEnv(sim, { '/vms/120': ['PVEVMAdmin'] }) });
  const result = await ok('pve_firewall', { ...SSH, action: 'block' });
  expect(result.verdict).toBe('unknown');
  expect(result.in_force).toBeUndefined();
  expect(said(result)).toContain('could not be read');
});

test("the trace shows that the peer's own firewall still blocks the way", async () => {
  const { edit, sim } = await firewallLab();
  const net0 = 'name=eth0,bridge=vmbr0,firewall=1,ip=192.0.2.200/24';
  sim.addGuest({ vmid: 300, name: 'client', node: 'oak', kind: 'lxc', state: 'running', config: { net0 } });
  Object.assign(sim.guest(300).firewall, { enable: 1, policy_out: 'DROP' });
  expect(await edit({ ...SSH, peer: 'client' })).toMatchObject({
    verdict: 'allowed',
    trace: { verdict: 'blocked', reason: expect.stringContaining('policy_out') },
  });
});

test("undoing disable names all guests in the question's first line", async () => {
  const { ok, edit, sim } = await firewallLab();
  sim.guest(130).firewall.enable = 1;
  const { change } = await edit({ action: 'disable', vmid: '120,130' });
  const { question } = await ok('pve_undo', { change });
  expect(question.split('\n')[0]).toMatch(/begin to filter the traffic of 2 guests: .*\(1[23]0\), .*\(1[23]0\)/);
});

test('enable covers a NIC that is pending, and keeps a pending removal', async () => {
  const { edit, guest } = await firewallLab({ off: true });
  guest.config.net2 = 'virtio=02:00:00:00:09:22,bridge=vmbr0';
  Object.assign(guest.pending, { net1: 'virtio=02:00:00:00:09:21,bridge=vmbr0', net2: null });
  await edit({ action: 'enable', vmid: '120' });
  const next = { ...guest.config, ...guest.pending };
  expect(next.net1).toContain('firewall=1');
  expect(next.net2 ?? null).toBeNull();
});

test('a cancel between add and enable takes the rule back', async () => {
  const { ok, sim, guest, clock } = await firewallLab();
  const locked = { status: 500, reason: "can't lock file '/var/lock/x' - got timeout" };
  sim.fault({ method: 'PUT', path: RULES, effect: locked, times: 50 });
  const { handle, status } = await ok('pve_firewall', { ...SSH, timeout: 1 });
  expect([status, guest.firewallRules]).toMatchObject(['running', [{ enable: 0 }]]);
  await ok('pve_cancel', { handle });
  await clock.during(clock.sleep(10_000));
  expect(guest.firewallRules).toEqual([]);
});
