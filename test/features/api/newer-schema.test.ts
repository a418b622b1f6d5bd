import { expect, test } from 'vitest';
import { startLab } from '../../support/lab.ts';

const object = (properties: object) => ({ additionalProperties: 0, properties });
const text = { type: 'string' };
const rule = {
  allOf: [
    object({ rule: text }),
    {
      'type-property': 'type',
      'type-property-schema': { ...text, enum: ['node-affinity', 'resource-affinity'] },
      oneOf: [
        { 'instance-type': 'node-affinity', ...object({ resources: text, nodes: text }) },
        {
          'instance-type': 'resource-affinity',
          ...object({ resources: text, affinity: { ...text, enum: ['positive', 'negative'] } }),
        },
      ],
    },
  ],
};
const MODEL = '/cluster/qemu/custom-cpu-models/{cputype}';
const model = { parameters: object({ cputype: text }) };
const schema = [
  { path: '/cluster/ha/rules', info: { POST: { parameters: rule, returns: { type: 'object', ...rule } } } },
  { path: '/cluster/ha/rules/{rule}', info: { PUT: { parameters: rule } } },
  { path: MODEL, info: { GET: model, PUT: model, DELETE: model } },
];

test('parameters that are composed with allOf and oneOf are described and checked by their variant', async () => {
  const { call, error, ok } = await startLab({ schema });
  const described = (await call('pve_api_describe', { path: '/cluster/ha/rules' })).text;
  for (const line of [
    /rule\*/,
    /type\*: one of node-/,
    /resources\*/,
    /nodes: .*Required for type node-affinity/,
    /returns: .*nodes/,
  ])
    expect(described).toMatch(line);
  const post = (params: object) => ({
    method: 'POST',
    path: '/cluster/ha/rules',
    dry_run: true,
    params: { rule: 'r', resources: 'vm:120', ...params },
  });
  await ok('pve_api', post({ type: 'node-affinity', nodes: 'oak' }));
  expect(await error('pve_api', post({ nodes: 'oak' }))).toMatch(/type is required/);
  expect(await error('pve_api', post({ type: 'resource-affinity', nodes: 'oak' }))).toMatch(
    /with type resource-affinity was not sent. "nodes" is not a parameter.*affinity is required/,
  );
  await ok('pve_api', { ...post({ nodes: 'oak' }), method: 'PUT', path: '/cluster/ha/rules/r' });
});

test('custom CPU models are read freely, and changed as an administrator', async () => {
  const { ok } = await startLab({ schema });
  expect((await ok('pve_api_describe', { path: MODEL })).endpoints).toMatchObject([
    { method: 'GET', effects: ['read'] },
    { method: 'PUT', effects: ['admin'] },
    { method: 'DELETE', effects: ['destroy', 'admin'] },
  ]);
});

test('fields that match nothing are named, with those that exist', async () => {
  const { ok } = await startLab();
  const read = (fields: string[]) => ok('pve_api', { method: 'GET', path: '/nodes', fields });
  expect((await read(['nod'])).warnings).toEqual([expect.stringMatching(/no field "nod". Its fields are .*node/)]);
  expect((await read(['node, status'])).warnings).toBeUndefined();
});
