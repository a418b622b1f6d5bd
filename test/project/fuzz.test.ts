// @module-tag slow
import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Failure } from '../../src/core/errors.ts';
import { parseSelector, selects } from '../../src/core/selector.ts';
import { requestOf } from '../../src/features/api/request/request.ts';
import { judge } from '../../src/guard/effects.ts';
import { canonical } from '../../src/pve/canonical.ts';
import { RfbClient } from '../../src/pve/console/rfb.ts';
import { parseDisk } from '../../src/pve/guest-config.ts';
import { formatProperties, parseProperties } from '../../src/pve/property-string.ts';
import { METHODS, path } from '../../src/pve/request.ts';
import { parseApidoc } from '../../src/pve/schema/parse.ts';
import { validate } from '../../src/pve/schema/validate.ts';
import { parseUpid } from '../../src/pve/upid.ts';

const runs = { numRuns: Number(process.env.PVE_FUZZ_RUNS ?? 2000) };

const ODD_BITS = [
  '',
  ...'\0\n\t\xff\ud800 é,;:=!-*/\\%?#"[]{}0'.split(''),
  '%2F',
  '%00',
  '..',
  '__proto__',
  'null',
  '1e999',
];

/** Valid input with a few parts dropped, replaced, or repeated. Random text alone would fail at the first character. */
function damaged(...samples: string[]) {
  const bit = fc.oneof(fc.constantFrom(...ODD_BITS), fc.string({ maxLength: 3 }), fc.integer({ min: 2, max: 300 }));
  const edit = fc.tuple(fc.nat(), fc.nat(6), bit);
  return fc.tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 4 })).map(([sample, edits]) =>
    edits.reduce((text, [position, length, put]) => {
      const at = position % (text.length + 1);
      const middle = typeof put === 'number' ? text.slice(at, at + length).repeat(put) : put;
      return text.slice(0, at) + middle + text.slice(at + length);
    }, sample),
  );
}

/** Nothing, if the input is refused in our own words. Any other error is a bug. */
function unlessRefused<T>(parse: () => T) {
  try {
    return parse();
  } catch (error) {
    if (error instanceof Failure) return undefined;
    throw error;
  }
}

/** Holds `check` against damaged input. It says whether the input was accepted, which must be neither rare nor certain. */
async function fuzz(inputs: fc.Arbitrary<string>, check: (input: string) => boolean | Promise<boolean>) {
  let accepted = 0;
  await fc.assert(
    fc.asyncProperty(inputs, async (input) => {
      if (await check(input)) accepted++;
    }),
    runs,
  );
  expect(accepted / runs.numRuns).toBeGreaterThan(0.1);
  expect(accepted).toBeLessThan(runs.numRuns);
}

test('a selector never has an empty part, and means the same when written out again', () =>
  fuzz(damaged('tag:web,db !state:stopped; pool:lab/a', 'vmid:200-299,5 name:w*b? backup_age:>48h'), (text) => {
    const selector = unlessRefused(() => parseSelector(text));
    if (!selector) return false;
    const parts = selector.alternatives.map((terms) =>
      terms.map(({ negated, key, values }) => `${negated ? '!' : ''}${key}:${values.join()}`).join(' '),
    );
    expect(parseSelector(parts.join(';')).alternatives).toEqual(selector.alternatives);
    expect([true, false, undefined]).toContain(selects(selector, { vmid: 200, name: 'web', tags: ['db'] }));
    return true;
  }));

test('a property string keeps its keyed values when written out again', () =>
  fuzz(damaged('local-lvm:vm-100-disk-0,size=32G,ssd=1', 'file=local:100/a.raw,size=4194304'), (text) => {
    const keyed = (properties: Map<string, string>) => [...properties].filter(([key]) => key);
    const properties = parseProperties(text);
    // A nameless pair, as in "=a=b", is not something that Proxmox stores.
    if (!/(^|,)=/.test(text)) expect(keyed(parseProperties(formatProperties(properties)))).toEqual(keyed(properties));
    const { bytes } = parseDisk('scsi0', text) ?? {};
    expect(bytes).not.toBeNaN();
    return bytes !== undefined;
  }));

test('a path has one spelling, which stays inside the API and gets effects', () =>
  fuzz(
    damaged(
      '/api2/json/nodes/oak/qemu/120/config?digest=a&x=1',
      '/nodes/oak/storage/local/content/local%3Aiso%2Fa.iso',
    ),
    (text) => {
      const request = unlessRefused(() => requestOf({ path: text }));
      if (!request) return false;
      expect(canonical(request)).toEqual(request);
      expect(new URL(`https://host/api2/json${request.path}`).pathname).toBe(`/api2/json${request.path}`);
      for (const method of METHODS)
        expect(unlessRefused(() => judge({ ...request, method }))?.effects.size).not.toBe(0);
      return true;
    },
  ));

test('a task id stays one segment of a path', () =>
  fuzz(damaged('UPID:oak:0000A1B2:0001C3D4:6A1B2C3D:qmclone:9000:mcp@pve!a:'), (text) => {
    const upid = parseUpid(text);
    const address =
      upid && unlessRefused(() => canonical({ method: 'GET', path: path`/nodes/${upid.node}/tasks/${text}` }));
    if (!address) return false;
    expect(address.path.split('/').map(decodeURIComponent)).toEqual(['', 'nodes', upid.node, 'tasks', text]);
    return true;
  }));

test('a schema file is refused, or can check a request', () => {
  const properties = {
    cores: { type: 'integer', minimum: 1, optional: 1, requires: 'net0' },
    'net[n]': { type: 'string', format: { model: { default_key: 1, enum: ['virtio'] }, mac: { alias: 'model' } } },
  };
  const child = {
    path: '/nodes/{node}',
    info: { PUT: { parameters: { properties }, permissions: { check: ['perm', '/', ['A']] } } },
  };
  return fuzz(damaged(`const apiSchema = ${JSON.stringify([{ path: '/nodes', children: [child] }])};`), (text) => {
    const schema = unlessRefused(() => parseApidoc(text));
    if (!schema) return false;
    for (const endpoint of schema) expect(endpoint.path).toMatch(/^\//);
    unlessRefused(() => validate(schema, { method: 'PUT', path: '/nodes/oak', params: { cores: 2, net0: 'virtio' } }));
    return true;
  });
});

test('a VNC session gives a whole picture, or an error of its own', () => {
  const greeting = [1, 1, 0, 0, 0, 0, 0, 2, 0, 1, ...Array(20).fill(0)];
  const update = [2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 0, 1, 2, 3, 0, 4, 5, 6, 0];
  return fuzz(damaged(`RFB 003.008\n${String.fromCharCode(...greeting, ...update)}`), async (session) => {
    const client = new RfbClient(Readable.from([Buffer.from(session, 'latin1')]), () => {});
    const outcome = await client
      .logIn('')
      .then(() => client.capture())
      .catch((error) => error);
    if (outcome instanceof Error) expect(outcome.constructor).toBe(Error);
    else expect(outcome.rgb).toHaveLength(outcome.width * outcome.height * 3);
    return !(outcome instanceof Error);
  });
});
