import { describe, expect, test } from 'vitest';
import { judgeGuest, judgeHost } from '../../../src/cluster/firewall/evaluate.ts';
import { firewallConfig } from '../../support/firewall-files.ts';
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
  guests: Record<string, { type: string; net0: string }>;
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
});
