import type { Context } from '../../../cluster/context.ts';
import { fromNode, nodesOf, warnIfHidden } from '../../../cluster/gaps.ts';
import { openScope } from '../../../cluster/survey/scope.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { didYouMean, joinFirst } from '../../../core/text.ts';
import { clockChange } from '../../../core/time-zone.ts';
import { formatTime } from '../../../core/units.ts';
import { getClusterLog, getFirewallLog, getJournal, getSyslog } from '../../../pve/api/logs.ts';
import { getNodeTime, getServices } from '../../../pve/api/nodes.ts';
import { PRIVILEGES } from './privileges.ts';

export const LOG_SOURCES = ['system', 'cluster', 'firewall'] as const;

export interface LogQuery {
  source: (typeof LOG_SOURCES)[number];
  node?: string;
  service?: string;
  /** Seconds since the epoch. */
  since?: number;
  /** The caller searches the lines, so more of them are worth fetching. */
  searching?: boolean;
}

const MOST_LINES = { browsing: 2000, searching: 50_000 };
/** The syslog endpoint cannot be asked for all lines, so this is a high limit instead. */
const SYSLOG_LIMIT = 500_000;
/** The periods that `lookBack` tries, in hours. */
const WINDOWS = [1, 8, 64, 512];
type Read = (since: number | undefined) => Promise<string[]>;

/** Proxmox gives logs from the oldest line on, so the newest are found by looking back ever further. */
async function lookBack({ clock }: Context, since: number | undefined, most: number, read: Read): Promise<string[]> {
  const now = Math.floor(clock.now() / 1000);
  for (const start of WINDOWS.map((hours) => now - hours * 3600).filter((time) => time > (since ?? 0))) {
    const lines = await read(start);
    if (lines.length > most) return lines;
  }
  return read(since);
}

/** Only this endpoint filters by unit on both versions, and it takes times by the node's own clock. */
async function serviceReader(context: Context, node: string, { service, since }: LogQuery): Promise<Read> {
  const clock = await attempt(getNodeTime(context.api, node));
  const { time, localtime, timezone } = clock instanceof Failure ? {} : clock;
  const isKnown = time !== undefined && localtime !== undefined;
  const why = clock instanceof Failure ? clock.message : 'Proxmox does not tell it.';
  if (!isKnown && since !== undefined)
    context.warn(`since may be off by hours, as the time zone of ${node} is unknown: ${why}`);
  // Daylight saving time may have begun or ended since that moment.
  const aheadAt = (moment: number): number =>
    isKnown ? localtime - time - (clockChange(timezone ?? 'UTC', moment, time) ?? 0) : 0;
  return async (start) => {
    const local =
      start === undefined
        ? undefined
        : formatTime((start + aheadAt(start)) * 1000)
            .replace('T', ' ')
            .slice(0, -1);
    const lines = await getSyslog(context.api, node, {
      service,
      since: local,
      limit: SYSLOG_LIMIT,
    });
    if (lines.length >= SYSLOG_LIMIT)
      context.warn('the newest lines are missing, since there are too many. Give a shorter since.');
    return lines;
  };
}

/** A unit that does not exist has an empty log too. Proxmox can tell them apart only for the units that it watches. */
async function whyNoLines({ api }: Context, node: string, service: string, since?: number): Promise<string> {
  const name = service.replace(/\.service$/, '');
  const units = await attempt(getServices(api, node));
  const silent = `logged nothing${since === undefined ? '' : ' in that period'}`;
  const inDoubt = `${service} ${silent}, or is not a systemd unit on ${node}. For other text use grep.`;
  if (units instanceof Failure) return inDoubt;
  const unit = units.find((each) => each.service === name);
  if (unit?.['unit-state'] === 'not-found') return `${service} is not installed on ${node}.`;
  if (unit) return `${service} exists on ${node} (state: ${unit.state ?? 'unknown'}), and ${silent}.`;
  const names = units.map((each) => each.service);
  return `${inDoubt} Proxmox cannot tell whether this unit exists.${didYouMean(name, names)}`;
}

async function readNodeLog(context: Context, node: string, query: LogQuery, most: number): Promise<string[]> {
  const { api } = context;
  const { source, service, since } = query;
  if (source === 'firewall') {
    return lookBack(context, since, most, (start) => getFirewallLog(api, node, { since: start, limit: 0 }));
  }
  if (service) {
    const lines = await lookBack(context, since, most, await serviceReader(context, node, query));
    if (lines.length === 0) context.warn(await whyNoLines(context, node, service, since));
    return lines;
  }
  if (since === undefined) return getJournal(api, node, { lastentries: most + 1 });
  return lookBack(context, since, most, (start) => getJournal(api, node, { since: start }));
}

async function readClusterLog(
  context: Context,
  { node, service, since = 0 }: LogQuery,
  most: number,
): Promise<string[]> {
  const [rows] = await Promise.all([
    getClusterLog(context.api, { max: most + 1 }),
    warnIfHidden(context, "others' entries", '/', PRIVILEGES.clusterLog.cluster),
  ]);
  return rows
    .filter((row) => row.time >= since && row.node === (node ?? row.node) && row.tag === (service ?? row.tag))
    .reverse()
    .sort((a, b) => a.time - b.time)
    .map(
      (row) => `${formatTime(row.time * 1000)} ${row.node} ${row.tag}${row.user ? ` <${row.user}>` : ''}: ${row.msg}`,
    );
}

async function readLines(context: Context, query: LogQuery, most: number): Promise<string[]> {
  const scope = await openScope(context, { node: query.node });
  if (query.source === 'cluster') return readClusterLog(context, query, most);
  const nodes = nodesOf(scope);
  const [node] = nodes;
  if (!node || nodes.length > 1)
    throw new Failure(
      'invalid_input',
      `each node has its own ${query.source} log. Give node: one of ${joinFirst(nodes, 32)}.`,
    );
  const lines = await fromNode(scope.inventory, node, () => readNodeLog(context, node, query, most));
  if (lines instanceof Failure) throw lines;
  return lines;
}

/** The newest lines of a node's or the cluster's log, the oldest of them first. */
export async function readLog(context: Context, query: LogQuery): Promise<string[]> {
  if (query.service && query.source === 'firewall')
    throw new Failure('invalid_input', 'the firewall log has no services. Omit service, or use grep.');
  const isSearch = query.searching || query.since !== undefined;
  const most = isSearch ? MOST_LINES.searching : MOST_LINES.browsing;
  const lines = await readLines(context, query, most);
  if (lines.length > most)
    context.warn(
      `only the newest ${most} lines were read. ${isSearch ? 'Give service' : 'Give since or grep'} to reach older ones.`,
    );
  return lines.slice(-most);
}
