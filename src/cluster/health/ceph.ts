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
import { hasReason } from '../../pve/errors.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { orWarn } from '../gaps.ts';

const LOST_REDUNDANCY = /^(MON_DOWN|OSD_(HOST_)?DOWN|PG_DEGRADED|PG_AVAILABILITY):/;

interface Daemon {
  service: string;
  id: string;
}

async function requireHealth(context: Context): Promise<void> {
  const ceph = await orWarn(context, "Ceph's health", readCeph(context));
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
  if (hasReason(tree, /not installed|not initialized/)) return [];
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
  await requireHealth(context);
  const objections = await orWarn(context, `whether Ceph can spare ${node}`, readObjections(context, node));
  if (objections?.length)
    throw new Failure(
      'conflict',
      `Ceph cannot spare ${joinFirst(objections, 4)}, so rebooting ${node} would stop its I/O. Give it more copies or daemons on other nodes, or omit reboot.`,
    );
}

/** `health` is `none` where Ceph is not set up. */
export const cephHealth = z.object({ health: z.string(), problems: z.array(z.string()) });

export async function readCeph({ api }: Context): Promise<z.infer<typeof cephHealth>> {
  const status = await attempt(getCephStatus(api, OPTIONAL_READ_MS));
  if (hasReason(status, /not installed|not initialized/)) return { health: 'none', problems: [] };
  if (status instanceof Failure) throw status;
  const checks = Object.entries(status.health.checks ?? {});
  return { health: status.health.status, problems: checks.map(([code, { summary }]) => `${code}: ${summary.message}`) };
}
