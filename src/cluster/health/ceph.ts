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
import { hasReason, isUnexplained } from '../../pve/errors.ts';
import { AUDIT } from '../../pve/privileges.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { orWarn } from '../gaps.ts';
import { holdsAll } from '../permissions.ts';

const NO_CEPH = /not installed|not initialized/;
const LOST_REDUNDANCY = /^(MON_DOWN|OSD_(HOST_)?DOWN|PG_DEGRADED|PG_AVAILABILITY):/;

interface Daemon {
  service: string;
  id: string;
}

/** The online nodes, if a storage is on Ceph. One of them may then have its packages. */
async function nodesNearCeph({ api }: Context): Promise<string[]> {
  const rows = await getResources(api);
  const isInUse = rows.some(({ plugintype = '' }) => /^(rbd|cephfs)$/.test(plugintype));
  return rows.flatMap(({ type, node, status }) => (isInUse && type === 'node' && status === 'online' && node) || []);
}

/**
 * Only a node that has Ceph's packages can tell, so after the `refusal` of one, `nodes` and others are asked. Gives
 * `undefined` if there is no Ceph.
 */
async function askElsewhere<T>(
  context: Context,
  refusal: Failure,
  nodes: readonly string[],
  read: (node: string) => Promise<T>,
): Promise<T | undefined> {
  if (!hasReason(refusal, NO_CEPH) && !isUnexplained(refusal)) throw refusal;
  const near = await nodesNearCeph(context);
  const answers = await Promise.all([...new Set([...nodes, ...near])].map((node) => attempt(read(node))));
  for (const answer of answers) if (!(answer instanceof Failure)) return answer;
  const doubts = [...answers, refusal].filter((answer) => !hasReason(answer, NO_CEPH));
  if (doubts.length === 0) return undefined;
  // Refusals that have lost their words mean "not installed" only if no storage can be on Ceph.
  const isUnused =
    doubts.every(isUnexplained) && near.length === 0 && (await holdsAll(context, '/storage', [AUDIT.storage]));
  if (isUnused) return undefined;
  throw doubts[0];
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

/** The CRUSH tree, and the node that gave it, which can answer for all others. */
interface Layout {
  asked: string;
  tree: Bucket;
}

async function readLayout(context: Context, node: string): Promise<Layout | undefined> {
  const read = async (asked: string): Promise<Layout> => ({ asked, tree: (await getOsdTree(context.api, asked)).root });
  const own = await attempt(read(node));
  if (!(own instanceof Failure)) return own;
  return hasReason(own, NO_CEPH) ? undefined : askElsewhere(context, own, [], read);
}

async function readDaemons({ api }: Context, node: string, { asked, tree }: Layout): Promise<Daemon[]> {
  const named = ['mon', 'mds'].map(async (service) => {
    const rows = await getCephDaemons(api, asked, service);
    return rows.flatMap(({ name, host = name }) => (host === node ? { service, id: name } : []));
  });
  const osds = [...new Set(osdsOn(node, tree))].map((id) => ({ service: 'osd', id }));
  return [...(await Promise.all(named)).flat(), ...osds];
}

/** The rules of a CRUSH map that may put several copies on one host. */
export function rulesSharingHosts(map: string): string[] {
  return [...map.matchAll(/^rule (\S+) \{([^{}]*)\}/gm)].flatMap(([, name = '', steps = '']) =>
    /step choose(leaf)? \w+ -?\d+ type (\S+)/.exec(steps)?.[2] === 'osd' ? name : [],
  );
}

/** Ceph is asked about one OSD at a time, which proves nothing where a host can hold several copies. */
async function warnOfSharedHosts(context: Context, node: string, { asked }: Layout, osds: number): Promise<void> {
  const [pools, map] = await Promise.all([getCephPools(context.api, asked), getCrushMap(context.api, asked)]);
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
  const layout = await readLayout(context, node);
  if (!layout) return [];
  const daemons = await readDaemons(context, node, layout);
  const verdicts = await mapLimited(daemons, 4, async (daemon) => {
    const { safe, status } = await getCephSafety(context.api, layout.asked, {
      ...daemon,
      action: 'stop',
    });
    return safe ? [] : [`${daemon.service}.${daemon.id}${status ? ` (${status})` : ''}`];
  });
  const osds = daemons.filter(({ service }) => service === 'osd').length;
  if (osds > 1) await orWarn(context, "Ceph's pools", warnOfSharedHosts(context, node, layout, osds));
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

export async function readCeph(context: Context, nodes: readonly string[] = []): Promise<z.infer<typeof cephHealth>> {
  const read = (node?: string): ReturnType<typeof getCephStatus> => getCephStatus(context.api, OPTIONAL_READ_MS, node);
  const own = await attempt(read());
  const status = own instanceof Failure ? await askElsewhere(context, own, nodes, read) : own;
  if (!status) return { health: 'none', problems: [] };
  const checks = Object.entries(status.health.checks ?? {});
  return { health: status.health.status, problems: checks.map(([code, { summary }]) => `${code}: ${summary.message}`) };
}
