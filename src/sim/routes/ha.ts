import { flag, integer, nodeParam, oneOf, type Parsed, required, text } from '../api/params.ts';
import { type Call, onCluster, type Route, route } from '../api/route.ts';
import { checkUnmodified, EDITING, editSettings, givenSettings } from '../api/settings.ts';
import { toSeconds } from '../common/clock.ts';
import { fail } from '../common/errors.ts';
import { type Cluster, ENTRY_NODE } from '../model/cluster.ts';
import { digestOf, type GuestConfig, type SimGuest } from '../model/guest.ts';
import { actOnHaRequest, haSettingsOf, haState, keptWith, sidOf } from '../model/ha.ts';
import { splitList } from '../model/property-string.ts';

const PATH = '/cluster/ha/resources';
const mayAudit = onCluster('Sys.Audit');
const mayManage = onCluster('Sys.Console');
const sid = required(text());
const resourceType = oneOf('ct', 'vm');
const SETTINGS = {
  state: oneOf('started', 'stopped', 'enabled', 'disabled', 'ignored'),
  group: text({ format: 'pve-configid' }),
  comment: text({ maxLength: 4096 }),
  max_restart: integer({ minimum: 0 }),
  max_relocate: integer({ minimum: 0 }),
  failback: flag({ since: 9 }),
};

function managed(cluster: Cluster): SimGuest[] {
  return cluster.guestsInOrder().filter(({ ha }) => ha);
}

function resources(cluster: Cluster): GuestConfig[] {
  return managed(cluster).map((guest) => ({
    sid: sidOf(guest),
    type: sidOf(guest).slice(0, 2),
    ...haSettingsOf(guest),
  }));
}

/** A service id may be a bare guest id. */
function lookUp({ cluster, params }: Call<{ sid: string }>): { id: string; guest: SimGuest | undefined } {
  const [, type, vmid] = /^(?:(vm|ct):)?(\d+)$/.exec(params.sid) ?? fail(`unable to parse service id '${params.sid}'`);
  const guest = cluster.guests.get(Number(vmid));
  if (type) return { id: params.sid, guest: guest && sidOf(guest) === params.sid ? guest : undefined };
  if (!guest) fail(`unable to detect SID from VMID - VM/CT ${vmid} does not exist`);
  return { id: sidOf(guest), guest };
}

function checkGroup({ cluster, params }: Call<Parsed<typeof SETTINGS>>): void {
  if (params.group && cluster.version === 9) fail("invalid parameter 'group': ha groups have been migrated to rules");
  cluster.checkQuorum();
}

function applyState(cluster: Cluster, guest: SimGuest): void {
  if (guest.haSettings.state === 'enabled') guest.haSettings.state = 'started';
  const { state } = guest.haSettings;
  if (state === 'disabled') guest.haState = undefined;
  if (state === 'started') actOnHaRequest(cluster, guest, { action: 'start' });
  if (state === 'stopped' || state === 'disabled') actOnHaRequest(cluster, guest, { action: 'stop', timeout: 60 });
}

function managerRows(cluster: Cluster): object[] {
  const timestamp = toSeconds(cluster.now());
  const time = new Date(cluster.now()).toUTCString().replace(/^(\w+), (\d+) (\w+) (\d+) (\S+).*/, '$1 $3 $2 $5 $4');
  const nodes = [...cluster.nodes.values()];
  const master = nodes.find(({ online }) => online)?.name ?? ENTRY_NODE;
  const nine = cluster.version === 9;
  const fencing = {
    id: 'fencing',
    type: 'fencing',
    node: master,
    status: 'armed (CRM watchdog active)',
    'armed-state': 'armed',
  };
  return [
    { id: 'master', type: 'master', node: master, status: `${master} (active, ${time})`, timestamp },
    ...(nine ? [fencing] : []),
    ...nodes.map(({ name, online, maintenance }) => {
      const busy = managed(cluster).some(({ node }) => node === name);
      const alive = maintenance ? 'maintenance mode' : busy ? 'active' : 'idle';
      const state = online ? alive : 'old timestamp - dead?';
      const watchdog = nine ? `watchdog ${state === 'active' ? 'active' : 'standby'}, ` : '';
      return {
        id: `lrm:${name}`,
        type: 'lrm',
        node: name,
        status: `${name} (${state}, ${watchdog}${time})`,
        timestamp,
      };
    }),
  ];
}

function serviceRow(guest: SimGuest): object {
  const { state: requested, ...settings } = haSettingsOf(guest);
  const [id, state] = [sidOf(guest), haState(guest)];
  return {
    id: `service:${id}`,
    type: 'service',
    sid: id,
    node: guest.node,
    state,
    crm_state: state === 'disabled' ? 'stopped' : state,
    request_state: requested,
    status: `${id} (${guest.node}, ${state})`,
    max_restart: 1,
    max_relocate: 1,
    ...settings,
  };
}

/** Unlike a guest's own endpoint, this starts no task. A relocation is simulated as a migration. */
function moveRoute(action: string): Route {
  return route({
    method: 'POST',
    path: `${PATH}/{sid}/${action}`,
    params: { sid, node: required(nodeParam) },
    permission: mayManage,
    handle(call) {
      const { cluster, params } = call;
      const { id, guest } = lookUp(call);
      if (!guest?.ha) fail(`resource '${id}' is not HA managed`);
      cluster.node(params.node);
      for (const each of keptWith(cluster, guest))
        actOnHaRequest(cluster, each, { action: 'migrate', target: params.node });
      return cluster.version === 9 ? { sid: id, 'requested-node': params.node } : undefined;
    },
  });
}

export const haRoutes: Route[] = [
  ...['migrate', 'relocate'].map(moveRoute),
  route({
    method: 'GET',
    path: PATH,
    params: { type: resourceType },
    permission: mayAudit,
    handle({ cluster, params }) {
      const all = resources(cluster);
      const digest = digestOf(all);
      return all.filter(({ type }) => type === (params.type ?? type)).map((row) => ({ ...row, digest }));
    },
  }),
  route({
    method: 'GET',
    path: `${PATH}/{sid}`,
    params: { sid },
    permission: mayAudit,
    handle(call) {
      const [{ id }, all] = [lookUp(call), resources(call.cluster)];
      return { ...(all.find((row) => row.sid === id) ?? fail(`no such resource '${id}'`)), digest: digestOf(all) };
    },
  }),
  route({
    method: 'POST',
    path: PATH,
    params: { ...SETTINGS, sid, type: resourceType },
    permission: mayManage,
    handle(call) {
      const { cluster, params } = call;
      const { id, guest } = lookUp(call);
      if (params.type && !id.startsWith(params.type)) fail('types does not match');
      if (!guest) fail(`resource '${id}' does not exist in cluster`);
      checkGroup(call);
      if (guest.ha) fail(`create resource failed: resource ID '${id}' already defined`);
      guest.ha = true;
      guest.haSettings = { state: 'started', ...givenSettings(SETTINGS, params) };
      applyState(cluster, guest);
    },
  }),
  route({
    method: 'PUT',
    path: `${PATH}/{sid}`,
    params: { ...SETTINGS, ...EDITING, sid },
    permission: mayManage,
    handle(call) {
      const { cluster, params } = call;
      const { id, guest } = lookUp(call);
      checkGroup(call);
      if (params.group && !cluster.haGroups.some(({ group }) => group === params.group)) {
        fail(`HA group '${params.group}' does not exist`);
      }
      if (!guest?.ha) fail(`no such resource '${id}'`);
      if (guest.haState === 'error' && params.state !== 'disabled') {
        fail(`service '${id}' in error state, must be disabled and fixed first`);
      }
      checkUnmodified(resources(cluster), params.digest);
      editSettings(guest.haSettings, SETTINGS, params);
      applyState(cluster, guest);
    },
  }),
  route({
    method: 'DELETE',
    path: `${PATH}/{sid}`,
    params: { sid, purge: flag({ since: 9 }) },
    permission: mayManage,
    handle(call) {
      const { id, guest } = lookUp(call);
      if (!guest?.ha) fail(`cannot delete service '${id}', not HA managed!`);
      call.cluster.checkQuorum();
      Object.assign(guest, { ha: false, haSettings: {}, haState: undefined });
    },
  }),
  route({
    method: 'GET',
    path: '/cluster/ha/status/current',
    permission: mayAudit,
    handle({ cluster, node }) {
      const quorate = cluster.partition.isQuorate(node);
      const status = quorate ? 'OK' : `No quorum on node '${node}'!`;
      const services = managed(cluster).map(serviceRow);
      const quorum = { id: 'quorum', type: 'quorum', node, status, quorate: Number(quorate) };
      return [quorum, ...(services.length ? managerRows(cluster) : []), ...services];
    },
  }),
  route({
    method: 'GET',
    path: '/cluster/ha/groups',
    permission: mayAudit,
    handle({ cluster: { version, haGroups } }) {
      if (version === 9) fail('cannot index groups: ha groups have been migrated to rules');
      return haGroups.map((group) => ({ ...group, type: 'group', digest: digestOf(haGroups) }));
    },
  }),
  route({
    method: 'GET',
    path: '/cluster/ha/rules',
    versions: [9],
    params: { type: oneOf('node-affinity', 'resource-affinity'), resource: text() },
    permission: mayAudit,
    handle: ({ cluster: { haRules }, params: { type, resource } }) =>
      haRules
        .filter(
          (rule) => rule.type === (type ?? rule.type) && (!resource || splitList(rule.resources).includes(resource)),
        )
        .map((rule) => ({ ...rule, digest: digestOf(haRules) })),
  }),
];
