// @module-tag slow
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { contains } from '../../../src/cluster/firewall/addresses.ts';
import { CEPH, firewallLab } from './firewall-lab.ts';

const PORTS = { '80': [80], '443': [443], '80,443': [80, 443], '400:500': [443, 450] };
const PEERS = ['10.1.0.0/16', '10.1.0.5', '10.0.0.0/8'];
const ADDRESSES = ['10.1.0.5', '10.1.9.9', '10.2.0.1', '203.0.113.9'];

const traffic = fc.record({
  direction: fc.constantFrom('in', 'in', 'out'),
  proto: fc.constantFrom('tcp', 'tcp', 'udp'),
  port: fc.constantFrom(...(Object.keys(PORTS) as (keyof typeof PORTS)[])),
  peer: fc.constantFrom(...PEERS, undefined),
});

const rule = fc
  .tuple(traffic, fc.constantFrom('ACCEPT', 'DROP', 'REJECT'), fc.constantFrom(1, 1, 0), fc.nat(99))
  .map(([{ direction, proto, port, peer }, action, enable, mark]) => ({
    type: direction,
    action,
    enable,
    proto,
    dport: port,
    comment: `rule ${mark}`,
    ...(peer && { [direction === 'in' ? 'source' : 'dest']: peer }),
  }));

const probe = fc.record({
  direction: fc.constantFrom('in', 'in', 'out'),
  proto: fc.constantFrom('tcp', 'tcp', 'udp'),
  port: fc.constantFrom(80, 443, 450),
  address: fc.constantFrom(...ADDRESSES),
});

test.each([
  ['guest', { vmid: '120' }, '120'],
  ['node', { node: 'elm' }, 'elm'],
  ['cluster', {}, 'elm'],
])("a %s's intent holds in the trace, changes no other verdict, and is undone exactly", async (whose, owner, end) => {
  const { sim, guest, ok, edit, undo } = await firewallLab();
  const firewall = whose === 'guest' ? guest : whose === 'node' ? sim.node('elm') : sim;
  await fc.assert(
    fc.asyncProperty(
      fc.array(rule, { maxLength: 6 }),
      fc.constantFrom('ACCEPT', 'DROP'),
      fc.constantFrom('allow', 'block'),
      traffic,
      fc.boolean(),
      fc.array(probe, { minLength: 3, maxLength: 3 }),
      async (rules, policy_in, action, fresh, reuses, probes) => {
        // An intent that an existing rule spells out meets twins and opposites.
        const model = reuses ? rules.at(-1) : undefined;
        const { source, dest }: Record<string, unknown> = model ?? {};
        const intent = model
          ? {
              direction: model.type,
              proto: model.proto,
              port: model.dport,
              peer: (source ?? dest) as string | undefined,
            }
          : fresh;
        const before = [...rules, ...(whose === 'cluster' ? [CEPH] : [])];
        firewall.firewallRules.splice(0, Infinity, ...structuredClone(before));
        (whose === 'guest' ? guest : sim).firewall.policy_in = policy_in;

        const isPeer = (address: string) => !intent.peer || contains(intent.peer, address);
        const inside = { ...intent, port: PORTS[intent.port].at(-1) ?? 0, address: ADDRESSES.findLast(isPeer) ?? '' };
        // Each of these differs from the intent's traffic in one field.
        const near = probes.map((each, index) => ({
          ...inside,
          ...[{ port: each.port }, { address: each.address }, { proto: each.proto, direction: each.direction }][index],
        }));
        const packets = [inside, ...near];
        const verdicts = async () => {
          const found = [];
          for (const { direction, proto, port, address } of packets) {
            const [from, to] = direction === 'in' ? [address, end] : [end, address];
            const { steps } = await ok('pve_trace', { from, to, proto, port: String(port) });
            found.push(steps.find(({ check }: { check: string }) => check === direction).verdict);
          }
          return found;
        };
        const wanted = action === 'allow' ? 'allowed' : 'blocked';
        const expected = (await verdicts()).map((earlier, index) => {
          const { direction, proto, port, address } = packets[index] ?? inside;
          const isMeant = direction === intent.direction && proto === intent.proto && isPeer(address);
          return isMeant && PORTS[intent.port].includes(port) ? wanted : earlier;
        });

        const result = await edit({ action, ...owner, ...intent });
        expect(result.verdict).toBe(wanted);
        expect(await verdicts()).toEqual(expected);
        expect(await edit({ action, ...owner, ...intent })).toMatchObject({ already: true });
        if (!result.already) await undo(result);
        expect(firewall.firewallRules).toEqual(before);
      },
    ),
    { numRuns: 12 },
  );
});
