import { readReference } from './reference.ts';

const FILES = { 8: 'api/pve-8.4.json', 9: 'api/pve-9.1.json' };

export interface OfficialOperation {
  method: string;
  path: string;
  info: { parameters?: { properties?: Record<string, Spec> }; returns?: Spec; allowtoken?: number };
}

interface Spec {
  type?: string;
  optional?: number | string;
  enum?: string[];
  minimum?: number | string;
  maximum?: number | string;
  maxLength?: number;
  items?: Spec;
}

interface Entry {
  path: string;
  info?: Record<string, OfficialOperation['info']>;
  children?: Entry[];
}

const cache = new Map<8 | 9, OfficialOperation[]>();

export function officialTree(version: 8 | 9): Entry[] {
  return readReference(FILES[version]);
}

export function officialOperations(version: 8 | 9) {
  const flatten = ({ path, info = {}, children = [] }: Entry): OfficialOperation[] => [
    ...Object.entries(info).map(([method, details]) => ({ method, path, info: details })),
    ...children.flatMap(flatten),
  ];
  const operations = cache.get(version) ?? officialTree(version).flatMap(flatten);
  cache.set(version, operations);
  return operations;
}

function pathValues(template: string, path: string) {
  const [wanted, given] = [template.split('/'), path.split('/')];
  // A volume id holds slashes.
  if (template.endsWith('{volume}')) given.push(given.splice(wanted.length - 1).join('/'));
  if (
    wanted.length !== given.length ||
    !wanted.every((part, index) => (part.startsWith('{') ? given[index] : part === given[index]))
  )
    return undefined;
  return Object.fromEntries(
    wanted.flatMap((part, index) => (part.startsWith('{') ? [[part.slice(1, -1), given[index]]] : [])),
  );
}

function objection(value: unknown, spec: Spec): string | undefined {
  if (spec.type === 'array')
    return [value]
      .flat()
      .map((item) => objection(item, spec.items ?? {}))
      .find(Boolean);
  if (typeof value !== 'string' && typeof value !== 'number') return 'is not a string or number';
  const text = String(value);
  if (spec.type === 'boolean' && !/^[01]$/.test(text)) return 'is not 0 or 1';
  if (spec.type === 'integer' && !/^-?\d+$/.test(text)) return 'is not an integer';
  if (spec.type === 'number' && Number.isNaN(Number(text))) return 'is not a number';
  if (Number(text) < Number(spec.minimum) || Number(text) > Number(spec.maximum)) return 'is out of bounds';
  if (spec.enum && !spec.enum.includes(text)) return 'is not in the enumeration';
  return text.length > (spec.maxLength ?? Infinity) ? 'is too long' : undefined;
}

/** What is wrong with a request by Proxmox's own schema. It shares no code with the product's checks. */
export function schemaViolations(
  version: 8 | 9,
  request: { method: string; path: string; params: Record<string, unknown> },
) {
  const what = `${request.method} ${request.path}`;
  // An upload's parameters are in its body, which is not read if the privilege is missing.
  if (what.endsWith('/upload') && Object.keys(request.params).length === 0) return [];
  for (const { method, path, info } of officialOperations(version)) {
    const inPath = method === request.method && pathValues(path, request.path);
    if (!inPath) continue;
    const specs = info.parameters?.properties ?? {};
    const given = { ...request.params, ...inPath };
    const missing = Object.keys(specs).filter((name) => !Number(specs[name]?.optional) && !(name in given));
    const wrong = Object.entries(given).flatMap(([name, value]) => {
      const spec = specs[name] ?? specs[name.replace(/\d+$/, '[n]')];
      const why = spec ? objection(value, spec) : 'is not a parameter';
      return why ? `${what}: ${name} ${why}` : [];
    });
    return [...missing.map((name) => `${what}: ${name} is missing`), ...wrong];
  }
  return [`${what}: no such operation`];
}
