// @module-tag slow
import { expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv } from '../support/lab.ts';

async function ask(tool: string, args: Record<string, unknown>, arrange: (lab: Lab) => unknown = () => {}) {
  let question = '';
  const lab = await startLab({ extraGuests: 30, person: (text) => ((question = text), { action: 'decline' }) });
  for (const guest of lab.sim.guests.values()) if (guest.vmid >= 10_000) guest.state = 'running';
  arrange(lab);
  await lab.error(tool, args);
  const { question: headline } = await (await lab.connect({ person: undefined })).ok(tool, args);
  expect(question.split('\n')[0]).toBe(headline);
  expect(headline.length).toBeLessThanOrEqual(200);
  return question.split('\n');
}

const snapshots = ({ sim }: Lab) =>
  ['one', 'two'].flatMap((name) => [120, 130].map((vmid) => sim.addSnapshot(vmid, name)));

test.each<[string, Record<string, unknown>, string | RegExp, ((lab: Lab) => unknown)?]>([
  [
    'pve_destroy',
    { vmid: 'vmid:120,130,210', stop: true },
    /^delete 3 guests with all disks \(2 with NO backup\): web-a \(120\), db-a \(130\), \S+ \(210\)\.$/,
  ],
  [
    'pve_destroy',
    { vmid: 'vmid:10000-10029', stop: true },
    /^delete 30 guests .*\(30 with NO backup\): .* and \d+ more\.$/,
  ],
  [
    'pve_snapshot',
    { vmid: 'tag:prod', action: 'delete', name: 'one,two' },
    /^delete 4 snapshots of 2 guests \(1 with NO/,
    snapshots,
  ],
  [
    'pve_snapshot',
    { vmid: 'tag:prod', action: 'rollback', name: 'two' },
    /^roll back 2 guests, .*\(1 with NO/,
    snapshots,
  ],
  [
    'pve_restore',
    { vmid: 120, overwrite: true },
    /^overwrite 1 guest .*: web-a/,
    ({ sim }) => (sim.guest(120).state = 'stopped'),
  ],
  ['pve_power', { vmid: 'vmid:10000-10029', action: 'shutdown' }, /^shut down 30 guests: guest-10000/],
  ['pve_power', { vmid: 'vmid:10000-10029', action: 'reboot' }, /^reboot 30 guests: /],
  ['pve_api', { method: 'POST', path: '/nodes/ash/status', params: { command: 'shutdown' } }, /^shut down node ash/],
])('the first line of %s %j is enough', async (tool, args, gist, arrange) => {
  const [headline = ''] = await ask(tool, args, arrange);
  expect(headline.replace('The assistant asks to ', '')).toMatch(gist);
});

test('backups that are hidden are not counted as none', async () => {
  const { sim, connect } = await startLab();
  const { ok } = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'], '/vms': ['PVEVMAdmin'] }) });
  expect((await ok('pve_destroy', { vmid: 'tag:prod', stop: true })).question).toContain(
    '(2 with no backup that can be seen)',
  );
});

test("the plan's warnings follow the first line, and a new one is a new question", async () => {
  const warnOfPool = ({ sim }: Lab) => {
    sim.cephChecks.POOL_NO_REDUNDANCY = { severity: 'HEALTH_WARN', message: '1 pool(s) have no replicas configured' };
  };
  const args = { node: 'ash', reboot: true };
  const lab = await startLab();
  const { confirm } = await lab.ok('pve_drain', args);
  warnOfPool(lab);
  expect(await lab.ok('pve_drain', { ...args, confirm })).toMatchObject({ status: 'needs_confirmation' });

  let question = '';
  const { error } = await lab.connect({ person: (text) => ((question = text), { action: 'decline' }) });
  await error('pve_drain', args);
  expect(question).toMatch(/^The assistant asks to reboot node ash, after moving 1 guest.*\nWarning: .*no replicas/);
});

test.each(['legacy', 'modern'] as const)('the form preselects no (%s)', async (era) => {
  const { client, error } = await startLab({ era, person: () => ({ action: 'decline' }) });
  const forms: unknown[] = [];
  client.setRequestHandler('elicitation/create', ({ params }) => (forms.push(params), { action: 'decline' }));
  await error('pve_destroy', { vmid: 120, stop: true });
  expect(forms).toMatchObject([{ requestedSchema: { properties: { confirm: { default: false } } } }]);
});
