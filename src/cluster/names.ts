import { attempt, Failure } from '../core/errors.ts';
import { isRecord } from '../core/json.ts';
import { spelling } from '../core/selector.ts';
import { getResources, type Resource } from '../pve/api/cluster.ts';
import { getNodeInterfaces } from '../pve/api/network.ts';
import { DISK_KEY } from '../pve/guest-config.ts';
import { type Context, OPTIONAL_READ_MS } from './context.ts';

type Kind = 'node' | 'storage' | 'pool' | 'bridge';
type Rename = (kind: Kind, name: string) => string;

/** The kind of name that each of the tools' parameters holds. The values of `move` are storages. */
const PARAMETERS = new Map<string, Kind>([
  ['node', 'node'],
  ['target', 'node'],
  ['targets', 'node'],
  ['storage', 'storage'],
  ['move', 'storage'],
  ['pool', 'pool'],
  ['bridge', 'bridge'],
]);

/** The parameters that may hold a volume id. */
const VOLUME_PARAMETERS = new Set(['backup', 'image', 'from']);

const STORAGE_OF_VOLUME = /(?<=^|(?:^|,)(?:file|volume|import-from)=)[a-z][\w.-]*(?=\s*:)/gi;

function mapValues(record: object, change: (value: unknown, key: string) => unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}

function renameEach(value: unknown, kind: Kind, rename: Rename): unknown {
  if (typeof value === 'string') return value.replace(/[^\s,;]+/g, (name) => rename(kind, name));
  if (Array.isArray(value)) return value.map((item) => renameEach(item, kind, rename));
  return isRecord(value) ? mapValues(value, (item) => renameEach(item, kind, rename)) : value;
}

function renameInSetting(value: unknown, key: string, rename: Rename): unknown {
  if (typeof value !== 'string') return value;
  if (key === 'pool') return renameEach(value.trim(), 'pool', rename);
  if (/^net\d+$/.test(key)) return value.replace(/(?<=(?:^|,) ?bridge=)[\w.-]+/, (name) => rename('bridge', name));
  return DISK_KEY.test(key) ? value.replace(STORAGE_OF_VOLUME, (name) => rename('storage', name)) : value;
}

function renameAll<Input extends object>(input: Input, rename: Rename): Input {
  return mapValues(input, (value, parameter) => {
    const kind = PARAMETERS.get(parameter);
    if (kind) return renameEach(value, kind, rename);
    if (VOLUME_PARAMETERS.has(parameter) && typeof value === 'string')
      return value.replace(STORAGE_OF_VOLUME, (name) => rename('storage', name));
    const holdsSettings = (parameter === 'set' || parameter === 'config') && isRecord(value);
    return holdsSettings ? mapValues(value, (setting, key) => renameInSetting(setting, key, rename)) : value;
  }) as Input;
}

function namesIn(input: object): [Kind, string][] {
  const given: [Kind, string][] = [];
  renameAll(input, (kind, name) => {
    // Proxmox's own name for a bridge is not worth a request.
    if (kind !== 'bridge' || !/^vmbr\d+$/.test(name)) given.push([kind, name]);
    return name;
  });
  return given;
}

/** Nodes nearly always have the same bridges, so all are asked only before a name is respelt. */
async function readBridges({ api }: Context, rows: Resource[], wanted: string[]): Promise<string[]> {
  if (wanted.length === 0) return [];
  const nodes = rows.flatMap(({ type, node, status }) => (type === 'node' && status === 'online' && node) || []);
  const on = async (some: string[]): Promise<string[]> => {
    const lists = await Promise.all(
      some.map((node) => attempt(getNodeInterfaces(api, node, { type: 'any_bridge' }, OPTIONAL_READ_MS))),
    );
    return lists.flatMap((list) => (list instanceof Failure ? [] : list.map(({ iface }) => iface)));
  };
  const first = await on(nodes.slice(0, 1));
  return wanted.every((name) => first.includes(name)) ? first : [...first, ...(await on(nodes.slice(1)))];
}

/**
 * A call's arguments, with its nodes, storages, pools and bridges in the cluster's own case. A name that matches
 * nothing is left for the tool to refuse. Tools read the cluster's list anyway, and a call reads it only once.
 */
export async function respellNames<Input extends object>(context: Context, input: Input): Promise<Input> {
  const given = namesIn(input);
  if (given.length === 0) return input;
  const rows = await attempt(getResources(context.api));
  if (rows instanceof Failure) return input;
  const wantedBridges = given.flatMap(([kind, name]) => (kind === 'bridge' ? name : []));
  const bridges = await readBridges(context, rows, wantedBridges);
  return renameAll(input, (kind, name) => {
    const names = [...new Set(kind === 'bridge' ? bridges : rows.flatMap((row) => row[kind] ?? []))];
    const twins = names.filter((each) => each.toLowerCase() === name.toLowerCase());
    if (twins.length > 1 && !twins.includes(name))
      throw new Failure(
        'ambiguous',
        `the ${kind} ${name} could mean ${twins.sort().join(' or ')}. Write one of these.`,
      );
    return spelling(name, names);
  });
}
