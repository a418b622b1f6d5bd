import { hasAccessNetwork, readVersion } from '../../cluster/version.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { type ClusterSettings, DEFAULT_CLUSTER, type Settings } from '../../core/settings/index.ts';
import { joinFirst } from '../../core/text.ts';
import { getPermissions } from '../../pve/api/permissions.ts';
import type { Reader } from '../../pve/api/reader.ts';
import { purposeOf } from '../../pve/levels.ts';
import { AUDIT, grantLine, nameOn, PRIVILEGE_NAMES, type Privilege } from '../../pve/privileges.ts';
import { TOOLS } from '../../service/catalog.ts';
import { addedBy, SURROUNDINGS } from '../../service/levels.ts';
import { Service } from '../../service/service.ts';
import type { Tool } from '../../toolkit/definition.ts';
import { listed, type Needs, type Privileges, type Scope, TO_SEE } from '../../toolkit/privileges.ts';
import { about, type Finding } from './finding.ts';

const GUESTS: [string, RegExp[]] = ['/vms', [/^\/pool(\/|$)/, /^\/vms\//]];

/** For each kind of object: the path that covers all of them, and the paths that cover a part. */
const PLACES: Record<Scope, [all: string, parts: RegExp[]]> = {
  source: GUESTS,
  guest: GUESTS,
  storage: ['/storage', [/^\/storage\//]],
  bridge: ['/sdn/zones', [/^\/sdn\/zones\//]],
  mapping: ['/mapping', [/^\/mapping\//]],
  pool: ['/pool', [/^\/pool\//]],
  node: ['/nodes', [/^\/nodes\//]],
  cluster: ['/', []],
};

export interface ToolVerdict {
  name: string;
  /** `forbidden` is for lack of a privilege, `off` by this server's settings. */
  status: 'usable' | 'limited' | 'forbidden' | 'off';
  detail?: string;
  fix?: string;
}

type Verdict = Omit<ToolVerdict, 'name'>;
type Permissions = Record<string, Record<string, unknown>>;

/** `parts` is absent if the privilege is held everywhere, and empty if nowhere. */
function whereHeld(
  granted: Permissions,
  scope: Scope,
  privilege: Privilege,
): { privilege: Privilege; all: string; parts?: string[] } {
  const [all, patterns] = PLACES[scope];
  const holding = Object.keys(granted).filter((path) => privilege in (granted[path] ?? {}));
  // Proxmox lists /sdn/zones only where a grant names it.
  if (holding.includes(all in granted ? all : all.replace(/\/zones$/, ''))) return { privilege, all };
  const groups = patterns.map((pattern) => holding.filter((path) => pattern.test(path)).sort());
  return { privilege, all, parts: groups.find((paths) => paths.length > 0) ?? [] };
}

/** Setup gives a token that it made the rights of a level, and turns writes on. */
function setupFix(
  { level, node = [], cluster = [] }: Needs,
  { name, connection }: ClusterSettings,
): string | undefined {
  const madeFor = purposeOf(connection.credentials.id);
  if (!madeFor || !level || name === DEFAULT_CLUSTER) return undefined;
  const line = `pve-mcp setup --name ${name} --level ${level}`;
  if (!madeFor.pool) return line;
  const fitsPool = [...node, ...cluster].every((privilege) => SURROUNDINGS.includes(privilege));
  return fitsPool && level !== 'admin'
    ? `${line} --pool ${madeFor.pool}`
    : `Only a token for the whole cluster may: ${line}`;
}

function byPrivileges(main: Needs, granted: Permissions, cluster: ClusterSettings, major: number): Verdict {
  // What the tool's own level adds comes first, since it says most about the tool.
  const order = [...(main.level ? addedBy(main.level, major) : []), ...PRIVILEGE_NAMES];
  const needs = listed(main)
    .map(({ scope, privilege }) => whereHeld(granted, scope, nameOn(major, privilege)))
    .sort((a, b) => order.indexOf(a.privilege) - order.indexOf(b.privilege));
  const missing = needs.find(({ parts }) => parts?.length === 0);
  if (missing) {
    const { privilege, all } = missing;
    const fix = setupFix(main, cluster) ?? grantLine(cluster.connection.credentials.id, all, privilege);
    return { status: 'forbidden', detail: `lacks ${privilege}`, fix };
  }
  const parts = needs.find((need) => need.parts)?.parts;
  return parts ? { status: 'limited', detail: `only on ${joinFirst(parts, 4)}` } : { status: 'usable' };
}

/** Also judges the uses of a tool that need other privileges than its main one. */
function byUses(uses: Privileges, granted: Permissions, cluster: ClusterSettings, version: string): Verdict {
  const judge = (needs: Needs): Verdict => byPrivileges(needs, granted, cluster, Number.parseInt(version, 10));
  const main = judge(uses.main);
  if (uses.asAdministrator && main.status !== 'usable') {
    const other = judge(uses.asAdministrator);
    if (other.status === 'usable') return other;
    if (!hasAccessNetwork(version))
      return other.fix ? { ...other, detail: `${other.detail}, and Sys.AccessNetwork exists only from 8.1.5` } : other;
  }
  const logs = uses.nodeLog && judge(uses.nodeLog);
  if (!logs || logs.status === main.status) return main;
  if (main.status === 'forbidden') return { ...main, status: 'limited', detail: `${main.detail} for others' tasks` };
  return logs.status === 'usable' ? main : { ...logs, status: 'limited', detail: `node logs: ${logs.detail}` };
}

/** `rights` is what the privileges would allow. */
function bySettings(
  { effects, overSsh, readsFiles }: Tool,
  { name, policy, ssh, connection }: ClusterSettings,
  rights: Verdict,
  { uploads }: Settings,
): Verdict {
  const off = (detail: string, fix: string): Verdict => ({ status: 'off', detail, fix });
  if (!policy.allowWrites && effects.some((effect) => effect !== 'read')) {
    const setting = `Set ${policy.writesSetting}.`;
    if (!rights.fix) return off('writes are off', setting);
    const setupMendsBoth = purposeOf(connection.credentials.id) && name !== DEFAULT_CLUSTER;
    return off('writes are off', setupMendsBoth ? rights.fix : `${setting} The login needs more privileges too.`);
  }
  const sshSetting = name === DEFAULT_CLUSTER ? 'PVE_SSH_ENABLED=true' : `ssh_enabled=true in [clusters.${name}]`;
  if (overSsh && !ssh) return off('node SSH is off', `Set ${sshSetting}.`);
  if (readsFiles && !uploads)
    return off('no upload folder is set', 'Set PVE_UPLOAD_DIR. The shell command needs none.');
  return off('the policy leaves it out', 'See the settings deny, scope, protect and tools.');
}

/** Which tools this cluster's settings offer, and its login's privileges allow. */
export async function toolReport(settings: Settings, cluster: ClusterSettings, api: Reader): Promise<ToolVerdict[]> {
  const service = new Service({ ...settings, clusters: [cluster], callers: [] });
  const offered = service.dispatcher().offered.map(({ name }) => name);
  await service.close();
  const [granted, { version }] = await Promise.all([getPermissions(api), readVersion(api)]);
  return [...new Map(TOOLS.map((tool) => [tool.name, tool]))].map(([name, tool]) => {
    const rights = byUses(tool.privileges, granted, cluster, version);
    return { name, ...(offered.includes(name) ? rights : bySettings(tool, cluster, rights, settings)) };
  });
}

const STATUS_PARTS: [what: string, Needs][] = [
  ['quorum, HA and Ceph', TO_SEE.cluster],
  ["the nodes' load and memory", TO_SEE.nodes],
  ['pending updates', TO_SEE.updates],
];

/** What `pve_status` leaves out for lack of a privilege. A login may be limited on purpose, so these have no `fix`. */
export async function examineHidden(api: Reader, { name, connection }: ClusterSettings): Promise<Finding[]> {
  const granted = await attempt(getPermissions(api));
  if (granted instanceof Failure) return [];
  return STATUS_PARTS.flatMap(([what, needs]) =>
    listed(needs).flatMap(({ scope, privilege }) => {
      const { all, parts } = whereHeld(granted, scope, privilege);
      if (!parts) return [];
      const caution = privilege.endsWith('.Audit') ? '' : ', which also allows changes to the nodes';
      const grant = grantLine(connection.credentials.id, all, privilege);
      const isFromSetup = purposeOf(connection.credentials.id) && name !== DEFAULT_CLUSTER;
      const level = isFromSetup && needs.level === 'admin' ? ' The level admin of setup has it.' : '';
      return about('hidden').skipped(
        `${what}: showing them needs ${privilege} on ${all}${caution}.${level} To grant it: ${grant}`,
      );
    }),
  );
}

function isUsable({ status }: ToolVerdict): boolean {
  return status === 'usable' || status === 'limited';
}

export function judgeTools(tools: ToolVerdict[], { connection }: ClusterSettings): Finding {
  const { id } = connection.credentials;
  const free = TOOLS.filter(({ privileges }) => listed(privileges.main).length === 0).map(({ name }): string => name);
  const needy = tools.filter(({ name, status }) => status !== 'off' && !free.includes(name));
  if (needy.length === 0 || needy.some(isUsable))
    return about('tools').ok(`${tools.filter(isUsable).length} of ${tools.length} tools usable`);
  const separated = id.includes('!')
    ? '\nA privilege-separated token has only what both it and its user are granted.'
    : '';
  return about('tools').failed(`${id} may see and do nothing`, grantLine(id, '/', AUDIT.guest) + separated);
}
