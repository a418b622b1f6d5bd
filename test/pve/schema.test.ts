import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { Context } from '../../src/cluster/context.ts';
import { checkRequest } from '../../src/cluster/schema/check.ts';
import { Failure } from '../../src/core/errors.ts';
import { StateFolder } from '../../src/core/state-folder.ts';
import type { ApiRequest, Method, Params } from '../../src/pve/request.ts';
import type { Field, Schema } from '../../src/pve/schema/model.ts';
import { parseApidoc } from '../../src/pve/schema/parse.ts';
import { routeOf } from '../../src/pve/schema/route.ts';
import { validate } from '../../src/pve/schema/validate.ts';
import { scratchFolder, VERSIONS } from '../support/lab.ts';
import { officialOperations, officialTree, schemaViolations } from '../support/official-schema.ts';
import { referenceDir } from '../support/reference.ts';
import '../support/seed.ts';

const apidoc = (tree: unknown) => `const apiSchema = ${JSON.stringify(tree)}\n;\nExt.onReady(() => [apiSchema]);`;
const takes = (properties: object, additionalProperties = 0) => ({ parameters: { properties, additionalProperties } });
const optional = (type: string, more = {}) => ({ type, optional: 1, ...more });
const guest = { node: { type: 'string' }, vmid: { type: 'integer', minimum: 100 } };

const TREE = [
  {
    path: '/nodes/{node}/qemu/{vmid}/config',
    info: {
      GET: takes(guest),
      PUT: takes({
        ...guest,
        onboot: optional('boolean'),
        cores: optional('integer', { minimum: '1', maximum: 8 }),
        cpulimit: optional('number'),
        bios: optional('string', { enum: ['seabios', 'ovmf'] }),
        cipassword: optional('string', { minLength: 5, pattern: '(?^i:(a+)+$)' }),
        delete: optional('string', { format: 'pve-configid-list' }),
        force: optional('boolean', { requires: 'delete' }),
        ids: optional('array', { items: { type: 'integer' } }),
        features: optional('string', { format: { nesting: optional('boolean') } }),
        'net[n]': optional('string', { format: { model: { default_key: 1 }, bridge: {}, virtio: { alias: 'mac' } } }),
      }),
    },
    children: [{ path: '/nodes/{node}/storage/{storage}/content/{volume}', info: { DELETE: takes({}) } }],
  },
  { path: '/pools', info: { POST: takes({ poolid: { type: 'string' } }), GET: takes({}, 1) } },
  { path: '/pools/{poolid}', info: { DELETE: takes({}) } },
];
const CONFIG = '/nodes/pve1/qemu/100/config';

function refusal(work: () => unknown) {
  try {
    work();
  } catch (error) {
    if (error instanceof Failure) return String(error);
    throw error;
  }
  return 'accepted';
}

const verdict = (schema: Schema, method: Method, path: string, params?: Params) =>
  refusal(() => validate(schema, { method, path, params }));

describe('the parser', () => {
  test('reads both declarations, and runs nothing', () => {
    const old = `var pveapi = ${JSON.stringify(TREE)};\nthrow new Error("ran");`;
    expect(parseApidoc(old)).toEqual(parseApidoc(apidoc(TREE)));
    expect(parseApidoc(old)).toHaveLength(6);
    expect(refusal(() => parseApidoc('const apiSchema = [process.exit(1)];'))).toContain('not JSON');
    expect(refusal(() => parseApidoc('<html>Sign in</html>'))).toContain('declares no API schema');
  });

  test('is not misled by brackets, quotes and backslashes in a description', () => {
    const tricky = fc.string({ unit: fc.constantFrom('[', ']', '"', '\\', ';', 'a') });
    fc.assert(
      fc.property(tricky, (description) => {
        expect(parseApidoc(apidoc([{ path: '/a', info: { GET: { description } } }]))).toMatchObject([{ description }]);
      }),
    );
  });

  test('refuses a file cut anywhere in the schema', () => {
    const whole = apidoc(TREE);
    fc.assert(
      fc.property(fc.nat(whole.indexOf('\n;') - 1), (length) => {
        expect(refusal(() => parseApidoc(whole.slice(0, length)))).toMatch(/cut short|declares no/);
      }),
    );
  });

  test('makes a usable schema of any JSON in a parameter', () => {
    const word = fc.constantFrom('type', 'format', 'enum', 'items', 'minimum', 'optional', 'requires', 'properties');
    const spec = fc.dictionary(word, fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom('array', 'integer')));
    fc.assert(
      fc.property(spec, fc.jsonValue({ maxDepth: 3 }), fc.string(), (p, junk, value) => {
        const PUT = { ...takes({ p }), returns: junk, permissions: { check: junk }, description: junk };
        const schema = parseApidoc(apidoc([junk, { path: '/a', info: { PUT }, children: junk }]));
        expect(verdict(schema, 'PUT', '/a', { p: value })).toMatch(/^(accepted|invalid_input)/);
      }),
    );
  });

  test('survives deep nesting', () => {
    const nested = `[${'{"children":['.repeat(50_000)}${']}'.repeat(50_000)}]`;
    expect(refusal(() => parseApidoc(`const apiSchema = ${nested}`))).toMatch(/^failed/);
    const items = `${'{"items":'.repeat(20_000)}{}${'}'.repeat(20_000)}`;
    expect(parseApidoc(`const apiSchema = [{"path":"/a","info":{"GET":{"returns":${items}}}}]`)).toHaveLength(1);
  });
});

describe('the check', () => {
  const schema = parseApidoc(apidoc(TREE));

  test.each<[Params, string]>([
    [{ coers: 2 }, 'Did you mean cores?'],
    [{ nett3: 'x' }, 'Did you mean net3?'],
    [{ net: 'x' }, 'Did you mean net0?'],
    [{ net01: 'x' }, 'is not a parameter'],
    [{ constructor: 1 }, 'is not a parameter'],
    [{ cores: 'two' }, 'cores must be an integer'],
    [{ cores: 0 }, 'cores must be from 1 to 8'],
    [{ cores: ['1'] }, 'one value, not a list'],
    [{ cpulimit: '' }, 'cpulimit must be a number'],
    [{ onboot: 'maybe' }, 'onboot must be 1 or 0'],
    [{ bios: 'OVMF' }, 'one of seabios, ovmf. Did you mean ovmf?'],
    [{ ids: ['1', 'x'] }, 'ids has an item that must be an integer'],
    [{ force: 1 }, 'force also needs delete'],
    [{ net0: 'virtio,brigde=vmbr0' }, 'unknown key "brigde". Did you mean bridge?'],
    [{ features: 'nesting' }, 'only key=value pairs. Its keys: nesting.'],
    [{ vmid: 101 }, 'vmid is already in the path'],
  ])('refuses %j', (params, why) => {
    expect(verdict(schema, 'PUT', CONFIG, params)).toContain(why);
  });

  test.each<[Method, string, string]>([
    ['GET', '/node/pve1/vm/100/conifg', `Did you mean ${CONFIG}?`],
    ['GET', `/api2/json${CONFIG}`, `Did you mean ${CONFIG}?`],
    ['GET', '/qemu/100/config', 'Did you mean /nodes/{node}/qemu/100/config?'],
    ['DELETE', '/nodes/a/storage/b/contents/b:iso/c.iso', 'Did you mean /nodes/a/storage/b/content/b:iso/c.iso?'],
    ['GET', '/unheard-of', '"/unheard-of". pve_api_search'],
    ['GET', '/nodes/pve1/qemu/web/config', 'vmid in the path must be an integer'],
    ['GET', '/nodes/{node}/qemu/100/config', 'Put a value in place of {node}'],
    ['POST', CONFIG, 'does not take POST. Use GET, PUT.'],
    ['DELETE', '/pools', 'or DELETE /pools/{poolid}'],
    ['POST', '/pools', 'poolid is required'],
    ['DELETE', '/nodes/a/storage/b/content/b%3Aiso%2Fc.iso', 'accepted'],
  ])('%s %s: %s', (method, path, why) => {
    expect(verdict(schema, method, path)).toContain(why);
  });

  test('names every problem at once, and repeats no value', () => {
    const text = verdict(schema, 'PUT', CONFIG, { cipassword: 'zq9', cipasword: 'zq9', cores: 'zq9' });
    expect(text).toMatch(/at least 5 characters.*Did you mean cipassword.*cores must/);
    expect(text).not.toContain('zq9');
  });

  test('repairs what is certain, and leaves the rest', () => {
    const kept = { net12: 'virtio=AA,bridge=b', cipassword: `${'a'.repeat(50)}!`, ids: '7', cpulimit: '0.5' };
    const params = { ...kept, onboot: 'Yes', force: false, delete: ['a', 'b'], bios: undefined };
    expect(validate(schema, { method: 'PUT', path: CONFIG, params }).params).toStrictEqual({
      ...kept,
      onboot: 1,
      force: 0,
      delete: 'a,b',
    });
    expect(verdict(schema, 'GET', '/pools', { anything: 1 })).toBe('accepted');
  });
});

describe('the cache', () => {
  const request: ApiRequest = { method: 'PUT', path: CONFIG, params: { onboot: 'on' } };

  /** A server process, whose cluster and clock the test controls. */
  function server(folder = scratchFolder()) {
    const world = { now: 0, version: '9.0.1', file: apidoc(TREE), down: false, asked: 0, downloads: 0 };
    const warnings: string[] = [];
    const context = {
      state: new StateFolder(folder),
      clock: { now: () => world.now },
      warn: (text: string) => warnings.push(text),
      api: {
        async get() {
          world.asked++;
          if (world.down) throw new Failure('unreachable', 'no answer.');
          return { version: world.version };
        },
        async schemaFile() {
          world.downloads++;
          return world.file;
        },
      },
    } as unknown as Context;
    const checked = async () => (await checkRequest(context, request)).params?.onboot === 1;
    return { world, warnings, folder, checked };
  }

  test('notices an upgrade within five minutes, and downloads only then', async () => {
    const { world, checked } = server();
    await checked();
    await checked();
    world.now += 300_000;
    await checked();
    expect(world).toMatchObject({ asked: 2, downloads: 1 });
    Object.assign(world, { now: 600_000, version: '9.1.0', file: apidoc(TREE.slice(1)) });
    await expect(checked()).rejects.toThrow('has no path');
  });

  test.each([{ file: 'const apiSchema = [{' }, { down: true }])(
    'warns, and rests a minute, after %j',
    async (fault) => {
      const { world, warnings, checked } = server();
      Object.assign(world, fault);
      expect([await checked(), await checked()]).toEqual([false, false]);
      expect(warnings[1]).toMatch(/could not be checked.*(cut short|no answer)/);
      expect(world.asked).toBe(1);
      Object.assign(world, { now: 60_000, file: apidoc(TREE), down: false });
      expect(await checked()).toBe(true);
    },
  );

  test('keeps the schema it has while the version cannot be read', async () => {
    const { world, checked } = server();
    await checked();
    Object.assign(world, { now: 300_000, down: true });
    expect(await checked()).toBe(true);
  });

  test('replaces a damaged file', async () => {
    const { folder, checked } = server();
    await checked();
    const file = join(folder, 'schema', readdirSync(join(folder, 'schema')).join());
    const sound = readFileSync(file, 'utf8');
    for (const damaged of ['', sound.slice(0, -30), sound.replace('onboot', 'onbood')]) {
      writeFileSync(file, damaged);
      expect(await server(folder).checked()).toBe(true);
      expect(readFileSync(file, 'utf8')).toBe(sound);
    }
  });

  test('works without a writable folder', async () => {
    const file = join(scratchFolder(), 'file');
    writeFileSync(file, '');
    const { warnings, checked } = server(file);
    expect(await checked()).toBe(true);
    expect(warnings).toEqual([]);
  });

  test('stays in its folder whatever the version is called', async () => {
    const { world, folder, checked } = server();
    world.version = '../x';
    await checked();
    expect(readdirSync(folder)).toEqual(['schema']);
  });
});

describe.skipIf(!referenceDir).each(VERSIONS)('the official schema of %i', (version) => {
  function sample(field: Field = {}): string {
    if (field.items) return sample(field.items);
    if (field.keys) return `${Object.keys(field.keys)[0]}=1`;
    if (field.enum) return field.enum[0] ?? '';
    return (field.type ?? 'string') === 'string' ? 'x'.repeat(field.minLength || 2) : String(field.minimum ?? 1);
  }

  test('every operation is reachable, with its required parameters and with all of them', { tags: 'slow' }, () => {
    const schema = parseApidoc(apidoc(officialTree(version)));
    const names = (list: readonly { method: string; path: string }[]) => list.map((e) => e.method + e.path).sort();
    expect(names(schema)).toEqual(names(officialOperations(version)));
    for (const { method, path: template, parameters } of schema) {
      const path = template.replace(/\{(.+?)\}/g, (_, name) => sample(parameters[name]));
      const all = Object.entries(parameters).filter(([name]) => !template.includes(`{${name}}`));
      const paramsOf = (fields: typeof all) =>
        Object.fromEntries(fields.map(([name, field]) => [name.replace('[n]', '0'), sample(field)]));
      expect(routeOf(schema, path).template).toBe(template);
      expect(verdict(schema, method, path, paramsOf(all))).toBe('accepted');
      expect(schemaViolations(version, { method, path, params: paramsOf(all) })).toEqual([]);
      expect(verdict(schema, method, path, paramsOf(all.filter(([, field]) => field.required)))).toBe('accepted');
    }
  });

  test.each([
    ['GET', '/nodes/pve1/vms/100/status/current', 'mean /nodes/pve1/qemu/100/status/current?'],
    ['POST', '/nodes/pve1/qemu/100/start', 'mean /nodes/pve1/qemu/100/status/start?'],
    ['POST', '/nodes/pve1/lxc/200/status/strat', 'mean /nodes/pve1/lxc/200/status/start?'],
    ['GET', '/nodes/pve1/qemu/100/snapshots', 'mean /nodes/pve1/qemu/100/snapshot?'],
    ['GET', '/cluster/firewall/rule', 'mean /cluster/firewall/rules?'],
    ['GET', '/users', 'mean /access/users?'],
    ['GET', '/nodes/pve1/disk/smart', 'mean /nodes/pve1/disks/smart?'],
    ['DELETE', '/cluster/firewall/ipset/bad/10.0.0.0/8', 'accepted'],
  ] as const)('%s %s: %s', (method, path, expected) => {
    expect(verdict(parseApidoc(apidoc(officialTree(version))), method, path)).toContain(expected);
  });
});
