import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { rulesSharingHosts } from '../../../src/cluster/health/ceph.ts';
import { type Lab, startLab, VERSIONS } from '../../support/lab.ts';

const REBOOT = { node: 'ash', reboot: true, timeout: 3600 };

describe.each(VERSIONS)('on Proxmox VE %i, a reboot', (version) => {
  test.each<[string, (lab: Lab) => unknown, RegExp]>([
    ['a pool needs every copy', ({ sim }) => (sim.storage('ceph').cephPool = { size: 2 }), /osd\.\d \(unsafe to stop/],
    ['the monitors would lose their majority', ({ sim }) => (sim.node('elm').cephMonitor = false), /mon\.ash/],
  ])('is refused while Ceph is healthy, but %s', async (_, plant, reason) => {
    const lab = await startLab({ version });
    plant(lab);
    expect(await lab.error('pve_drain', REBOOT)).toMatch(new RegExp(`^conflict: Ceph cannot spare ${reason.source}`));
    expect(lab.writes()).toEqual([]);
  });

  test('of a node without daemons goes ahead, whatever the pools', async () => {
    const { sim, confirmed } = await startLab({ version });
    sim.storage('ceph').cephPool = { size: 1, minSize: 1 };
    Object.assign(sim.node('ash'), { cephMonitor: false, cephOsds: [] });
    expect((await confirmed('pve_drain', REBOOT)).data).toMatchObject({ status: 'done', rebooted: true });
  });

  test('warns of a pool that may keep several copies on the node', async () => {
    const { sim, ok } = await startLab({ version });
    sim.node('ash').cephOsds.push(7);
    const warnings = async () => (await ok('pve_drain', { ...REBOOT, dry_run: true })).warnings;
    expect(await warnings()).toBeUndefined();
    sim.storage('ceph').cephPool = { failureDomain: 'osd' };
    expect(await warnings()).toEqual([expect.stringContaining('several copies of the pool ceph on ash')]);
  });
});

test('a CRUSH rule shares hosts when its first choice is among OSDs', () => {
  const rule = fc.record({
    step: fc.constantFrom('choose firstn 0', 'chooseleaf firstn -1', 'choose indep 4'),
    types: fc.array(fc.constantFrom('osd', 'host', 'rack', 'osd_group'), { minLength: 1, maxLength: 2 }),
  });
  fc.assert(
    fc.property(fc.array(rule), (rules) => {
      const texts = rules.map(({ step, types }, id) => {
        const steps = types.map((type) => `\tstep ${step} type ${type}\n`).join('');
        return `rule r-${id} {\n\tid ${id}\n\tstep set_choose_tries 100\n\tstep take default\n${steps}\tstep emit\n}\n`;
      });
      const map = `type 0 osd\nhost ash {\n\titem osd.0 weight 1\n}\n${texts.join('')}`;
      expect(rulesSharingHosts(map)).toEqual(rules.flatMap(({ types }, id) => (types[0] === 'osd' ? `r-${id}` : [])));
    }),
  );
});
