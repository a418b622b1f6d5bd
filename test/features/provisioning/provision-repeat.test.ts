// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { allStored } from '../../support/state-files.ts';

const TOOL = 'pve_provision';
const ONE = { from: 'tpl-deb', name: 'app', timeout: 3600 };
const PAIR = { ...ONE, count: 2, ip: '192.0.2.50/24', node: 'oak,elm', run: 'echo once' };
const REFUSED = { status: 500, reason: 'planted fault' };

const failStartOf = ({ sim }: Lab, vmid: number) =>
  sim.fault({ method: 'POST', path: new RegExp(`/${vmid}/status/start$`), effect: REFUSED });
const scriptsIn = ({ sim }: Lab, vmid: number) =>
  sim.guest(vmid).executed.filter(({ argv }) => argv.join(' ').includes('echo once'));

/** A call whose second guest fails. */
async function partly(args: object = PAIR, options = {}) {
  const lab = await startLab(options);
  failStartOf(lab, 101);
  const first = await lab.ok(TOOL, { ...args });
  expect(first.status).toBe('partial');
  return { lab, first, sent: lab.writes().length };
}

describe('repeating a partial call', () => {
  test.each(VERSIONS)(
    'makes only the missing guest, and undo removes only that (%i)',
    { tags: 'slow' },
    async (version) => {
      const { lab, first, sent } = await partly(PAIR, { version });
      const before = lab.sim.state();
      const { data, text } = await (await lab.connect()).call(TOOL, PAIR);
      expect(data.status).toBe('done');
      expect(data.results).toEqual([
        expect.objectContaining({ vmid: 101, name: 'app-2', node: 'elm', verified: true, stdout: 'once\n' }),
        {
          vmid: 100,
          name: 'app-1',
          node: 'oak',
          type: 'vm',
          state: 'running',
          status: 'done',
          already: true,
          made_by: first.change,
          addresses: ['192.0.2.50'],
        },
      ]);
      expect(text).toMatch(new RegExp(`app-1 .*already made by change ${first.change}`));
      expect(lab.sim.guest(101).config.ipconfig0).toBe('ip=192.0.2.51/24');
      expect(
        lab
          .writes()
          .slice(sent)
          .filter(({ path }) => path.includes('/100/')),
      ).toEqual([]);
      expect(scriptsIn(lab, 100)).toHaveLength(1);
      await lab.confirmed('pve_undo', { change: data.change });
      expect(lab.sim.state()).toEqual(before);
    },
  );

  test('works for containers, and spreads the missing one away from the others', { tags: 'slow' }, async () => {
    const args = { ...ONE, from: 'tpl-ct', count: 2 };
    const { lab } = await partly(args);
    expect((await lab.ok(TOOL, args)).results).toMatchObject([{ name: 'app-2' }, { name: 'app-1', already: true }]);
    expect(lab.sim.guest(101).node).not.toBe(lab.sim.guest(100).node);
  });

  test('works again after another failure, and is a conflict once nothing is missing', { tags: 'slow' }, async () => {
    const { lab } = await partly();
    failStartOf(lab, 101);
    expect(await lab.ok(TOOL, PAIR)).toMatchObject({ status: 'partial', counts: { failed: 1 } });
    expect(await lab.ok(TOOL, PAIR)).toMatchObject({ status: 'done' });
    expect(await lab.error(TOOL, PAIR)).toMatch(/^conflict: .*none is missing/);
    expect([scriptsIn(lab, 100).length, scriptsIn(lab, 101).length]).toEqual([1, 1]);
  });

  test('tells of an earlier guest that is stopped, or whose script failed', { tags: 'slow' }, async () => {
    const args = { ...PAIR, run: 'exit 3' };
    const { lab } = await partly(args);
    await lab.ok('pve_power', { vmid: '100', action: 'stop' });
    const { results, warnings } = await lab.ok(TOOL, args);
    expect(results[1]).toMatchObject({ already: true, state: 'stopped', addresses: [] });
    expect(warnings.join('\n')).toMatch(/app-1 \(100\) is stopped[^]*its script did not exit 0/);
    expect(lab.sim.guest(100).state).toBe('stopped');
  });

  test('is a conflict for a successor with the same id and name', async () => {
    const { lab, sent } = await partly();
    lab.sim.removeGuest(100);
    lab.sim.addGuest({ vmid: 100, name: 'app-1', node: 'oak' });
    expect(await lab.error(TOOL, PAIR)).toMatch(/^conflict: the name app-1 is in use.*Choose another name\.$/m);
    expect(lab.writes()).toHaveLength(sent);
  });

  test('is a conflict for another login, and for a call that differs only in a secret', { tags: 'slow' }, async () => {
    const args = { ...PAIR, config: { cipassword: 'first-secret' } };
    const { lab, sent } = await partly(args);
    const other = await lab.connect({ env: tokenEnv(lab.sim, { '/': ['Administrator'] }) });
    expect(await other.error(TOOL, args)).toMatch(/^conflict: the name app-1/);
    expect(await lab.error(TOOL, { ...args, config: { cipassword: 'second' } })).toMatch(/^conflict: the name app-1/);
    expect(lab.writes()).toHaveLength(sent);
    expect(await lab.ok(TOOL, { ...args, keep_on_failure: true })).toMatchObject({ status: 'done' });
    expect(allStored(lab.stateDir)).not.toContain('first-secret');
  });

  test('is a conflict while a failed guest is kept, and the remedy works', async () => {
    const args = { ...PAIR, keep_on_failure: true };
    const { lab } = await partly(args);
    expect(await lab.error(TOOL, args)).toMatch(/^conflict: .*guest 101 .*was kept\. Delete it with pve_destroy/);
    await lab.confirmed('pve_destroy', { vmid: '101' });
    expect(await lab.ok(TOOL, args)).toMatchObject({ status: 'done' });
  });
});

test.each([
  ['web-a', 120],
  ['a container', 300],
])('an address that %s has leased is a conflict', async (_, vmid) => {
  const { error, sim, writes } = await startLab();
  sim.addGuest({ vmid: 300, name: 'ct', node: 'oak', kind: 'lxc', state: 'running' });
  sim.refreshResources();
  expect(await error(TOOL, { ...ONE, ip: `${sim.guest(vmid).lease}/24` })).toMatch(
    new RegExp(`^conflict: .*in use by .*\\(${vmid}\\), which reports it`),
  );
  expect(writes()).toEqual([]);
});

describe('reachability', () => {
  test.each([
    [{ ip: '192.0.2.50/24', gateway: '192.0.2.1', vlan: 999 }, 'not_checked', /reachability was not checked/],
    [{ from: 'tpl-ct', ip: '192.0.2.50/24' }, 'not_checked', /reachability was not checked/],
    [{ ip: 'dhcp' }, 'dhcp_lease', /got a DHCP lease/],
    [{ from: 'tpl-ct', ip: 'dhcp' }, 'dhcp_lease', /got a DHCP lease/],
  ])('with %j is %s', async (args, reachability, words) => {
    const { data, text } = await (await startLab()).call(TOOL, { ...ONE, ...args });
    expect(data.results).toMatchObject([{ reachability }]);
    expect(text).toMatch(words);
  });

  test('is not checked where the address may have been set inside the guest', async () => {
    const { ok, sim } = await startLab();
    sim.addGuest({ vmid: 9002, name: 'tpl-bare', node: 'oak', template: true });
    expect((await ok(TOOL, { ...ONE, from: 'tpl-bare' })).results).toMatchObject([{ reachability: 'not_checked' }]);
  });

  test('a NIC without its lease is unverified, although another has its static address', async () => {
    const { ok } = await startLab();
    const config = { net1: 'virtio,bridge=vmbr0,link_down=1', ipconfig1: 'ip=dhcp' };
    expect((await ok(TOOL, { ...ONE, ip: '192.0.2.50/24', config })).results).toMatchObject([
      { verified: false, unverified: expect.stringMatching(/no address on net1/), reachability: 'not_checked' },
    ]);
  });
});

describe('a failed guest is not removed', () => {
  test.each<[string, Parameters<Lab['sim']['fault']>[0]]>([
    ['a read fails oddly', { path: /get-osinfo$/, effect: REFUSED }],
    ['its start is lost', { path: /status\/start$/, effect: 'drop-request' }],
  ])('when %s', async (_, fault) => {
    const { error, sim, writes } = await startLab();
    sim.fault(fault);
    expect(await error(TOOL, ONE)).toMatch(/is left on oak, \w+, since this error does not show/);
    expect(sim.guests.has(100)).toBe(true);
    expect(writes(/stop$|100$/)).toEqual([]);
  });

  test.each<[RegExp, (lab: Lab) => unknown]>([
    [/pve_agent_exec has used it/, (lab) => lab.ok('pve_agent_exec', { vmid: '100', command: ['hostname'] })],
    [/given it the disk/, ({ sim }) => Object.assign(sim.guest(100).config, { scsi1: 'local-lvm:vm-100-disk-7' })],
  ])('when %s', async (why, use) => {
    const lab = await startLab();
    let answer = { exitCode: 0, stdout: 'status: running' };
    lab.sim.guest(9000).programs['cloud-init'] = () => answer;
    const { handle } = await lab.ok(TOOL, { ...ONE, timeout: 120 });
    await use(lab);
    answer = { exitCode: 1, stdout: 'status: error' };
    expect(await lab.error('pve_wait', { handle, timeout: 600 })).toMatch(why);
    expect(lab.sim.guest(100).state).toBe('running');
  });
});
