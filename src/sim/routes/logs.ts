import { integer, text } from '../api/params.ts';
import { type Call, onGuest, onNode, Page, type Privilege, type Route, route } from '../api/route.ts';
import { toSeconds } from '../common/clock.ts';
import { GUEST_KINDS } from '../model/guest.ts';
import { type LogEntry, localTimeOf } from '../model/node.ts';
import { isSuccess, type SimTask } from '../model/tasks.ts';

const DEFAULT_LIMIT = 50;
const count = integer({ minimum: 0 });
const date = text({ pattern: '\\d{4}-\\d{2}-\\d{2}( \\d{2}:\\d{2}(:\\d{2})?)?' });

/** Every task leaves a line when it starts and when it ends. */
function taskEvents(tasks: SimTask[]): { task: SimTask; at: number; msg: string; failed: boolean }[] {
  return tasks
    .flatMap((task) => {
      const { upid, startedAt, endedAt, exitStatus = '' } = task;
      const start = { task, at: startedAt, msg: `starting task ${upid}`, failed: false };
      if (endedAt === undefined) return [start];
      return [start, { task, at: endedAt, msg: `end task ${upid} ${exitStatus}`, failed: !isSuccess(exitStatus) }];
    })
    .sort((a, b) => a.at - b.at);
}

function journalOf({ cluster, node }: Call): LogEntry[] {
  const ofTasks = taskEvents(cluster.tasks.all.filter((task) => task.node === node)).map(({ task, at, msg }) => ({
    at,
    service: 'pvedaemon',
    message: `<${task.user}> ${msg}`,
  }));
  return [...cluster.node(node).journal, ...ofTasks].sort((a, b) => a.at - b.at);
}

function stamp(at: number, layout: string): string {
  return new Date(at).toUTCString().replace(/^\w+, (\d+) (\w+) (\d+) (\S+).*/, layout);
}

function journalLine(node: string, { at, service, message }: LogEntry): string {
  return `${stamp(at, '$2 $1 $4')} ${node} ${service}${service === 'kernel' ? '' : '[1024]'}: ${message}`;
}

function between(at: number, since = 0, until = Number.POSITIVE_INFINITY): boolean {
  return toSeconds(at) >= since && toSeconds(at) <= until;
}

/** Lines are ordered oldest first, so the default page is not the newest. */
function page(lines: string[], { start = 0, limit = DEFAULT_LIMIT }: { start?: number; limit?: number }): Page {
  const rows = (lines.length ? lines : ['no content']).map((t, index) => ({ n: index + 1, t }));
  return new Page(rows.slice(start, limit ? start + limit : undefined), rows.length);
}

const journal = route({
  method: 'GET',
  path: '/nodes/{node}/journal',
  params: { since: count, until: count, lastentries: count, startcursor: text(), endcursor: text() },
  permission: onNode('Sys.Syslog'),
  handle(call) {
    const { since, until, lastentries = 0, startcursor, endcursor } = call.params;
    const indexOf = (cursor: string | undefined, absent: number) =>
      Number(/;i=(\d+)/.exec(cursor ?? '')?.[1] ?? absent);
    const [after, before] = [indexOf(startcursor, -1), indexOf(endcursor, Number.POSITIVE_INFINITY)];
    const entries = [...journalOf(call).entries()]
      .filter(([index, { at }]) => between(at, since, until) && index > after && index < before)
      .slice(-lastentries);
    const cursor = (position: number) => `s=5e1f0a;i=${entries.at(position)?.[0] ?? Math.max(0, after)}`;
    // The first and last items are cursors, not lines.
    return [cursor(0), ...entries.map(([, entry]) => journalLine(call.node, entry)), cursor(-1)];
  },
});

const syslog = route({
  method: 'GET',
  path: '/nodes/{node}/syslog',
  params: { start: count, limit: count, since: date, until: date, service: text({ maxLength: 128 }) },
  permission: onNode('Sys.Syslog'),
  handle(call) {
    const { params } = call;
    const [since, until] = [params.since, params.until].map((time) =>
      time ? toSeconds(Date.parse(`${time} UTC`)) : undefined,
    );
    const unit = params.service?.replace(/\.service$/, '');
    // The times are those of the node's own clock.
    const local = (at: number): number => Date.parse(`${localTimeOf(call.cluster.node(call.node), at)}Z`);
    const entries = journalOf(call).filter(
      ({ at, service }) => between(local(at), since, until) && service === (unit ?? service),
    );
    return page(entries.length ? entries.map((entry) => journalLine(call.node, entry)) : ['-- No entries --'], params);
  },
});

const RUNNING_UNITS = ['chrony', 'cron', 'pve-cluster', 'pvedaemon', 'pveproxy', 'pvestatd', 'sshd'];

/** Proxmox lists a fixed set of units, and marks those that are not installed. This is part of that set. */
const services = route({
  method: 'GET',
  path: '/nodes/{node}/services',
  permission: onNode('Sys.Audit'),
  handle: () =>
    [...RUNNING_UNITS, 'systemd-timesyncd'].map((service) => ({
      service,
      name: service,
      desc: service,
      ...(RUNNING_UNITS.includes(service)
        ? { state: 'running', 'active-state': 'active', 'unit-state': 'enabled' }
        : { state: 'dead', 'active-state': 'inactive', 'unit-state': 'not-found' }),
    })),
});

function firewallLog(owner: string, permission: Privilege): Route {
  return route({
    method: 'GET',
    path: `${owner}/firewall/log`,
    params: { start: count, limit: count, since: count, until: count },
    permission,
    handle({ cluster, node, vmid: only, params }) {
      const lines = cluster
        .node(node)
        .firewallLog.filter(({ at, vmid }) => between(at, params.since, params.until) && vmid === (only || vmid))
        .map(
          ({ at, vmid, message }) =>
            `${vmid} 6 ${vmid ? `tap${vmid}i0-IN` : 'PVEFW-HOST-IN'} ${stamp(at, '$1/$2/$3:$4')} +0000 ${message}`,
        );
      return page(lines, params);
    },
  });
}

const clusterLog = route({
  method: 'GET',
  path: '/cluster/log',
  params: { max: integer({ minimum: 1 }) },
  permission: 'user',
  handle: ({ cluster, caller, params }) =>
    taskEvents(cluster.tasks.all)
      .map(({ task: { node, user, pid }, at, msg, failed }, index) => ({
        id: `${index + 1}:${node}`,
        uid: index + 1,
        time: toSeconds(at),
        pri: failed ? 3 : 6,
        tag: 'pvedaemon',
        node,
        user,
        pid,
        msg,
      }))
      .filter(({ user }) => user === caller.id || caller.can('/', 'Sys.Syslog'))
      .toReversed()
      .slice(0, params.max ?? DEFAULT_LIMIT),
});

export const logRoutes: Route[] = [
  journal,
  syslog,
  services,
  clusterLog,
  firewallLog('/nodes/{node}', onNode('Sys.Syslog')),
  ...GUEST_KINDS.map((kind) => firewallLog(`/nodes/{node}/${kind}/{vmid}`, onGuest('VM.Console'))),
];
