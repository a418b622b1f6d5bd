import { describe, expect, test } from 'vitest';
import { VERSIONS } from '../support/lab.ts';
import { schemaViolations } from '../support/official-schema.ts';
import { referenceDir } from '../support/reference.ts';

// `checkedSimulator` applies the check to every request of every test. This shows that it can fail.
describe.skipIf(!referenceDir).each(VERSIONS)('the check against the official schema of Proxmox VE %i', (version) => {
  const clone = (params: Record<string, unknown>) =>
    schemaViolations(version, { method: 'POST', path: '/nodes/oak/qemu/9000/clone', params });

  test('passes a right request', () => {
    expect(clone({ newid: 100, full: 1, name: 'a' })).toEqual([]);
  });

  test.each([
    [{}, 'newid is missing'],
    [{ newid: 99 }, 'newid is out of bounds'],
    [{ newid: 100, hostname: 'a' }, 'hostname is not a parameter'],
    [{ newid: 100, full: 'true' }, 'full is not 0 or 1'],
    [{ newid: 100, format: 'vdi' }, 'format is not in the enumeration'],
  ])('catches %o', (params, violation) => {
    expect(clone(params)).toEqual([expect.stringContaining(violation)]);
  });

  test('knows which operations this version has', () => {
    expect(schemaViolations(version, { method: 'GET', path: '/cluster/ha/rules', params: {} })).toHaveLength(
      version === 8 ? 1 : 0,
    );
  });
});
