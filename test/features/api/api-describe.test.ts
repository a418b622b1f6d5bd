// @module-tag slow
import { describe, expect, test } from 'vitest';
import { startLab, VERSIONS } from '../../support/lab.ts';
import { officialOperations, officialTree } from '../../support/official-schema.ts';
import { referenceDir } from '../../support/reference.ts';

const CONFIG = '/nodes/{node}/qemu/{vmid}/config';

test('describes an endpoint by its template or by a real path, and sends nothing to it', async () => {
  const { call, sim } = await startLab();
  const { data, text } = await call('pve_api_describe', { path: '/nodes/{node}/qemu/{vmid}/clone' });
  expect(data.endpoints).toMatchObject([{ method: 'POST', effects: ['write'] }]);
  expect(text).toMatch(/privileges: .*VM\.Clone on \/vms\/\{vmid\}/);
  expect(text).toContain('parameters can add more');
  expect(text).toContain('  newid*: integer');
  expect(text).not.toContain('  vmid*');
  const real = await call('pve_api_describe', { path: '/api2/json/nodes/pve1/qemu/100/clone?full=1', method: 'POST' });
  expect(real.text).toBe(text);
  expect(sim.requests.map(({ path }) => path)).toEqual(['/version']);
});

test('gives the effects of each method', async () => {
  const { endpoints } = await (await startLab()).ok('pve_api_describe', { path: '/nodes/{node}/qemu/{vmid}' });
  expect(endpoints.find(({ method }: { method: string }) => method === 'DELETE').effects).toContain('destroy');
});

test.each([
  [{ path: '/nodes/pve1/qemu/100/confg' }, 'Did you mean /nodes/pve1/qemu/100/config?'],
  [{ path: '/version', method: 'DELETE' }, 'Use GET'],
  [{ path: CONFIG, param: 'memroy' }, 'Did you mean memory?'],
])('corrects %j', async (args, remedy) => {
  const text = await (await startLab()).error('pve_api_describe', args);
  expect(text).toMatch(/^invalid_input/);
  expect(text).toContain(remedy);
});

describe.skipIf(!referenceDir).each(VERSIONS)('with the official schema of %i', (version) => {
  const lab = () => startLab({ version, schema: officialTree(version) });

  test('every operation fits, with all its parameters named', async () => {
    const { call } = await lab();
    const operations = officialOperations(version);
    for (const template of new Set(operations.map(({ path }) => path))) {
      const { text, data } = await call('pve_api_describe', { path: template });
      for (const { method, info } of operations.filter(({ path }) => path === template)) {
        const shown = data.endpoints.find((endpoint: { method: string }) => endpoint.method === method);
        const names = Object.keys(info.parameters?.properties ?? {}).filter((name) => !template.includes(`{${name}}`));
        expect(
          shown.parameters.map(({ name }: { name: string }) => name),
          text,
        ).toEqual(expect.arrayContaining(names));
      }
    }
  }, 30_000);

  test("a VM's config is described without a cut", async () => {
    const { data, text } = await (await lab()).call('pve_api_describe', { path: CONFIG, method: 'PUT' });
    expect(data.endpoints[0].parameters.length).toBeGreaterThan(80);
    expect(data.warnings).toBeUndefined();
    expect(text).toMatch(/^ {2}cores: integer at least 1; default 1\. \w/m);
  });

  test.each(['net0', 'net[n]', 'net'])('param %s gives the keys of the property string, once', async (param) => {
    const { data, text } = await (await lab()).call('pve_api_describe', { path: CONFIG, param });
    expect(data.endpoints).toHaveLength(1);
    expect(text).toMatch(/^ {4}tag: integer from 1 to 4094/m);
    expect(text).toMatch(/^ {4}virtio: stands for model=virtio with macaddr/m);
  });

  test('names result fields, and what only root or a ticket may do', async () => {
    const { call } = await lab();
    const text = async (path: string) => (await call('pve_api_describe', { path })).text;
    expect(await text('/cluster/resources')).toMatch(/returns: array of object with .*maxmem/);
    expect(await text('/nodes/{node}/disks/wipedisk')).toContain('Only root@pam');
    expect(await text('/access/password')).toContain('API tokens are refused');
  });
});
