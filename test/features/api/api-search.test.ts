// @module-tag slow
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import requests from '../../data/search-requests.json' with { type: 'json' };
import { startLab } from '../../support/lab.ts';
import { officialOperations, officialTree } from '../../support/official-schema.ts';
import { referenceDir } from '../../support/reference.ts';

const nameOf = ({ method, path }: { method: string; path: string }) => `${method} ${path}`;

test('finds an endpoint by other words than its own, with writes off', async () => {
  const { call, writes } = await startLab({ env: { PVE_ALLOW_WRITES: 'false' } });
  const { data, text } = await call('pve_api_search', { query: 'duplicate a virtual machine', limit: 2 });
  expect(data.items).toHaveLength(2);
  expect(data.items[0]).toEqual({
    method: 'POST',
    path: '/nodes/{node}/qemu/{vmid}/clone',
    summary: expect.any(String),
  });
  expect(text).toContain('POST\t/nodes/{node}/qemu/{vmid}/clone');
  expect(writes()).toEqual([]);
});

test.each(['xyzzyplugh', 'the', '*(['])('says that nothing matches %j', async (query) => {
  const { data, text } = await (await startLab()).call('pve_api_search', { query });
  expect(data.items).toEqual([]);
  expect(text).toContain('no endpoint matches');
});

test('one download serves simultaneous calls, and the next process', async () => {
  const { ok, sim, connect } = await startLab();
  await Promise.all(['start', 'stop', 'clone'].map((query) => ok('pve_api_search', { query })));
  await (await connect()).ok('pve_api_search', { query: 'start' });
  expect(sim.schemaDownloads).toBe(1);
});

test('the next process searches the cached index alone, and builds a damaged one anew', async () => {
  const { ok, sim, connect, stateDir } = await startLab();
  const query = { query: 'duplicate a virtual machine' };
  const found = await ok('pve_api_search', query);
  const folder = join(stateDir, 'schema');
  const fileOf = (kind: string) => join(folder, readdirSync(folder).find((name) => name.includes(kind)) ?? 'none');
  rmSync(fileOf('endpoints'));
  expect(await (await connect()).ok('pve_api_search', query)).toEqual(found);
  expect(sim.schemaDownloads).toBe(1);

  const file = fileOf('search');
  writeFileSync(file, readFileSync(file, 'utf8').replaceAll('/clone', '/clown'));
  expect(await (await connect()).ok('pve_api_search', query)).toEqual(found);
  expect(sim.schemaDownloads).toBe(2);
});

test('says why when the node serves no schema, and does not keep asking', async () => {
  const { error, sim } = await startLab({ schema: false });
  expect(await error('pve_api_search', { query: 'start' })).toMatch(/schema could not be read.*pve-docs/);
  await error('pve_api_search', { query: 'start' });
  expect(sim.schemaDownloads).toBe(1);
});

describe.skipIf(!referenceDir)('with the official schema', () => {
  test('the labels name real endpoints', () => {
    const real = new Set(officialOperations(9).map(nameOf));
    const labels = [...requests.tuning, ...requests.heldOut].flatMap(({ right }) => right);
    expect(labels.filter((label) => !real.has(label))).toEqual([]);
  });

  // Only counts are shown, so that a failure does not give the held-out requests away.
  test('the right endpoint is in the top 5 for 90% of the requests', async ({ annotate }) => {
    const { ok } = await startLab({ schema: officialTree(9) });
    let found = 0;
    for (const half of ['tuning', 'heldOut'] as const) {
      const ranks: number[] = [];
      for (const { query, right } of requests[half]) {
        const { items } = await ok('pve_api_search', { query, limit: 5 });
        ranks.push(items.map(nameOf).findIndex((name: string) => right.includes(name)));
      }
      const [first, top] = [ranks.filter((rank) => rank === 0).length, ranks.filter((rank) => rank >= 0).length];
      await annotate(`${half}: ${top} of ${ranks.length} in the top 5, ${first} first`);
      found += top;
    }
    expect(found).toBeGreaterThanOrEqual(90);
  });

  test.each([
    ['list users', 'GET /access/users'],
    ['add a user', 'POST /access/users'],
    ['remove a user', 'DELETE /access/users/{userid}'],
    ['show subscriptoin', 'GET /nodes/{node}/subscription'],
    ['/nodes/{node}/disks/smart', 'GET /nodes/{node}/disks/smart'],
  ])('%j gives %s first', async (query, first) => {
    const { items } = await (await startLab({ schema: officialTree(9) })).ok('pve_api_search', { query });
    expect(nameOf(items[0])).toBe(first);
  });

  test('a list that does not fit says so', async () => {
    const { ok } = await startLab({ schema: officialTree(9) });
    expect((await ok('pve_api_search', { query: 'node', limit: 1000 })).warnings).toEqual([
      expect.stringContaining('only the best'),
    ]);
  });
});
