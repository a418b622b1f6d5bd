import { flag, nodeParam, type Params, required, text, textArray } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { checkUnmodified, EDITING, givenSettings } from '../api/settings.ts';
import { fail, PveError, rejectParams } from '../common/errors.ts';
import { digestOf } from '../model/guest.ts';
import { entriesOn, entryFault, MAPPING_KINDS, type MappingKind, type SimMapping } from '../model/mappings.ts';
import type { SimNode } from '../model/node.ts';
import { parseProperties, splitList } from '../model/property-string.ts';
import { hardwareRoutes } from './hardware.ts';

const TO_SEE = ['Mapping.Use', 'Mapping.Modify', 'Mapping.Audit'];
const id = required(text({ format: 'pve-configid' }));

function checksOf(kind: MappingKind, mapping: SimMapping, node: SimNode): object[] {
  const entries = entriesOn(mapping, node.name);
  if (entries.length === 0) return [{ severity: 'warning', message: `No mapping for node ${node.name}.` }];
  return entries
    .flatMap((entry) => entryFault(kind, entry, node) ?? [])
    .map((fault) => ({ severity: 'error', message: `Invalid configuration: ${fault}\n` }));
}

function checkEntries(kind: MappingKind, map: readonly string[] = []): void {
  const at = kind === 'dir' ? -1 : map.findIndex((entry) => !parseProperties(entry).id);
  const complaint = `invalid format - format error\nmap[${at}].id: property is missing and it is not optional\n`;
  if (at >= 0) rejectParams({ [`map[${at}]`]: complaint });
}

function routesOf(kind: MappingKind): Route[] {
  const path = `/cluster/mapping/${kind}`;
  const acl = `/mapping/${kind}`;
  const keys: Params = {
    description: text({ maxLength: 4096 }),
    ...(kind === 'pci' && { mdev: flag(), 'live-migration-capable': flag() }),
  };
  const toGet = kind === 'usb' ? ['Mapping.Audit', 'Mapping.Use', 'Mapping.Modify'] : TO_SEE;
  const digest = ({ cluster }: Call) => digestOf([...cluster.mappings[kind]]);
  return [
    route({
      method: 'GET',
      path,
      permission: 'user',
      params: { 'check-node': nodeParam },
      handle(call) {
        const { cluster, caller, params } = call;
        const node = params['check-node'] ? cluster.node(params['check-node']) : undefined;
        if (node && !cluster.partition.sees(call.node, node.name))
          throw new PveError('No route to host', 595, { body: 'empty' });
        return [...cluster.mappings[kind]]
          .filter(([name]) => caller.can(`${acl}/${name}`, ...TO_SEE))
          .map(([name, mapping]) => ({
            ...mapping,
            id: name,
            type: kind,
            digest: digest(call),
            ...(node && { [kind === 'usb' ? 'errors' : 'checks']: checksOf(kind, mapping, node) }),
          }));
      },
    }),
    route({
      method: 'GET',
      path: `${path}/{id}`,
      permission: { check: ['or', ...toGet.map((privilege) => ['perm', `${acl}/{id}`, [privilege]])] },
      params: { id },
      handle(call) {
        const { cluster, caller, params } = call;
        if (!caller.can(`${acl}/${params.id}`, ...TO_SEE)) throw new PveError('Permission check failed', 403);
        const mapping = cluster.mappings[kind].get(params.id) ?? fail(`mapping '${params.id}' not found`);
        return { ...mapping, type: kind, digest: digest(call) };
      },
    }),
    route({
      method: 'POST',
      path,
      permission: { path: acl, anyOf: ['Mapping.Modify'] },
      params: { ...keys, id, map: required(textArray()) },
      handle({ cluster, params }) {
        checkEntries(kind, params.map);
        cluster.checkQuorum();
        if (cluster.mappings[kind].has(params.id)) {
          fail(
            `create ${kind === 'dir' ? 'directory' : 'hardware'} mapping failed: ${kind} ID '${params.id}' already defined`,
          );
        }
        cluster.mappings[kind].set(params.id, { ...givenSettings(keys, params), map: params.map });
      },
    }),
    route({
      method: 'PUT',
      path: `${path}/{id}`,
      permission: { path: `${acl}/{id}`, anyOf: ['Mapping.Modify'] },
      params: { ...keys, ...EDITING, id, map: { ...textArray(), optional: kind !== 'usb' } },
      handle({ cluster, params }) {
        checkEntries(kind, params.map);
        cluster.checkQuorum();
        checkUnmodified([...cluster.mappings[kind]], params.digest);
        const old = cluster.mappings[kind].get(params.id) ?? fail(`${kind} ID '${params.id}' does not exist`);
        const kept = Object.entries(old).filter(([key]) => !splitList(params.delete).includes(key));
        const settings = { ...Object.fromEntries(kept), ...givenSettings(keys, params) };
        cluster.mappings[kind].set(params.id, { ...settings, map: params.map ?? old.map });
      },
    }),
    route({
      method: 'DELETE',
      path: `${path}/{id}`,
      permission: { path: acl, anyOf: ['Mapping.Modify'] },
      params: { id },
      handle({ cluster, params }) {
        cluster.checkQuorum();
        cluster.mappings[kind].delete(params.id);
      },
    }),
  ];
}

export const mappingRoutes: Route[] = [...MAPPING_KINDS.flatMap(routesOf), ...hardwareRoutes];
