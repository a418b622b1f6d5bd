import { describe, expect, test } from 'vitest';
import { judgeGuest, judgeHost } from '../../../src/cluster/firewall/evaluate.ts';
import { macsOf } from '../../../src/pve/guest-config.ts';
import { setFirewall } from '../../../src/sim/model/firewall.ts';
import { firewallConfig } from '../../support/firewall-files.ts';
import { startLab } from '../../support/lab.ts';
import { readReference, referenceDir } from '../../support/reference.ts';

interface SamplePacket {
  from: string;
  to: string;
  protocol: string;
  source: string;
  dest: string;
  sport: number;
  dport: number;
  /** Null where Proxmox compiles no rules at all. */
  verdict: string | null;
}

interface Sample {
  name: string;
  files: Record<string, string>;
  guests: Record<string, { type: 'qemu' | 'lxc'; net0: string }>;
  packets: SamplePacket[];
}

const samples: Sample[] = referenceDir ? readReference('wire/firewall-verdicts.json').cases : [];

describe.skipIf(!referenceDir)("the verdicts of Proxmox's compiler", () => {
  test.each(samples)('$name', ({ files, guests, packets }) => {
    const actionAt = (end: string, direction: 'in' | 'out', packet: SamplePacket) => {
      if (end === 'outside') return 'ACCEPT';
      const vmid = end.replace(/\D/g, '');
      const config = firewallConfig(
        { cluster: files['cluster.fw'], node: files['host.fw'], guest: files[`${vmid}.fw`] },
        { net0: guests[vmid]?.net0 ?? '' },
      );
      const sent = { ...packet, proto: packet.protocol };
      return (vmid ? judgeGuest(config, direction, sent, 'net0') : judgeHost(config, direction, sent, 'vmbr0')).action;
    };
    for (const packet of packets) {
      const sent = actionAt(packet.from, 'out', packet);
      const action = sent === 'ACCEPT' ? actionAt(packet.to, 'in', packet) : sent;
      expect(action, JSON.stringify(packet)).toBe(packet.verdict ?? 'ACCEPT');
    }
  });

  test('pve_trace gives each of them', { tags: 'slow' }, async () => {
    const { ok, sim } = await startLab();
    const oak = sim.node('oak');
    oak.ip = '192.0.2.10';
    Object.assign(oak.network.find(({ iface }) => iface === 'vmbr0') ?? {}, { address: oak.ip, cidr: `${oak.ip}/24` });
    for (const [vmid, { type }] of Object.entries(samples[0]?.guests ?? {}))
      sim.addGuest({ vmid: Number(vmid), name: `g${vmid}`, node: 'oak', kind: type, state: 'running' });
    /** Gives the end's name, and a guest the address that the packet has. */
    const prepare = (end: string, address: string) => {
      if (!/\d/.test(end)) return end === 'host' ? 'oak' : address;
      const guest = sim.guest(Number(end.replace(/\D/g, '')));
      guest.interfaces = [{ name: 'eth0', mac: macsOf(guest.config)[0], addresses: [`${address}/24`] }];
      return String(guest.vmid);
    };
    for (const { name, files, guests, packets } of samples) {
      setFirewall(sim.cluster, files['cluster.fw'] ?? '');
      setFirewall(oak, files['host.fw'] ?? '');
      for (const [vmid, { type, net0 }] of Object.entries(guests)) {
        setFirewall(sim.guest(Number(vmid)), files[`${vmid}.fw`] ?? '');
        // The sample is only about filters, while a trace also wants a way out of the subnet.
        sim.guest(Number(vmid)).config.net0 = type === 'lxc' ? `${net0},gw=10.0.0.254` : net0;
      }
      for (const packet of packets) {
        const [from, to] = [prepare(packet.from, packet.source), prepare(packet.to, packet.dest)];
        const traced = await ok('pve_trace', { from, to, port: packet.dport, proto: packet.protocol });
        const expected = (packet.verdict ?? 'ACCEPT') === 'ACCEPT' ? 'allowed' : 'blocked';
        const filters = traced.steps.filter(({ check }: { check: string }) => check === 'in' || check === 'out');
        const context = `${name}: ${JSON.stringify(packet)}: ${traced.reason}`;
        expect(traced.verdict, context).toBe(expected);
        expect(filters, context).toContainEqual(expect.objectContaining({ verdict: expected }));
      }
    }
  });
});
