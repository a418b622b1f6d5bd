import { expect } from 'vitest';
import { startLab } from '../../support/lab.ts';

export const ON = '[OPTIONS]\nenable: 1\n';

/** The default estate, with the filtered containers `one` (301) and `two` (302) on oak. */
export async function startTraceLab(options: Parameters<typeof startLab>[0] = {}) {
  const lab = await startLab(options);
  const { sim, ok, confirmed } = lab;
  const nic = (vmid: number, properties: string, key = 'net0') => {
    const bridge = properties.includes('bridge=') ? '' : 'bridge=vmbr0,';
    const mac = `02:00:00:00:0${key.slice(3)}:${vmid % 100}`.replace(/:(\d)$/, ':0$1');
    sim.guest(vmid).config[key] = `name=eth${key.slice(3)},${bridge}firewall=1,hwaddr=${mac},${properties},type=veth`;
  };
  const container = (vmid: number, name: string, node = 'oak') => {
    sim.addGuest({ vmid, name, node, kind: 'lxc', state: 'running' });
    nic(vmid, `ip=192.0.2.${vmid - 200}/24,gw=192.0.2.1`);
  };
  container(301, 'one');
  container(302, 'two');
  const trace = (args: object = {}) => ok('pve_trace', { from: 'one', to: 'two', port: '443', ...args });

  /** Expects a block for this reason, and that the suggested call lifts it. */
  async function expectFixable(reason: RegExp, args: object = {}) {
    const before = await trace(args);
    expect(before).toMatchObject({ verdict: 'blocked', reason: expect.stringMatching(reason) });
    const { fix } = before.steps.find(({ verdict }: { verdict: string }) => verdict === 'blocked');
    expect(fix, JSON.stringify(before)).toBeDefined();
    const { failed, text } = await confirmed(fix.tool, fix.args);
    expect(failed, text).toBe(false);
    await lab.clock.pass(30_000);
    expect(await trace(args)).toMatchObject({ verdict: 'allowed' });
    return fix;
  }
  return { ...lab, nic, container, trace, expectFixable };
}
