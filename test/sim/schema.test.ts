import { describe, expect, it } from 'vitest';
import { summaryOf } from '../../src/sim/api/summaries.ts';
import { routes } from '../../src/sim/routes/index.ts';
import { readReference, referenceDir } from '../support/reference.ts';

interface Operation {
  parameters: { properties?: Record<string, Record<string, unknown>> };
  permissions?: { user?: string; check?: unknown[] };
}

interface Entry {
  path: string;
  info?: Record<string, Operation>;
  children?: Entry[];
}

function flatten(entries: Entry[]): Entry[] {
  return entries.flatMap((entry) => [entry, ...flatten(entry.children ?? [])]);
}

it('describes every route in its own schema', () => {
  expect(routes.filter((route) => !summaryOf(route)).map(({ method, path }) => `${method} ${path}`)).toEqual([]);
});

describe.skipIf(!referenceDir).each([
  [8, 'api/pve-8.4.json'],
  [9, 'api/pve-9.1.json'],
] as const)('the official schema of version %i', (version, file) => {
  function pairs() {
    const entries = flatten(readReference(file));
    return routes
      .filter(({ versions }) => versions.includes(version))
      .map((route) => ({
        route,
        name: `${route.method} ${route.path}`,
        official: entries.find(({ path }) => path === route.path)?.info?.[route.method],
      }));
  }

  it('has every route', () => {
    expect(pairs().flatMap(({ name, official }) => (official ? [] : [name]))).toEqual([]);
  });

  it('has every parameter, with the same type and rules', () => {
    for (const { route, name, official } of pairs()) {
      const properties = official?.parameters.properties ?? {};
      for (const [key, param] of Object.entries(route.params)) {
        // The recordings of 9.2 show `regenerate`, which 9.1 lacks.
        if ((param.since ?? version) > version || key === 'regenerate') {
          expect.soft(properties[key], `${name} ${key}`).toBeUndefined();
          continue;
        }
        const theirs = properties[key] ?? {};
        expect.soft([param.type, param.optional], `${name} ${key}`).toEqual([theirs.type, Boolean(theirs.optional)]);
        for (const rule of ['enum', 'format', 'minimum', 'maximum', 'maxLength', 'requires'] as const) {
          if (param[rule] !== undefined)
            expect.soft(String(param[rule]), `${name} ${key} ${rule}`).toBe(String(theirs[rule]));
        }
      }
      const required = Object.keys(properties).filter((key) => !properties[key]?.optional);
      expect.soft(Object.keys(route.params), name).toEqual(expect.arrayContaining(required));
    }
  });

  it('asks for the same privileges', () => {
    for (const { route, name, official } of pairs()) {
      const { permission } = route;
      const { user, check = [] } = official?.permissions ?? {};
      if (typeof permission === 'string') {
        expect.soft(user, name).toBe(permission === 'user' ? 'all' : 'world');
        continue;
      }
      if ('check' in permission) {
        expect.soft(permission.check, name).toEqual(check);
        continue;
      }
      // Of a compound check, the route declares the first part and its handler makes the rest.
      const [, path, privileges] = check[0] === 'and' ? (check[1] as unknown[]) : check;
      const anyOf = (version === 8 && permission.anyOfIn8) || permission.anyOf;
      expect.soft([permission.path, anyOf], name).toEqual([path, privileges]);
    }
  });
});
