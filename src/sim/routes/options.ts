import { integer, oneOf, text } from '../api/params.ts';
import { onCluster, type Route, route } from '../api/route.ts';
import { EDITING, editSettings } from '../api/settings.ts';
import { parseProperties, splitList } from '../model/property-string.ts';

const OPTIONS = {
  console: oneOf('applet', 'vv', 'html5', 'xtermjs'),
  crs: text(),
  description: text(),
  email_from: text(),
  http_proxy: text({ pattern: 'http://.*' }),
  keyboard: text(),
  language: text(),
  mac_prefix: text(),
  max_workers: integer({ minimum: 1 }),
  migration: text(),
};

export const optionRoutes: Route[] = [
  route({
    method: 'GET',
    path: '/cluster/options',
    permission: 'user',
    handle({ cluster, caller }) {
      const tags = cluster
        .guestsInOrder()
        .filter(({ vmid }) => caller.can(`/vms/${vmid}`, 'VM.Audit'))
        .flatMap(({ config }) => splitList(config.tags));
      const { crs, migration } = cluster.options;
      const all = {
        ...cluster.options,
        ...(crs && { crs: parseProperties(crs, 'ha') }),
        ...(migration && { migration: parseProperties(migration, 'type') }),
      };
      const visible = caller.can('/', 'Sys.Audit') ? all : { console: cluster.options.console };
      return { ...visible, 'allowed-tags': [...new Set(tags)].sort() };
    },
  }),
  route({
    method: 'PUT',
    path: '/cluster/options',
    params: { ...OPTIONS, delete: EDITING.delete },
    permission: onCluster('Sys.Modify'),
    handle({ cluster, params }) {
      cluster.checkQuorum();
      editSettings(cluster.options, OPTIONS, params);
    },
  }),
];
