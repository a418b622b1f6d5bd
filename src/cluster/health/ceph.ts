import * as z from 'zod';
import { mapLimited } from '../../core/concurrency.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import {
  type Bucket,
  getCephDaemons,
  getCephPools,
  getCephSafety,
  getCephStatus,
  getCrushMap,
  getOsdTree,
} from '../../pve/api/ceph.ts';
import { getResources } from '../../pve/api/cluster.ts';
import { hasReason } from '../../pve/errors.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { orWarn } from '../gaps.ts';

const NO_CEPH = /not installed|not initialized/;
const LOST_REDUNDANCY = /^(MON_DOWN|OSD_(HOST_)?DOWN|PG_DEGRADED|PG_AVAILABILITY):/;

type CephStatus = Awaited<ReturnType<typeof getCephStatus>>;

interface Daemon {
  service: string;
  id: string;
}

async function requireHealth(context: Context, node: string): Promise<void> {
  const ceph = await orWarn(context, "Ceph's health", readCeph(context, [node]));
  if (!ceph) return;
  const { health, problems } = ceph;
  if (health === 'none' || health === 'HEALTH_OK') return;
  const state = `Ceph is at ${health} (${joinFirst(problems)})`;
  if (health === 'HEALTH_WARN' && !problems.some((line) => LOST_REDUNDANCY.test(line)))
    return context.warn(`${state}.`);
  throw new Failure('conflict', `${state}, and a reboot could stop its I/O. Let it recover first, or omit reboot.`);
}

function osdsOn(node: string, { id, type, host, children = [] }: Bucket): string[] {
  return type === 'osd' && host === node && id !== undefined ? [id] : children.flatMap((child) => osdsOn(node, child));
}

async function readDaemons({ api }: Context, node: string): Promise<Daemon[]> {
  const tree = await attempt(getOsdTree(api, node));
  if (hasReason(tree, NO_CEPH)) return [];
  if (tree instanceof Failure) throw tree;
  const named = ['mon', 'mds'].map(async (service) => {
    const rows = await getCephDaemons(api, node, service);
    return rows.flatMap(({ name, host = name }) => (host === node ? { service, id: name } : []));
  });
  const osds = [...new Set(osdsOn(node, tree.root))].map((id) => ({ service: 'osd', id }));
  return [...(await Promise.all(named)).flat(), ...osds];
}

/** The rules of a CRUSH map that may put several copies on one host. */
export function rulesSharingHosts(map: string): string[] {
  return [...map.matchAll(/^rule (\S+) \{([^{}]*)\}/gm)].flatMap(([, name = '', steps = '']) =>
    /step choose(leaf)? \w+ -?\d+ type (\S+)/.exec(steps)?.[2] === 'osd' ? name : [],
  );
}

/** Ceph is asked about one OSD at a time, which proves nothing where a host can hold several copies. */
async function warnOfSharedHosts(context: Context, node: string, osds: number): Promise<void> {
  const [pools, map] = await Promise.all([getCephPools(context.api, node), getCrushMap(context.api, node)]);
  const rules = rulesSharingHosts(map);
  const exposed = pools.filter(
    (pool) => rules.includes(pool.crush_rule_name ?? '') && pool.size - osds < pool.min_size,
  );
  if (exposed.length > 0)
    context.warn(
      `Ceph may keep several copies of the pool ${joinFirst(exposed.map((pool) => pool.pool_name))} on ${node}, so its I/O may stop until ${node} is back.`,
    );
}

/** Ceph's own reasons against stopping the node's daemons. */
async function readObjections(context: Context, node: string): Promise<string[]> {
  const daemons = await readDaemons(context, node);
  const verdicts = await mapLimited(daemons, 4, async (daemon) => {
    const { safe, status } = await getCephSafety(context.api, node, {
      ...daemon,
      action: 'stop',
    });
    return safe ? [] : [`${daemon.service}.${daemon.id}${status ? ` (${status})` : ''}`];
  });
  const osds = daemons.filter(({ service }) => service === 'osd').length;
  if (osds > 1) await orWarn(context, "Ceph's pools", warnOfSharedHosts(context, node, osds));
  return verdicts.flat();
}

/** Refuses a reboot that Ceph cannot tolerate, since that would freeze the disks of guests on every node. */
export async function requireCephToSpare(context: Context, node: string): Promise<void> {
  await requireHealth(context, node);
  const objections = await orWarn(context, `whether Ceph can spare ${node}`, readObjections(context, node));
  if (objections?.length)
    throw new Failure(
      'conflict',
      `Ceph cannot spare ${joinFirst(objections, 4)}, so rebooting ${node} would stop its I/O. Give it more copies or daemons on other nodes, or omit reboot.`,
    );
}

/** `health` is `none` where Ceph is not set up. */
export const cephHealth = z.object({ health: z.string(), problems: z.array(z.string()) });

/** The online nodes, if a storage is on Ceph. One of them may then have its packages. */
async function nodesNearCeph({ api }: Context): Promise<string[]> {
  const rows = await getResources(api);
  const isInUse = rows.some(({ plugintype = '' }) => /^(rbd|cephfs)$/.test(plugintype));
  return rows.flatMap(({ type, node, status }) => (isInUse && type === 'node' && status === 'online' && node) || []);
}

/** Only a node that has Ceph's packages can tell. If the one that answers has none, `nodes` and others are asked. */
async function askForStatus(context: Context, nodes: readonly string[]): Promise<CephStatus | Failure | undefined> {
  const ask = (node?: string): Promise<CephStatus | Failure> =>
    attempt(getCephStatus(context.api, OPTIONAL_READ_MS, node));
  const own = await ask();
  if (!hasReason(own, NO_CEPH)) return own;
  const answers = await Promise.all([...new Set([...nodes, ...(await nodesNearCeph(context))])].map(ask));
  return (
    answers.find((answer) => !(answer instanceof Failure)) ?? answers.find((answer) => !hasReason(answer, NO_CEPH))
  );
}

export async function readCeph(context: Context, nodes: readonly string[] = []): Promise<z.infer<typeof cephHealth>> {
  const status = await askForStatus(context, nodes);
  if (!status) return { health: 'none', problems: [] };
  if (status instanceof Failure) throw status;
  const checks = Object.entries(status.health.checks ?? {});
  return { health: status.health.status, problems: checks.map(([code, { summary }]) => `${code}: ${summary.message}`) };
}
