import type { Version } from '../model/roles.ts';
import type { Param } from './params.ts';
import type { Permission, Route } from './route.ts';
import { summaryOf } from './summaries.ts';

export interface SchemaEntry {
  path: string;
  text: string;
  leaf: 0 | 1;
  info?: Record<string, object>;
  children?: SchemaEntry[];
}

/** The routes as the tree that Proxmox's API viewer reads. */
export function schemaOf(routes: readonly Route[], version: Version): SchemaEntry[] {
  const root: SchemaEntry = { path: '', text: '', leaf: 0 };
  for (const route of routes.filter(({ versions }) => versions.includes(version))) {
    const entry = route.path.split('/').slice(1).reduce(childOf, root);
    entry.info = { ...entry.info, [route.method]: operation(route, version) };
  }
  return root.children ?? [];
}

/** The schema is followed by the viewer's code, so the file is not JSON with a prefix. */
export function viewerScript(schema: readonly unknown[]): string {
  return `const apiSchema = ${JSON.stringify(schema, null, 1)}\n;\n\nExt.onReady(function () {\n  const shown = [apiSchema];\n});\n`;
}

function childOf(parent: SchemaEntry, text: string): SchemaEntry {
  const known = parent.children?.find((child) => child.text === text);
  if (known) return known;
  const child: SchemaEntry = { path: `${parent.path}/${text}`, text, leaf: 1 };
  parent.leaf = 0;
  parent.children = [...(parent.children ?? []), child];
  return child;
}

function operation(route: Route, version: Version): object {
  const params = Object.entries(route.params).filter(([, { since = version }]) => since <= version);
  return {
    method: route.method,
    description: summaryOf(route),
    allowtoken: Number(route.permission !== 'world'),
    parameters: {
      additionalProperties: 0,
      ...(params.length > 0 && {
        properties: Object.fromEntries(params.map(([name, param]) => [name, property(param)])),
      }),
    },
    permissions: permissions(route.permission, version),
    returns: { type: 'any' },
  };
}

function property({ keys, optional, since: _since, ...rules }: Param): object {
  const subkeys = keys?.map((key, index): [string, object] => [
    key,
    { type: 'string', optional: 1, ...(index === 0 && { default_key: 1 }) },
  ]);
  return {
    ...rules,
    ...(optional && { optional: 1 }),
    ...(subkeys && { format: Object.fromEntries(subkeys) }),
    ...(rules.type === 'array' && { items: { type: 'string' } }),
  };
}

function permissions(permission: Permission, version: Version): object {
  if (typeof permission === 'string') return { user: permission === 'user' ? 'all' : 'world' };
  if ('check' in permission) return permission;
  const anyOf = (version === 8 && permission.anyOfIn8) || permission.anyOf;
  return { check: ['perm', permission.path, anyOf, ...(anyOf.length > 1 ? ['any', 1] : [])] };
}
