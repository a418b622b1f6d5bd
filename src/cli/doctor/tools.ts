import { readVersion } from '../../cluster/version.ts';
import { type ClusterSettings, DEFAULT_CLUSTER, type Settings } from '../../core/settings/index.ts';
import { joinFirst } from '../../core/text.ts';
import { getPermissions } from '../../pve/api/permissions.ts';
import type { Reader } from '../../pve/api/reader.ts';
import { addedBy, LEVELS, type Level, purposeOf } from '../../pve/levels.ts';
import { grantLine } from '../../pve/privileges.ts';
import { TOOLS } from '../../service/catalog.ts';
import { Service } from '../../service/service.ts';
import type { Tool } from '../../toolkit/definition.ts';
import { about, type Finding } from './finding.ts';

const AGENT = 'VM.GuestAgent.Unrestricted';
const BUILDING = ['VM.Allocate', 'Datastore.AllocateSpace', 'SDN.Use'];

/** What each tool needs for its main use, on version 9. Some of their options need more. */
export const NEEDS: Record<string, readonly string[]> = {
  pve_status: ['Sys.Audit'],
  pve_list: ['VM.Audit'],
  pve_guest: ['VM.Audit'],
  pve_metrics: ['VM.Audit'],
  pve_logs: ['Sys.Audit'],
  pve_diagnose: ['Sys.Audit', 'VM.Audit'],
  pve_wait: [],
  pve_api_search: [],
  pve_api_describe: [],
  pve_api: [],
  pve_clone: [...BUILDING, 'VM.Clone'],
  pve_create_guest: [...BUILDING, 'VM.Config.Disk'],
  pve_provision: [...BUILDING, 'VM.Clone', 'VM.Config.Cloudinit', 'VM.PowerMgmt'],
  pve_configure: ['VM.Config.Options'],
  pve_power: ['VM.PowerMgmt'],
  pve_snapshot: ['VM.Snapshot'],
  pve_backup: ['VM.Backup', 'Datastore.AllocateSpace'],
  pve_restore: [...BUILDING, 'VM.Backup'],
  pve_migrate: ['VM.Migrate'],
  pve_drain: ['VM.Migrate', 'Sys.Audit'],
  pve_destroy: ['VM.Allocate'],
  pve_download: ['Datastore.AllocateTemplate', 'Sys.AccessNetwork'],
  pve_agent_exec: [AGENT],
  pve_guest_file: [AGENT],
  pve_node_ssh: [],
  pve_console: ['VM.Console'],
  pve_cancel: [],
  pve_undo: [],
};

/** For each family of privileges: the path that covers everything, and the paths that cover a part. */
const PLACES: Record<string, [all: string, parts: RegExp[]]> = {
  VM: ['/vms', [/^\/pool(\/|$)/, /^\/vms\//]],
  Datastore: ['/storage', [/^\/storage\//]],
  Sys: ['/nodes', [/^\/nodes\//]],
  SDN: ['/sdn/zones', [/^\/sdn\/zones\//]],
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
function whereHeld(granted: Permissions, privilege: string): { privilege: string; all: string; parts?: string[] } {
  const [all, patterns] = PLACES[privilege.replace(/\..*/, '')] ?? ['/', []];
  const holding = Object.keys(granted).filter((path) => privilege in (granted[path] ?? {}));
  // Proxmox lists /sdn/zones only where a grant names it.
  if (holding.includes(all in granted ? all : all.replace(/\/zones$/, ''))) return { privilege, all };
  const groups = patterns.map((pattern) => holding.filter((path) => pattern.test(path)).sort());
  return { privilege, all, parts: groups.find((paths) => paths.length > 0) ?? [] };
}

/** Setup gives a token that it made the rights of a level, and turns writes on. */
function setupFix(tool: string, { name, connection }: ClusterSettings, level: Level | undefined): string | undefined {
  const madeFor = purposeOf(connection.credentials.id);
  if (!madeFor || name === DEFAULT_CLUSTER) return undefined;
  const line = `pve-mcp setup --name ${name} --level ${level}`;
  if (!madeFor.pool) return line;
  return tool === 'pve_download' ? `Only a token for the whole cluster may: ${line}` : `${line} --pool ${madeFor.pool}`;
}

function byPrivileges(tool: string, granted: Permissions, cluster: ClusterSettings, major: number): Verdict {
  const needs = (NEEDS[tool] ?? []).map((need) =>
    whereHeld(granted, need === AGENT && major < 9 ? 'VM.Monitor' : need),
  );
  const missing = needs.find(({ parts }) => parts?.length === 0);
  if (missing) {
    const { privilege, all } = missing;
    const level = LEVELS.find((each) => addedBy(each, major).includes(privilege));
    const fix = setupFix(tool, cluster, level) ?? grantLine(cluster.connection.credentials.id, all, privilege);
    return { status: 'forbidden', detail: `lacks ${privilege}`, fix };
  }
  const parts = needs.find((need) => need.parts)?.parts;
  return parts ? { status: 'limited', detail: `only on ${joinFirst(parts, 4)}` } : { status: 'usable' };
}

/** `rights` is what the privileges would allow. */
function bySettings(
  { effects, overSsh }: Tool,
  { name, policy, ssh, connection }: ClusterSettings,
  rights: Verdict,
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
  return off('the policy leaves it out', 'See the settings deny, scope, protect and tools.');
}

/** Which tools this cluster's settings offer, and its login's privileges allow. */
export async function toolReport(settings: Settings, cluster: ClusterSettings, api: Reader): Promise<ToolVerdict[]> {
  const service = new Service({ ...settings, clusters: [cluster], callers: [] });
  const offered = service.dispatcher().offered.map(({ name }) => name);
  await service.close();
  const [granted, { major }] = await Promise.all([getPermissions(api), readVersion(api)]);
  return [...new Map(TOOLS.map((tool) => [tool.name, tool]))].map(([name, tool]) => {
    const rights = byPrivileges(name, granted, cluster, major);
    return { name, ...(offered.includes(name) ? rights : bySettings(tool, cluster, rights)) };
  });
}

function isUsable({ status }: ToolVerdict): boolean {
  return status === 'usable' || status === 'limited';
}

export function judgeTools(tools: ToolVerdict[], { connection }: ClusterSettings): Finding {
  const { id } = connection.credentials;
  const needy = tools.filter(({ name, status }) => status !== 'off' && NEEDS[name]?.length);
  if (needy.length === 0 || needy.some(isUsable))
    return about('tools').ok(`${tools.filter(isUsable).length} of ${tools.length} tools usable`);
  const separated = id.includes('!')
    ? '\nA privilege-separated token has only what both it and its user are granted.'
    : '';
  return about('tools').failed(`${id} may see and do nothing`, grantLine(id, '/', 'VM.Audit') + separated);
}
