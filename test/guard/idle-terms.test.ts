import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startBench } from '../cli/setup/bench.ts';
import { type Env, envFor, scratchFolder, startLab, tokenEnv } from '../support/lab.ts';

/** web-a and db-a are tagged prod. db-a and dns-a are in the pool prod, and lab is empty. */
async function estate(env: Env = {}, acl?: Record<string, string[]>) {
  const lab = await startLab();
  lab.sim.pools.add('prod');
  for (const vmid of [130, 210]) lab.sim.guest(vmid).pool = 'prod';
  return { ...lab, ...(await lab.connect({ env: { ...env, ...(acl && tokenEnv(lab.sim, acl)) } })) };
}

function configFile(text: string) {
  const file = join(scratchFolder(), 'config.toml');
  writeFileSync(file, text, { mode: 0o600 });
  return file;
}

const stop = (vmid, more = {}) => ['pve_power', { vmid, action: 'stop', ...more }] as const;
const ids = ({ items }) => items.map(({ vmid }) => vmid);
const NO_POOLS = { '/vms': ['PVEVMAdmin'] };

describe('the case of a value', () => {
  test.each([{ PVE_PROTECT: 'pool:Prod' }, { PVE_SCOPE: '!pool:PROD' }])('is forgiven in %j', async (env) => {
    const { error, ok, writes } = await estate(env);
    for (const vmid of [130, 210]) expect(await error(...stop(vmid))).toMatch(/^denied: .* is (protected|outside)/);
    expect(writes()).toEqual([]);
    expect((await ok(...stop(120))).warnings).toBeUndefined();
  });

  test('is forgiven in the pool that a scope puts new guests in', async () => {
    const { ok, sim } = await estate({ PVE_SCOPE: 'pool:Lab' });
    const { vmid } = await ok('pve_clone', { vmid: 9000, name: 'web-b' });
    expect(sim.guest(vmid).pool).toBe('lab');
  });

  test('counts where both pools exist, and a third spelling refuses', async () => {
    const { ok, sim, connect } = await estate({ PVE_PROTECT: 'pool:Prod' });
    sim.pools.add('Prod');
    expect((await ok(...stop(130))).warnings).toEqual([expect.stringContaining('though that pool exists')]);
    expect(ids(await ok('pve_list', { select: 'pool:Prod' }))).toEqual([]);
    const third = await connect({ env: { PVE_PROTECT: 'pool:PROD' } });
    expect(await third.error(...stop(210))).toMatch(/^denied: .*Did you mean Prod or prod\?/);
  });

  test('does not widen a scope whose own pool may be hidden', async () => {
    const { error } = await estate({ PVE_SCOPE: 'pool:Prod' }, { '/pool/prod': ['Administrator'] });
    expect(await error(...stop(130))).toMatch(/^denied: .*cannot be established/);
  });

  test.each([
    ['type:VM state:Running', [120, 130]],
    ['pool:PROD', [130, 210]],
    ['tag:prod !pool:Prod', [120]],
    ['ha:None type:Container backup_job:NONE', [210]],
  ])('is forgiven in the selector %s', async (select, expected) => {
    expect(ids(await (await estate()).ok('pve_list', { select }))).toEqual(expected);
  });
});

describe.each([true, false])('with dry_run %s', (dry_run) => {
  test.each([
    [{ PVE_PROTECT: 'tag:prdo' }, 'in PVE_PROTECT, tag:prdo matches no guest. Did you mean prod?'],
    [{ PVE_PROTECT: 'vmid:130; pool:prods' }, 'pool:prods matches no guest. Did you mean prod?'],
    [{ PVE_SCOPE: 'tag:prod !name:db_a' }, 'in PVE_SCOPE, !name:db_a matches no guest. Did you mean db-a?'],
  ])('the near miss in %j refuses a change', async (env, words) => {
    const { error, writes } = await estate(env);
    expect(await error(...stop(120, { dry_run }))).toMatch(/^denied: .*must correct or remove it/);
    expect(await error('pve_clone', { vmid: 9000, dry_run })).toContain(words);
    expect(writes()).toEqual([]);
  });

  test.each(['tag:critical', 'name:web-c', 'pool:lab', 'vmid:121'])('the idle protection %s is named', async (term) => {
    const { ok } = await estate({ PVE_PROTECT: term });
    expect((await ok(...stop(120, { dry_run }))).warnings).toEqual([
      expect.stringContaining(`${term} matches no guest`),
    ]);
  });

  test.each([
    ['!name:db_a', 'db-a'],
    ['!tag:prdo', 'prod'],
    ['!pool:prd', 'prod'],
    ['!node:ahs', 'ash'],
    ['!storage:cehp', 'ceph'],
    ['!backup_job:nigthly', 'nightly'],
  ])('the mistyped exclusion %s refuses a change', async (term, meant) => {
    const { error, sim, writes } = await estate();
    sim.backupJobs.set('nightly', { id: 'nightly', vmid: '130', storage: 'nas', schedule: '02:00' });
    const text = await error(...stop(`type:vm ${term}`, { dry_run }));
    expect(text).toMatch(/^invalid_input: the exclusion .* Correct it, or leave it out/);
    expect(text).toContain(`Did you mean ${meant}?`);
    expect(writes()).toEqual([]);
  });

  test.each(['!name:web-c', '!tag:spare', '!pool:lab', '!vmid:131', '!ha:error', '!storage:local-zfs'])(
    'the idle exclusion %s is named',
    async (term) => {
      const { ok } = await estate();
      const { warnings } = await ok(...stop(`tag:prod ${term}`, { dry_run }));
      expect(warnings).toEqual([expect.stringContaining(`${term} matches no guest`)]);
    },
  );
});

test('a list only warns of a mistyped exclusion', async () => {
  const list = await (await estate()).ok('pve_list', { select: 'tag:prod !name:db_a' });
  expect([ids(list), list.warnings]).toEqual([[120, 130], [expect.stringContaining('Did you mean db-a?')]]);
});

test('a second spelling beside the right one is no mistake', async () => {
  const { ok } = await estate({ PVE_PROTECT: 'tag:prod,prd' });
  expect(await ok(...stop(210))).toMatchObject({ status: 'done' });
});

describe('what the login cannot see', () => {
  test('may be what a protection means, so only the guests at stake are refused', async () => {
    const acl = { '/vms/120': ['PVEVMAdmin'], '/vms/210': ['PVEVMAdmin'] };
    const { ok, error } = await estate({ PVE_PROTECT: 'tag:prods' }, acl);
    expect(await error(...stop(120))).toMatch(/^denied: .*would cover guest 120/);
    expect((await ok(...stop(210))).warnings.join()).toContain('tag:prods matches no guest that can be seen');
  });

  test('leaves a guest undecided when its pool may be the excluded one', async () => {
    const { error, writes } = await estate({}, NO_POOLS);
    expect(await error(...stop('tag:prod !pool:prod'))).toMatch(/^not_found: .*no Pool.Audit on prod/);
    expect(writes()).toEqual([]);
  });
});

test("refusals name the file's setting that holds", async () => {
  const { connect } = await estate();
  const PVE_CONFIG = configFile(
    `[callers.ci]\nsubject = "ci"\nscope = "tag:prod !name:web-c"\ndeny = "destroy"\nprotect = "vmid:130"`,
  );
  const { error, ok } = await connect({ env: { PVE_CONFIG, PVE_SCOPE: 'vmid:100-999' }, caller: 'ci' });
  expect(await error(...stop(210))).toContain('outside scope="tag:prod !name:web-c" in [callers.ci].');
  expect(await error(...stop(130))).toContain('protected by protect="vmid:130" in [callers.ci],');
  expect(await error('pve_api', { method: 'DELETE', path: '/nodes/oak/qemu/120' })).toContain(
    'deny in [callers.ci] forbids',
  );
  expect((await ok(...stop(120))).warnings).toEqual(['in scope in [callers.ci], !name:web-c matches no guest.']);
});

test("doctor names the idle terms of the server's and its callers' policy", async () => {
  const { doctor, sim, env } = await startBench();
  const PVE_CONFIG = configFile('[callers.ci]\nsubject = "ci"\nscope = "!name:db_a"');
  const report = await doctor({ ...envFor(sim, env.PVE_STATE_DIR), PVE_CONFIG, PVE_PROTECT: 'tag:critical' });
  expect(report.clusters[0]?.findings.filter(({ check }) => check === 'policy')).toMatchObject([
    { status: 'warning', detail: expect.stringContaining('PVE_PROTECT, tag:critical matches no guest') },
    { status: 'failed', detail: expect.stringMatching(/\[callers.ci\].*Did you mean db-a/) },
  ]);
});
