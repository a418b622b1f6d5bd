import { expect } from 'vitest';
import { showAddresses } from '../../support/in-memory.ts';
import { startLab } from '../../support/lab.ts';

type Args = Record<string, unknown>;

export const rule = (action: string, fields: Record<string, string | number> = {}) => ({
  type: 'in',
  action,
  enable: 1,
  ...fields,
});
export const tcp = (action: string, dport: string, more = {}) => rule(action, { proto: 'tcp', dport, ...more });

export const CEPH = rule('ACCEPT', { macro: 'Ceph', source: '192.0.2.0/24' });

/** The cluster's firewall and that of guest 120 are on, unless `off`. `from` is the address that we seem to have. */
export async function firewallLab({
  off = false,
  from,
  ...options
}: Parameters<typeof startLab>[0] & { off?: boolean; from?: string } = {}) {
  const lab = await startLab(options);
  const { sim } = lab;
  const guest = sim.guest(120);
  guest.firewallRules.length = 0;
  sim.firewallRules.push(CEPH);
  if (!off) for (const options of [sim.firewall, guest.firewall]) options.enable = 1;
  if (from) showAddresses(sim, from, sim.node('oak').ip);
  const succeed = async (tool: string, args: Args) => {
    const { failed, text, data } = await lab.confirmed(tool, args);
    expect(failed, text).toBe(false);
    return data;
  };
  return {
    ...lab,
    guest,
    edit: (args: Args) => succeed('pve_firewall', args),
    undo: ({ change }: { change: string }) => succeed('pve_undo', { change }),
    /** The text of a call that fails before any write. */
    async refused(args: Args, tool = 'pve_firewall') {
      const before = lab.writes().length;
      const text = await lab.error(tool, args);
      expect(lab.writes().slice(before)).toEqual([]);
      return text;
    },
  };
}

/** The calls that a refusal names. */
export function callsIn(text: string): Args[] {
  return [...text.matchAll(/^pve_firewall (\{.*\})$/gm)].map(([, json = '']) => JSON.parse(json));
}
