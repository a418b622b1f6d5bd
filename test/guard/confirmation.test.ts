import { type ElicitResult, ProtocolError } from '@modelcontextprotocol/client';
import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv } from '../support/lab.ts';

const DESTROY = { vmid: 120, stop: true };
const YES: ElicitResult = { action: 'accept', content: { confirm: true } };

describe('without elicitation', () => {
  test('the plan says what would be lost, and confirm applies it', async () => {
    const { call, ok, sim, writes } = await startLab();
    const { data, text } = await call('pve_destroy', DESTROY);
    const at_stake = 'web-a (120) on oak has the disks scsi0 (20G on local-lvm); its last backup is 24h old';
    expect(data).toMatchObject({ status: 'needs_confirmation', plan: [{ action: 'stop web-a (120)' }, { at_stake }] });
    expect(text).toContain(`confirm "${data.confirm}"`);
    expect(writes()).toEqual([]);
    expect(await ok('pve_destroy', { ...DESTROY, confirm: data.confirm })).toMatchObject({ status: 'done' });
    expect(sim.guests.has(120)).toBe(false);
  });

  test('a missing backup and a hidden one read differently', async () => {
    const { ok, sim, connect } = await startLab();
    expect((await ok('pve_destroy', { vmid: 9100 })).plan[0].at_stake).toMatch(/it has NO backup$/);
    const limited = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'], '/vms': ['PVEVMAdmin'] }) });
    expect((await limited.ok('pve_destroy', { vmid: 9100 })).plan[0].at_stake).toMatch(
      /last backup is unknown: .*hidden/,
    );
  });

  test('a confirmation works once, in whichever process', async () => {
    const { ok, error, connect, writes } = await startLab();
    const args = { method: 'PUT', path: '/nodes/oak/qemu/120/config', params: { protection: 0 } };
    const { confirm } = await ok('pve_api', args);
    expect(await (await connect()).ok('pve_api', { ...args, confirm })).toMatchObject({ status: 'done' });
    expect(await error('pve_api', { ...args, confirm })).toMatch(/^denied: .*already been used/);
    expect(writes()).toHaveLength(1);
  });

  test('a confirmation expires', async () => {
    const { ok, error, clock, writes } = await startLab();
    const { confirm } = await ok('pve_destroy', DESTROY);
    await clock.pass(601_000);
    expect(await error('pve_destroy', { ...DESTROY, confirm })).toMatch(/^denied: .*expired/);
    expect(writes()).toEqual([]);
  });

  test('a confirmation is bound to the arguments and the login, and cannot be made up', async () => {
    const { ok, error, sim, connect, writes } = await startLab();
    const { confirm } = await ok('pve_destroy', DESTROY);
    const other = await connect({ env: tokenEnv(sim, { '/': ['Administrator'] }) });
    for (const text of [
      await error('pve_destroy', { ...DESTROY, vmid: 130, confirm }),
      await error('pve_destroy', { ...DESTROY, purge: true, confirm }),
      await other.error('pve_destroy', { ...DESTROY, confirm }),
      await error('pve_destroy', { ...DESTROY, confirm: true }),
      await error('pve_destroy', { ...DESTROY, confirm: '../swept' }),
    ]) {
      expect(text).toMatch(/^denied: that confirmation was not given for this call/);
    }
    expect(writes()).toEqual([]);
  });

  test.each([
    ['a recycled id and name', 130, true],
    ['a guest that has come to match', 131, false],
  ])('%s is not covered', async (_, vmid, replaces) => {
    const { ok, sim, writes } = await startLab();
    const args = { vmid: 'tag:db', stop: true };
    const { confirm } = await ok('pve_destroy', args);
    if (replaces) sim.removeGuest(vmid);
    sim.addGuest({ vmid, name: 'db-a', node: 'ash', storage: 'ceph', config: { tags: 'db' } });
    expect(await ok('pve_destroy', { ...args, confirm })).toMatchObject({ status: 'needs_confirmation' });
    expect(writes()).toEqual([]);
  });

  test.each([
    ['pve_power', { vmid: 'vmid:10000-10010', action: 'stop' }, 'needs_confirmation'],
    ['pve_power', { vmid: 'vmid:10000-10010', action: 'start' }, 'done'],
    ['pve_api', { method: 'POST', path: '/nodes/oak/stopall' }, 'needs_confirmation'],
    [
      'pve_api',
      { method: 'PUT', path: '/access/acl', params: { path: '/', roles: 'PVEAuditor', users: 'root@pam' } },
      'needs_confirmation',
    ],
    ['pve_api', { method: 'POST', path: '/pools', params: { poolid: 'new' } }, 'done'],
  ])('%s %j is %s', async (tool, args, status) => {
    const { ok, sim } = await startLab({ extraGuests: 11 });
    for (const guest of sim.guests.values()) if (guest.vmid >= 10_000) guest.state = 'running';
    expect(await ok(tool, args)).toMatchObject({ status });
  });

  test('PVE_CONFIRM=human refuses, and off does not ask', async () => {
    const { error, connect, sim } = await startLab({ env: { PVE_CONFIRM: 'human' } });
    expect(await error('pve_destroy', DESTROY)).toMatch(/^denied: .*cannot ask/);
    expect(sim.guest(120).state).toBe('running');
    expect(await (await connect({ env: { PVE_CONFIRM: 'off' } })).ok('pve_destroy', DESTROY)).toMatchObject({
      status: 'done',
    });
  });
});

describe.each(['legacy', 'modern'] as const)('with elicitation (%s)', (era) => {
  test.each(['auto', 'human'])('the person is asked once, in plain words (%s)', async (PVE_CONFIRM) => {
    const questions: string[] = [];
    const { ok, sim } = await startLab({
      era,
      env: { PVE_CONFIRM },
      person: (question) => (questions.push(question), YES),
    });
    expect(await ok('pve_destroy', { vmid: 'tag:prod', stop: true })).toMatchObject({ counts: { done: 2 } });
    expect(questions).toEqual([
      expect.stringMatching(
        /^The assistant asks to delete 2 guests.*\n.*web-a \(120\).*scsi0 \(20G on local-lvm\); its last backup is 24h old.*db-a \(130\).*NO backup/s,
      ),
    ]);
    expect([sim.guests.has(120), sim.guests.has(130)]).toEqual([false, false]);
  });

  test.each<ElicitResult>([
    { action: 'decline' },
    { action: 'cancel' },
    { action: 'accept', content: { confirm: false } },
  ])('%j changes nothing, whatever confirm says', async (answer) => {
    const { error, connect, writes } = await startLab({ era, person: () => answer });
    const { confirm } = await (await connect({ person: undefined })).ok('pve_destroy', DESTROY);
    expect(await error('pve_destroy', { ...DESTROY, confirm })).toMatch(/^denied: the person did not confirm/);
    expect(writes()).toEqual([]);
  });

  test('a guest replaced while the person reads is left alone', async () => {
    let asked = 0;
    const lab = await startLab({
      era,
      person: () => {
        if (++asked > 1) return { action: 'decline' };
        lab.sim.removeGuest(120);
        lab.sim.addGuest({ vmid: 120, name: 'web-a', node: 'oak', state: 'running' });
        return YES;
      },
    });
    expect(await lab.error('pve_destroy', DESTROY)).toMatch(/^denied: the person did not confirm/);
    expect([asked, lab.writes()]).toEqual([2, []]);
  });

  test('PVE_CONFIRM=repeat does not ask the person', async () => {
    const { ok } = await startLab({ era, env: { PVE_CONFIRM: 'repeat' }, person: () => ({ action: 'decline' }) });
    expect(await ok('pve_destroy', DESTROY)).toMatchObject({ status: 'needs_confirmation' });
  });
});

test.each([
  ['auto', -32601, /^needs_confirmation:/],
  ['human', -32601, /^denied: .*cannot ask/],
  ['auto', -32603, /^denied: the person did not confirm/],
])('under %s, a client that answers the question with %i', async (PVE_CONFIRM, code, outcome) => {
  const { call, writes } = await startLab({
    env: { PVE_CONFIRM },
    person: () => Promise.reject(new ProtocolError(code, 'no')),
  });
  expect((await call('pve_destroy', DESTROY)).text).toMatch(outcome);
  expect(writes()).toEqual([]);
});

test('an answer with no question behind it, or with a token for the model, is worth nothing', async () => {
  const { client, clock, connect, writes } = await startLab({ era: 'modern', person: () => ({ action: 'decline' }) });
  const { confirm } = await (await connect({ person: undefined })).ok('pve_destroy', DESTROY);
  for (const requestState of [undefined, confirm]) {
    const params = { name: 'pve_destroy', arguments: DESTROY, inputResponses: { confirm: YES }, requestState };
    expect(await clock.during(client.callTool(params))).toMatchObject({ isError: true });
  }
  expect(writes()).toEqual([]);
});

describe('the question does not hide what is lost', () => {
  async function questionFor(tool: string, args: Record<string, unknown>) {
    let asked = '';
    const { error, sim } = await startLab({
      extraGuests: 9,
      person: (question) => ((asked = question), { action: 'decline' }),
    });
    sim.guest(10_008).config.unused0 = 'local-lvm:vm-10008-disk-5';
    await error(tool, args);
    return asked;
  }

  test('among many harmless steps', async () => {
    const set = { onboot: 1, description: 'a', startup: 'order=1', cpulimit: 1, cpuunits: 50 };
    expect(await questionFor('pve_configure', { vmid: 'vmid:10000-10008', set, unset: ['unused0'] })).toMatch(
      /\n- delete the detached disk unused0 of guest-10008.*\n.*NO backup/,
    );
  });

  test('when the backup that goes is the newest', async () => {
    const path = '/nodes/oak/storage/nas/content/backup/vzdump-qemu-120-2026_05_31-12_00_00.vma.zst';
    expect(await questionFor('pve_api', { method: 'DELETE', path })).toContain(
      'this is the NEWEST backup of web-a (120)',
    );
  });

  test('at the end of a long value', async () => {
    const params = { path: '/', users: 'root@pam', roles: `${'PVEAuditor,'.repeat(20)}Administrator` };
    expect(await questionFor('pve_api', { method: 'PUT', path: '/access/acl', params })).toContain('Administrator');
  });
});
