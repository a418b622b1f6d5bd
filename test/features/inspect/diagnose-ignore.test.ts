import { expect, test } from 'vitest';
import type { Diagnosis } from '../../../src/features/inspect/diagnose/diagnose.ts';
import type { Simulator } from '../../../src/sim/index.ts';
import { offerUpdate } from '../../../src/sim/model/packages.ts';
import { startLab } from '../../support/lab.ts';

async function diagnose(PVE_IGNORE: string, plant: (sim: Simulator) => unknown = () => {}, args = {}) {
  const lab = await startLab({ env: { PVE_IGNORE } });
  plant(lab.sim);
  const { data, text } = await lab.call('pve_diagnose', args);
  const result: Diagnosis & { warnings?: string[] } = data;
  const of = (check: string) => result.findings.filter((finding) => finding.check === check);
  return { lab, result, text, of, warnings: result.warnings?.join('\n') ?? '' };
}

test('a check is counted and not shown', async () => {
  const { result, text } = await diagnose('backups');
  expect(result).toMatchObject({ findings: [], total: 0, ignored: 2, ignored_by_check: { backups: 2 } });
  expect(text).toBe('cluster: nothing else found; 2 accepted by PVE_IGNORE and not shown (backups 2)');
});

test.each(['backups=tag:db', 'backups=130', 'backups=db-a', 'backups=type:vm', 'backups=node:ash; agents'])(
  '%s takes one guest out of a finding',
  async (setting) => {
    const { result, text, warnings } = await diagnose(setting);
    expect(result.findings).toEqual([
      expect.objectContaining({
        subject: 'dns-a (210)',
        evidence: ['no backup exists; in no backup job'],
        vmids: [210],
        fix: { tool: 'pve_backup', args: { vmid: 'vmid:210' } },
      }),
    ]);
    expect([result.ignored, warnings]).toEqual([1, '']);
    expect(text).toContain('no backup from the last 8 days [backups]');
  },
);

test('it holds for one guest and for another focus', async () => {
  expect((await diagnose('backups=tag:db', undefined, { vmid: 130 })).result).toMatchObject({ total: 0, ignored: 1 });
  const pending = (sim: Simulator) => offerUpdate(sim.node('elm'), 'qemu-server', '9.2.10');
  const { result, of } = await diagnose('updates', pending, { focus: 'upgrade' });
  expect([of('updates'), result.ignored]).toEqual([[], 1]);
});

test('the list that is suggested for many guests leaves the accepted ones out', async () => {
  const { lab, of } = await diagnose('backups=vmid:130,300', (sim) => {
    for (let vmid = 300; vmid < 312; vmid++) sim.addGuest({ vmid, name: `g${vmid}`, node: 'oak', state: 'running' });
  });
  const [{ fix, vmids } = { vmids: [] }] = of('backups');
  expect(vmids).toHaveLength(12);
  const listed = await lab.call(fix?.tool ?? '', fix?.args);
  expect(listed.text.match(/^\d+/gm)?.map(Number)).toEqual(vmids);
});

test('the severity follows the guests that are left', async () => {
  const { of } = await diagnose('macs=301', (sim) => {
    const config = { net0: 'virtio=BC:24:11:00:00:01,bridge=vmbr0' };
    for (const vmid of [300, 301, 302])
      sim.addGuest({ vmid, name: `g${vmid}`, node: 'oak', state: vmid < 302 ? 'running' : 'stopped', config });
  });
  expect(of('macs')).toMatchObject([{ severity: 'warning', subject: 'g300 (300), g302 (302)', vmids: [300, 302] }]);
});

test('failed tasks lead to the log of a guest that is not accepted', async () => {
  const { of, text } = await diagnose('tasks=120', (sim) => {
    sim.addTask({ node: 'oak', type: 'qmsnapshot', id: '120', hoursAgo: 1, exitStatus: 'no room for web' });
    sim.addTask({ node: 'ash', type: 'qmsnapshot', id: '130', hoursAgo: 2, exitStatus: 'no room for db' });
  });
  expect(of('tasks')).toMatchObject([
    { subject: 'db-a (130)', fix: { args: { handle: expect.stringMatching(/:130:/) } } },
  ]);
  expect(text).not.toContain('for web');
});

test.each([
  ['backups=tag:prdo', /backups=tag:prdo in PVE_IGNORE: tag:prdo matches no guest.* Did you mean prod\?/],
  ['backups=!tag:prdo', /hides nothing, since the exclusion !tag:prdo .* Did you mean prod\?/],
  ['backups=!tag:production', /hides nothing/],
])('the mistyped %s hides nothing', async (setting, warning) => {
  const { result, of, warnings } = await diagnose(setting);
  expect([of('backups')[0]?.vmids, result.ignored]).toEqual([[130, 210], undefined]);
  expect(warnings).toMatch(warning);
});

test.each(['backups=backup_job:none', 'backups=!backup_job:any'])(
  '%s hides nothing if jobs cannot be read',
  async (setting) => {
    expect((await diagnose(setting)).result).toMatchObject({ total: 0, ignored: 2 });
    const { of, warnings } = await diagnose(setting, (sim) =>
      sim.fault({ path: /^\/cluster\/backup$/, effect: { status: 500, reason: 'broken' }, times: 99 }),
    );
    expect(of('backups')[0]?.vmids).toEqual([130, 210]);
    expect(warnings).toMatch(/in PVE_IGNORE: backup jobs unknown/);
  },
);

test('a token is accepted by its id, and a mistyped id is named', async () => {
  const plant = (sim: Simulator) => sim.addToken('root@pam!deploy', {}, { privsep: false });
  const setting = 'token_rights=admin@pve!sim, root@pam!depoly';
  const { of, warnings } = await diagnose(setting, plant, { focus: 'security' });
  expect(of('token_rights')).toMatchObject([{ subject: 'token root@pam!deploy' }]);
  expect(warnings).toContain('root@pam!depoly has no such finding. Did you mean root@pam!deploy?');
});
