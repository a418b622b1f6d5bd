import * as z from 'zod';
import { mapLimited } from '../../core/concurrency.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import {
  type Bucket,
  getCephConfig,
  getCephDaemons,
  getCephFlag,
  getCephPools,
  getCephSafety,
  getCephStatus,
  getCrushMap,
  getOsdTree,
} from '../../pve/api/ceph.ts';
import { getResources } from '../../pve/api/cluster.ts';
import { hasReason, isUnexplained } from '../../pve/errors.ts';
import { AUDIT } from '../../pve/privileges.ts';
import { splitList } from '../../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { formatNetwork, parseNetwork } from '../firewall/addresses.ts';
import { orWarn } from '../gaps.ts';
import { holdsAll } from '../permissions.ts';

const NO_CEPH = /not installed|not initialized/;
const LOST_REDUNDANCY = /^(MON_DOWN|OSD_(HOST_)?DOWN|PG_DEGRADED|PG_AVAILABILITY):/;
/** Maintenance sets this flag itself, and so needs no warning of it. */
const NOOUT = /^OSDMAP_FLAGS: noout flag/;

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

/** The networks that `ceph.conf` names. Gives `undefined` if the nodes run no Ceph. */
export async function readCephNetworks(
  context: Context,
  [first, ...others]: readonly string[],
): Promise<{ public: string[]; cluster: string[] } | undefined> {
  if (first === undefined) return undefined;
  const read = (node: string): Promise<string> => getCephConfig(context.api, node);
  const own = await attempt(read(first));
  const config = own instanceof Failure ? await askElsewhere(context, own, others, read) : own;
  if (config === undefined) return undefined;
  const networks = (kind: string): string[] =>
    [...config.matchAll(new RegExp(`^[ \\t]*${kind}[ _-]network[ \\t]*=([^#\\n]*)`, 'gm'))]
      .flatMap(([, list]) => splitList(list))
      .flatMap((each) => parseNetwork(each) ?? [])
      .map(formatNetwork);
  return { public: networks('public'), cluster: networks('cluster') };
}

/** Whether Ceph has all its daemons and copies, whatever else it warns of. */
export function hasRedundancy({ health, problems }: z.infer<typeof cephHealth>): boolean {
  return /^(none|HEALTH_OK|HEALTH_WARN)$/.test(health) && !problems.some((line) => LOST_REDUNDANCY.test(line));
}

async function requireHealth(context: Context, node: string, isStrict: boolean): Promise<void> {
  const reading = readCeph(context, [node]);
  const ceph = await (isStrict ? reading : orWarn(context, "Ceph's health", reading));
  if (!ceph) return;
  const { health } = ceph;
  const problems = ceph.problems.filter((line) => !(isStrict && NOOUT.test(line)));
  if (health === 'none' || health === 'HEALTH_OK' || (problems.length === 0 && hasRedundancy(ceph))) return;
  const state = `Ceph is at ${health} (${joinFirst(problems)})`;
  if (hasRedundancy(ceph)) return context.warn(`${state}.`);
  throw new Failure(
    'conflict',
    `${state}, and a reboot could stop its I/O. Let it recover first, or do without the reboot.`,
  );
}

function osdsOn(node: string, { id, type, host, children = [] }: Bucket): string[] {
  return type === 'osd' && host === node && id !== undefined ? [id] : children.flatMap((child) => osdsOn(node, child));
}

/** The CRUSH tree, and the node that gave it, which can answer for all others. */
interface Layout {
  asked: string;
  tree: Bucket;
  flags?: string;
}

async function readLayout(context: Context, node: string): Promise<Layout | undefined> {
  const read = async (asked: string): Promise<Layout> => {
    const { root, flags } = await getOsdTree(context.api, asked);
    return { asked, tree: root, flags };
  };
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
async function readExposedPools(context: Context, { asked }: Layout, osds: number): Promise<string[]> {
  const [pools, map] = await Promise.all([getCephPools(context.api, asked), getCrushMap(context.api, asked)]);
  const rules = rulesSharingHosts(map);
  const exposed = pools.filter(
    (pool) => rules.includes(pool.crush_rule_name ?? '') && pool.size - osds < pool.min_size,
  );
  return exposed.map((pool) => pool.pool_name);
}

/** Ceph's own reasons against stopping the node's daemons. */
async function readObjections(context: Context, node: string, isStrict: boolean): Promise<string[]> {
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
  const exposed = osds > 1 ? await orWarn(context, "Ceph's pools", readExposedPools(context, layout, osds)) : [];
  if (!exposed?.length) return verdicts.flat();
  const copies = `may keep several copies of the pool ${joinFirst(exposed)} on ${node}`;
  if (isStrict) return [...verdicts.flat(), `its ${osds} OSDs together (it ${copies})`];
  context.warn(`Ceph ${copies}, so its I/O may stop until ${node} is back.`);
  return verdicts.flat();
}

/**
 * Refuses a reboot that Ceph cannot tolerate, since that would freeze the disks of guests on every node. `isStrict` also
 * refuses on a doubt, for a reboot that nobody may be watching.
 */
export async function requireCephToSpare(context: Context, node: string, { isStrict = false } = {}): Promise<void> {
  await requireHealth(context, node, isStrict);
  const reading = readObjections(context, node, isStrict);
  const objections = await (isStrict ? reading : orWarn(context, `whether Ceph can spare ${node}`, reading));
  if (objections?.length)
    throw new Failure(
      'conflict',
      `Ceph cannot spare ${joinFirst(objections, 4)}, so rebooting ${node} would stop its I/O. Give it more copies or daemons on other nodes, or do without the reboot.`,
    );
}

function hostsIn({ type, host, children = [] }: Bucket): string[] {
  return type === 'osd' && host ? [host] : children.flatMap(hostsIn);
}

/** The nodes that have OSDs, and whether `noout` is set. It is `undefined` if Ceph has no part on `node`. */
export async function readOsds(
  context: Context,
  node: string,
): Promise<{ hosts: string[]; noout: boolean } | undefined> {
  const layout = await readLayout(context, node);
  return layout && { hosts: [...new Set(hostsIn(layout.tree))], noout: splitList(layout.flags).includes('noout') };
}

/** Ceph's flags are not forwarded, so only a node with Ceph's packages can set them through the API. */
export async function canSetFlags({ api }: Context): Promise<boolean> {
  const answer = await attempt(getCephFlag(api, 'noout'));
  if (answer instanceof Failure && !hasReason(answer, NO_CEPH) && !isUnexplained(answer)) throw answer;
  return !(answer instanceof Failure);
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
