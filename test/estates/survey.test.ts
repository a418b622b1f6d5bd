// @module-tag slow
import { describe, expect, test } from 'vitest';
import type { EstateName } from '../../src/sim/index.ts';
import { startLab, tokenEnv } from '../support/lab.ts';
import { uploadEnv } from '../support/uploads.ts';
import { type Call, CHANGES, clusterChanges, reads, subjectsOf } from './calls.ts';
import { expectedRefusal } from './refusals.ts';

const BROKEN = /unexpected (error|form)|\[object |\bundefined\b|\bNaN\b/;
const LACKS_PRIVILEGE = /\b(VM|Sys|Datastore|SDN|Pool|Mapping)\.[A-Z]|that this login may see/;
const STATES_A_GAP = /^warning: .*(checking needs|lacks) [A-Z]/m;

/** The weak token manages guests, but sees no node, storage, pool or network. */
async function open(estate: EstateName, isWeak: boolean) {
  const lab = await startLab({ estate, env: uploadEnv() });
  const server = isWeak ? await lab.connect({ env: tokenEnv(lab.sim, { '/vms': ['PVEVMAdmin'] }) }) : lab;

  /** A dry run changes nothing and is refused only as expected, and what it accepts then works. */
  async function attempt([label, tool, args]: Call) {
    const [before, sent] = [lab.sim.state(), lab.writes().length];
    const expected = expectedRefusal(estate, label, lab.sim, args.vmid);
    const plan = await server.call(tool, { ...args, dry_run: true });
    expect.soft(plan.text, label).not.toMatch(BROKEN);
    expect.soft(lab.writes().slice(sent), label).toEqual([]);
    expect.soft(lab.sim.state(), label).toEqual(before);
    if (plan.failed && isWeak && LACKS_PRIVILEGE.test(plan.text)) return false;
    // A plan that says what it could not check promises nothing about that.
    if (isWeak && !plan.failed && STATES_A_GAP.test(plan.text)) return false;
    expect.soft(plan.text, label).toMatch(expected ?? /^(planned|done)\b/);
    // The console needs real sockets.
    if (plan.failed || tool === 'pve_console') return false;
    const { data, text } = await server.confirmed(tool, { ...args, timeout: 3600 });
    expect.soft(data?.status, `${label}: ${text}`).toBe('done');
    return true;
  }

  return { ...server, sim: lab.sim, writes: lab.writes, attempt };
}

describe.each([
  ['default', 'nas'],
  ['homelab', 'tank'],
  ['enterprise', 'nas'],
] as const)('on the %s estate', (estate, spareStorage) => {
  describe.each([
    ['an administrator', false],
    ['a weak token', true],
  ])('with %s', { timeout: 180_000 }, (_, isWeak) => {
    test('every read answers, or names the privilege that it lacks', async () => {
      const { sim, tools, call, writes } = await open(estate, isWeak);
      const { kind } = tools.find(({ name }) => name === 'pve_list')?.inputSchema.properties ?? {};
      for (const [label, tool, args] of reads(sim, (kind as { enum: string[] }).enum)) {
        const { failed, text, data } = await call(tool, args);
        expect.soft(text, label).not.toMatch(BROKEN);
        if (failed) expect.soft(isWeak && LACKS_PRIVILEGE.test(text), `${label}: ${text}`).toBe(true);
        if (label === 'list guests') expect.soft(data.total).toBe(sim.guests.size);
        if (label === 'status' && !isWeak)
          expect.soft(data.ceph.health).toBe(sim.storages.has('ceph') ? 'HEALTH_OK' : 'none');
        if (tool === 'pve_diagnose' && !isWeak) expect.soft(text, label).not.toMatch(/^critical/m);
      }
      expect(writes()).toEqual([]);
    });

    test('each change to each guest is refused in its plan for a true cause, or works', async () => {
      const { sim, attempt } = await open(estate, isWeak);
      const ids = subjectsOf(sim).map(({ vmid }) => vmid);
      let done = 0;
      for (const [name, change] of Object.entries(CHANGES)) {
        for (const vmid of ids) {
          const [tool, args] = change(sim.guest(vmid), spareStorage);
          if (await attempt([`${name} ${vmid}`, tool, { vmid, ...args }])) done++;
        }
      }
      expect(done).toBeGreaterThan(ids.length * (isWeak ? 3 : 7));
    });

    test('so is each download, upload, new guest and drain', async () => {
      const { sim, attempt } = await open(estate, isWeak);
      for (const call of clusterChanges(sim)) await attempt(call);
    });
  });
});
